"""Which hosts have stopped reporting, for the dashboards and the alert rules."""

from tools.grafana.influxql import Window, heard, latest

# Their loss blinds a whole site. That of one GPU node among thousands should wake no one.
CENTRAL = "slurm", "room"
_CENTRAL = "(" + " OR ".join(f""""collector" = '{name}'""" for name in CENTRAL) + ")"
# Such a node is not expected to report. InfluxQL cannot join two measurements, so Grafana takes it out.
EXCUSED = """("in_service" = 0 OR "state" = 'asleep')"""
EXPECTED = """"in_service" = 1 AND "state" != 'asleep'"""


def exporters(windows: tuple[Window, Window], by: str = "host") -> str:
    """Those that collect Slurm or a room."""
    return heard("exporter_collector", "skipped", _CENTRAL, by=by, windows=windows)


def gpu_nodes(windows: tuple[Window, Window], by: str = "node") -> str:
    return heard("gpu_node", "ok", by=by, windows=windows)


def in_slurm(windows: tuple[Window, Window], by: str = "node") -> str:
    """The last known state, so that a stopped head node does not turn sleeping nodes into silent ones."""
    return latest("slurm_node", "in_service state gpus_total", by=by, within=windows[1])
