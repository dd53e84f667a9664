"""Serves the last round of each collector to Prometheus."""
