"""Which jobs the rollups of each hour have, so that the job dashboard finds one without reading every series."""

from collections import defaultdict
from collections.abc import Iterator
from textwrap import wrap

from exporter.core.points import MAX_STRING_CHARS, Field, Measurement, Point
from exporter.core.times import hour_start

INDEX = Measurement(
    "job_index",
    "The jobs in an hour's rollups of `gpu_job` and `job_usage`. It is only in the long-term place. An hour with "
    "many jobs has several points, a nanosecond apart.",
    tags={},
    fields={
        "jobs": Field(str, "The jobs as squeue shows them, each between two spaces."),
        "hour": Field(int, "The start of the hour.", "epoch s"),
    },
    rollup=None,
)


class JobIndex:
    def __init__(self) -> None:
        self._jobs: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, rollup: Point) -> None:
        if rollup.measurement.name in ("gpu_job", "job_usage") and (job := rollup.fields.get("job")):
            self._jobs[hour_start(rollup.time)].add(str(job))

    def points(self) -> Iterator[Point]:
        for hour, jobs in self._jobs.items():
            lines = wrap(" ".join(sorted(jobs)), MAX_STRING_CHARS - 2, break_on_hyphens=False)
            for number, line in enumerate(lines):
                yield Point(INDEX, hour, (), {"jobs": f" {line} ", "hour": hour}, number)
