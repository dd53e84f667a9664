"""A collector's state moves only after every output has accepted its points."""

import threading
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from exporter.agent.batcher import BATCH_POINTS
from exporter.agent.runner import close_all, run_once, runners
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.demo import setup
from tests.support.program import eventually, one, parse, select
from tests.support.standins.collectors import PROBE, Lines, Scripted

T0 = 1_700_000_000


def refusing(name):
    def write(task, points):
        if any(point.measurement.name == name for point in points):
            raise Failure("refused")

    return SimpleNamespace(write=write)


def counting(committed, count=1, then=lambda: None):
    def collect(round):
        yield from (PROBE.point(round.time, str(number), value=1) for number in range(count))
        round.on_commit(committed)
        then()

    return Scripted(collect)


@pytest.mark.parametrize("count", [1, BATCH_POINTS, 2 * BATCH_POINTS + 1])
def test_the_callback_runs_once_after_every_output_has_every_point(context, count):
    outputs, seen = [Lines(), Lines()], []
    collector = counting(lambda: seen.append([len(select(parse(lines), "probe")) for lines in outputs]), count)
    assert run_once(runners([Task("a", collector, 60, 30)], context, outputs), 0)
    assert seen == [[count, count]]


@pytest.mark.parametrize("count", [1, BATCH_POINTS + 1])
def test_points_that_one_output_refuses_commit_nothing_and_fail_the_round(context, count):
    lines, seen = Lines(), []
    task = Task("a", counting(lambda: seen.append(1), count), 60, 30)
    assert not run_once(runners([task], context, [refusing("probe"), lines]), 0)
    assert (seen, one(parse(lines), "exporter_collector")["last_error"]) == ([], "refused")


def test_a_collector_that_overruns_keeps_what_it_had_yielded_and_no_more(context):
    gate, lines, seen = threading.Event(), Lines(), []

    def collect(round):
        yield PROBE.point(round.time, "early", value=1)
        round.on_commit(lambda: seen.append("early"))
        gate.wait(60)
        round.on_commit(lambda: seen.append("late"))
        yield from (PROBE.point(round.time, "late", value=1) for _ in range(BATCH_POINTS))
        seen.append("ended")

    assert not run_once(runners([Task("a", Scripted(collect), 60, 0.1)], context, [lines]), 0)
    gate.set()
    eventually(lambda: "ended" in seen)
    assert ([line.tags["source"] for line in select(parse(lines), "probe")], seen) == (["early"], ["early", "ended"])


def test_a_round_that_a_stop_cuts_short_commits_nothing(context):
    waiting, gate, lines, seen = threading.Event(), threading.Event(), Lines(), []
    collector = counting(lambda: seen.append(1), then=lambda: waiting.set() or gate.wait(60))
    (runner,) = runners([Task("a", collector, 60, 30)], context, [lines])
    runner.begin(0)
    waiting.wait(60)
    close_all([runner], Deadline(0))
    gate.set()
    runner.wait(Deadline(60))
    assert (seen, select(parse(lines), "probe")) == ([], [])


@pytest.mark.parametrize(
    ("measurement", "figure", "total"),
    [
        ("slurm_rpc", lambda fields: fields.get("calls_increase", 0), 3 * 19),  # the demo has 19 calls a minute
        ("gpu_jobs_all", lambda fields: fields["allocated_seconds"] / fields["allocated"], 4 * 60),
    ],
)
def test_the_round_after_a_refused_one_has_its_sums(tmp_path, measurement, figure, total):
    lines = Lines()
    for minute in range(4):
        context = Context.open(tmp_path, once=True)
        tasks = setup.tasks(replace(setup.config(None, tmp_path), interval=60), context)
        run_once(runners(tasks, context, [refusing(measurement)] * (minute == 2) + [lines]), T0 + 60 * minute)
    assert sum(figure(line.fields) for line in select(parse(lines), measurement)) == total


@pytest.mark.parametrize(("count", "written"), [(10, 0), (BATCH_POINTS - 1, BATCH_POINTS - 1)])
def test_many_points_reach_the_outputs_before_a_wait_and_a_few_stay_in_one_batch(context, count, written):
    lines, seen = Lines(), []

    def collect(round):
        yield from (PROBE.point(round.time, str(number), value=1) for number in range(count))
        round.before_wait()
        seen.append(len(lines))

    assert run_once(runners([Task("a", Scripted(collect), 60, 30)], context, [lines]), 0)
    assert (seen, len(select(parse(lines), "probe"))) == ([written], count)
