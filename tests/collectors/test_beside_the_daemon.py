"""`--once` and the daemon share a state folder. The increases that are stored add up to Slurm's own count."""

import time

import pytest

from exporter.core.context import Context
from exporter.core.points import encode
from exporter.demo import slurm
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Source, StaticTransport
from tests.support.standins.collectors import build, one_round

T0 = int(time.time()) - 3600


@pytest.fixture
def run(tmp_path, database):
    def cron_run(seconds, submitted, meanwhile=lambda: None):
        def replies(_):
            meanwhile()
            diag = f"Data since midnight (86400)\nServer thread count: 3\nJobs submitted: {submitted}\n"
            return slurm.replies(T0) | {"diag": diag.encode()}

        context = Context.open(tmp_path, once=True)
        task = build("slurm", SlurmSettings(), context, source=Source(StaticTransport(replies), cli_parsers()))
        database.write(encode(one_round(task.collector, T0 + seconds)))

    return cron_run


def total(database):
    return database.query("SELECT sum(jobs_submitted_increase) FROM slurm_scheduler")[0]["sum"]


def test_two_rounds_of_one_time_lose_no_count(run, database):
    for seconds, submitted in ((0, 100), (60, 130), (60, 131), (120, 150)):
        run(seconds, submitted)
    assert total(database) == 50


def test_an_older_count_that_arrives_later_is_no_reset(run, database):
    run(0, 100)
    run(61, 130, meanwhile=lambda: run(60, 131))
    run(120, 150)
    assert total(database) == 50


def test_increases_go_on_from_the_counts_that_0_1_0_saved(run, database, tmp_path):
    (tmp_path / "slurm-counters.json").write_text(
        '{"version":1,"data":{"since":86400,"counters":{"jobs_submitted":90},"calls":{},"microseconds":{}}}'
    )
    run(0, 100)
    assert total(database) == 10
