"""Where points wait until InfluxDB has stored them."""
