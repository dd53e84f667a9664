from tests.support.standins.influx_releases import server  # noqa: F401
