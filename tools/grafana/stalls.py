"""How the dashboards show jobs that may be hung."""

from tools.grafana.tables import Column

MEANING = (
    "For `stalled_after` or longer, a GPU had high utilization with memory traffic and power near rest, and no GPU of "
    "its job worked. That is only a suspicion of a hang: look at the job before you act."
)
LIMIT = "For a job on several nodes that each read their own GPUs, run `cluster-exporter waste --sort stalled`."
# `stalled_for` is 0 also where the readings cannot show a stall, and only then is `stalled_seconds` absent.
KNOWN_LENGTH = '"stalled_for" + "stalled_seconds" * 0'
LENGTH = Column('"stalled_for"', "s", 100, {None: "text", 1: "orange"}, {0: ("none seen", "text")}, decimals=1)
