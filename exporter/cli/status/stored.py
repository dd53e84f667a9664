"""The latest points of GPU nodes that run their own exporters, as the rows that a live reading gives."""

import time
from collections.abc import Mapping, Sequence

from exporter.collectors.gpu import cards
from exporter.collectors.gpu.health import NODE
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.deadline import Deadline
from exporter.core.points import Measurement, Row
from exporter.core.wording import span
from exporter.store.store import Store, Window

_RECENT_SECONDS = 600
_FORGOTTEN_SECONDS = 86400
_CLOCK_SKEW_SECONDS = 60
_JOB_FIELDS = (
    *("state", "job", "user", "account", "job_gpus", "idle", "idle_for", "stalled", "stalled_for"),
    *("utilization", "memory_utilization", "power_draw", "power_limit"),
)


def stored_rows(store: Store, nodes: Mapping[str, Row], deadline: Deadline) -> dict[str, list[Row]]:
    """By the measurement's name. `nodes` has Slurm's row of each node to look for."""
    now = time.time()

    def latest(measurement: Measurement, fields: Sequence[str], seconds: float = _RECENT_SECONDS) -> list[Row]:
        window, by = Window(now - seconds, now + _CLOCK_SKEW_SECONDS), list(measurement.tags)
        found = store.select(measurement, fields, window, deadline, by=by, only="last").series
        rows = [one.tags | dict(zip(("time", *fields), one.values[0], strict=True)) for one in found]
        return sorted((row for row in rows if row["node"] in nodes), key=lambda row: row["time"])

    states = []
    for row in latest(NODE, ("state", "problem", "cards"), _FORGOTTEN_SECONDS):
        age, slurms = now - row["time"] / 1000, nodes[row["node"]]
        if age <= _RECENT_SECONDS:
            states.append(row)
        elif slurms["in_service"] and "POWER" not in (slurms["flags"] or ""):
            states.append(row | {"state": "silent", "problem": f"nothing stored for {span(age)}", "cards": None})
    found, read = {NODE.name: states}, {row["node"] for row in states if row["cards"]}
    if read:
        for measurement in (cards.UTILIZATION, cards.TEMPERATURE, cards.POWER_DRAW):
            found[measurement.name] = [row for row in latest(measurement, ["value"]) if row["node"] in read]
        # Several views may report one GPU.
        gpus = {(row["node"], row["idx"]): row for row in latest(JOB, _JOB_FIELDS) if row["node"] in read}
        found[JOB.name] = list(gpus.values())
    return found
