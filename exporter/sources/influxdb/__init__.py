"""The connection to InfluxDB and what its replies mean, for the output and the store."""
