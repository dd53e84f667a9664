"""Which jobs the rollups of each hour have, so that the job dashboard finds one without reading every series."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from textwrap import wrap

from exporter.core.points import MAX_STRING_CHARS, Field, Measurement, Point, Value
from exporter.core.times import hour_start

_NODES = 16

INDEX = Measurement(
    "job_index",
    "The jobs in an hour's rollups of `gpu_job` and `job_usage`. It is only in the long-term place. An hour has "
    f"a point or more for every {_NODES} nodes, a nanosecond apart.",
    tags={},
    fields={
        "jobs": Field(str, "The jobs as squeue shows them, each between two spaces."),
        "nodes": Field(str, "The nodes that they ran on, with spaces between them."),
        "hour": Field(int, "The start of the hour.", "epoch s"),
    },
    rollup=None,
    metrics=None,
)


class JobIndex:
    def __init__(self) -> None:
        self._jobs: defaultdict[int, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def add(self, rollup: Point) -> None:
        if rollup.measurement.name in ("gpu_job", "job_usage") and (job := rollup.fields.get("job")):
            self._jobs[hour_start(rollup.time)][rollup.named_tags["node"] or ""].add(str(job))

    def points(self) -> Iterator[Point]:
        for hour, by_node in self._jobs.items():
            names, numbers = sorted(by_node), count()
            for nodes in (names[at : at + _NODES] for at in range(0, len(names), _NODES)):
                jobs = " ".join(sorted({job for node in nodes for job in by_node[node]}))
                for line in wrap(jobs, MAX_STRING_CHARS - 2, break_on_hyphens=False):
                    fields: dict[str, Value] = {"jobs": f" {line} ", "nodes": " ".join(nodes), "hour": hour}
                    yield Point(INDEX, hour, (), fields, next(numbers))
