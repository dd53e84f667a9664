from tests.support.delivery import standin  # noqa: F401
from tests.support.standins.influx_releases import server  # noqa: F401
