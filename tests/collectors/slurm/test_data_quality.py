import json
from pathlib import Path

import pytest

from exporter.collectors.slurm.data_quality import jobs_hidden
from exporter.sources.slurm.cli import squeue
from exporter.sources.slurm.rest.parsers import rest_parsers
from exporter.sources.slurm.snapshot import Controller, Scheduler, Snapshot
from tests.support.program import one
from tests.support.slurm.expected import has
from tests.support.slurm.replies import gather_raw, job

PRIVATE = Controller(frozenset({"jobs"}), "slurm")


@pytest.mark.parametrize(
    ("controller", "asker", "owners", "stats", "hidden"),
    [
        (PRIVATE, "monitor", [], {"jobs_submitted": 5}, True),
        (PRIVATE, "monitor", ["monitor"], {"jobs_submitted": 5}, True),
        (PRIVATE, "monitor", ["user1"], {"jobs_submitted": 5, "jobs_running": 1}, False),  # an operator
        (PRIVATE, "monitor", ["user1"], {"jobs_submitted": 5, "jobs_running": 4}, True),  # a coordinator
        (PRIVATE, "monitor", [], {"jobs_submitted": 5, "jobs_completed": 5}, False),  # nothing to hide
        (PRIVATE, "slurm", [], {"jobs_submitted": 5}, False),
        (Controller(frozenset({"usage"}), "slurm"), "monitor", [], {"jobs_running": 4}, False),
        (None, "monitor", [], {"jobs_running": 4}, True),
        (None, "monitor", [], {"jobs_running": 0}, False),
        (None, "monitor", [], {}, None),
        (None, "monitor", ["user1"], {}, False),
    ],
)
def test_whether_jobs_are_hidden(controller, asker, owners, stats, hidden):
    jobs = list(squeue.jobs([job(user=owner).encode() for owner in owners], []))
    assert jobs_hidden(Snapshot([], [], jobs, 0, asker, controller, Scheduler(stats, ()))) is hidden


def test_a_task_list_that_slurmrestd_cut_short_is_reported(context, caplog):
    folder = Path(__file__).parents[2] / "sources/slurm/testdata/captures/small-24.11-rest"
    replies = {query: (folder / f"{query}.json").read_bytes() for query in ("nodes", "partitions")}
    array = {"job_id": 7, "array_job_id": 7, "array_task_string": "1,3-5,1...", "job_state": ["PENDING"], "cpus": 1}
    lines = gather_raw(context, replies | {"jobs": json.dumps({"jobs": [array]}).encode()}, rest_parsers())
    has(one(lines, "slurm_queue", scope="cluster"), pending_jobs=4)
    has(one(lines, "slurm_snapshot"), unreadable=1)
    assert "SLURM_BITSTR_LEN=0" in caplog.text
