"""Creates what the config needs on its InfluxDB: places for points, and logins."""
