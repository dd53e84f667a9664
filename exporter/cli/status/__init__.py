"""`cluster-exporter status`."""
