"""The Grafana dashboards and alert rules."""
