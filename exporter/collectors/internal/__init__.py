"""The exporter's own figures."""
