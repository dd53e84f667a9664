from tests.support.delivery import proxy, rig, standin  # noqa: F401
from tests.support.standins.influx_releases import server  # noqa: F401
