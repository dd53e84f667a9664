"""`cluster-exporter check`."""
