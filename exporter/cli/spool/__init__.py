"""`cluster-exporter spool`."""
