"""Puts a Slurm cluster, its GPUs and its machine room into InfluxDB and Grafana."""

__version__ = "0.1.0"
