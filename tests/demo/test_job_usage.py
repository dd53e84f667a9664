import pytest

from exporter.core.deadline import Deadline
from exporter.core.points import encode
from exporter.demo import jobs, setup
from exporter.demo.accounting import DemoHistory
from exporter.demo.job_usage import reading
from tests.support.program import parse
from tests.support.standins.collectors import one_round

T0 = 1_800_000_000


def test_each_running_job_has_a_point_within_its_allocation(context, tmp_path):
    (task,) = (task for task in setup.tasks(setup.config(None, tmp_path), context) if task.name == "job_usage")
    for moment in range(T0, T0 + 3600, 300):
        lines = parse(encode(one_round(task.collector, moment)))
        found = sorted((line.fields["job_id"], line.tags["node"], line.fields["cpus"]) for line in lines)
        assert found == sorted((job.id, job.node, job.cpus) for job in jobs.running(moment))
        for fields in (line.fields for line in lines):
            assert 0 < fields["memory"] <= fields["memory_peak"] <= fields["memory_limit"]
            assert 0 <= fields.get("cpus_used", 0) <= fields["cpus"]
    assert any("cpus_used" in line.fields for line in lines)


def test_a_job_ends_with_the_figures_of_accounting():
    runs = [run for run in DemoHistory().ended(T0, T0 + 7200, Deadline(1)).runs() if run.cpu_time]
    ends = [reading(run, run.end) for run in runs]
    assert runs and [end.sampled_peak for end in ends] == [run.memory_peak for run in runs]
    assert [end.counters.cpu_seconds for end in ends] == pytest.approx([run.cpu_time for run in runs])
