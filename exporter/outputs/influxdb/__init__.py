"""Spools points and sends them to InfluxDB."""
