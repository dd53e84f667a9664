"""`cluster-exporter files`."""
