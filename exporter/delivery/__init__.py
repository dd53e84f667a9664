"""The spool, the InfluxDB writers, and the shipper between them."""
