import threading
import time
from types import SimpleNamespace

import pytest

from exporter.agent.runner import close_all, run_once, runners
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from tests.support.program import eventually, one, parse, select
from tests.support.standins.collectors import PROBE, Lines, Scripted


def group(context, *tasks):
    lines = Lines()
    return runners(tasks, context, [lines]), lines


def test_a_failing_source_costs_no_other_its_points_and_keeps_its_own(context):
    def broken(round):
        yield PROBE.point(round.time, "broken", value=1)
        raise Failure("no answer")

    made, lines = group(context, Task("bad", Scripted(broken), 60, 30), Task("good", Scripted(), 60, 30, room="hall"))
    assert run_once(made, 120) is False
    lines = parse(lines)
    assert len(select(lines, "probe")) == 2
    bad, good = one(lines, "exporter_collector", collector="bad"), one(lines, "exporter_collector", room="hall")
    assert (bad["ok"], bad["last_error"], "last_success" in bad) == (0, "no answer", False)
    assert (good["ok"], good["points"], good["last_success"]) == (1, 1, 120)
    assert {line.time for line in lines} == {120 * 10**9}


def test_a_bug_in_a_collector_is_a_failed_round_and_no_traceback(context, caplog):
    made, lines = group(context, Task("bad", Scripted(lambda _: 1 / 0), 60, 30))
    assert run_once(made, 0) is False
    assert "unexpected ZeroDivisionError" in one(parse(lines), "exporter_collector")["last_error"]
    assert "Traceback" not in caplog.text


def test_the_last_success_is_remembered_between_runs(context, monkeypatch):
    run_once(group(context, Task("slurm", Scripted(), 60, 30))[0], 60)
    made, lines = group(Context.open(context.state.folder, once=True), Task("slurm", Scripted(lambda _: 1 / 0), 60, 30))
    run_once(made, 120)
    health = one(parse(lines), "exporter_collector")
    assert (health["last_success"], health["last_error_time"]) == (60, 120)


def test_a_round_that_outlasts_its_interval_has_the_next_skipped_and_counted(context):
    gate = threading.Event()
    slow = Scripted(gate=gate)
    (runner,), lines = group(context, Task("slow", slow, 60, 100))
    gate.set()
    run_once([runner], 0)
    gate.clear()
    for count, stamp in enumerate((60, 120, 180)):
        runner.begin(stamp)
        eventually(lambda count=count: len(select(parse(lines), "exporter_collector")) == 1 + count)
    gate.set()
    runner.wait(Deadline(60))
    run_once([runner], 240)
    assert slow.stamps == [0, 60, 240]
    health = {line.time // 10**9: line.fields for line in select(parse(lines), "exporter_collector")}
    assert (health[120], health[180]) == ({"skipped": 1}, {"skipped": 2})
    assert (health[240]["ok"], health[240]["skipped"]) == (1, 2)


def test_a_collector_that_ignores_its_deadline_is_abandoned_and_not_started_twice(context):
    gate = threading.Event()
    hung = Scripted(gate=gate)
    made, lines = group(context, Task("hung", hung, 60, 0.1))
    assert [run_once(made, 0), run_once(made, 60)] == [False, False]
    gate.set()
    errors = [line.fields["last_error"] for line in parse(lines)]
    assert "did not answer" in errors[0]
    assert "has not returned" in errors[1]
    assert hung.stamps == [0]


@pytest.mark.parametrize(("link", "waits_again"), [("follows", True), ("starts_after", False)])
def test_a_task_waits_for_the_one_it_needs(context, link, waits_again):
    gate = threading.Event()
    second = Scripted()
    made, _ = group(context, Task("b", second, 60, 30, **{link: ("a",)}), Task("a", Scripted(gate=gate), 60, 30))
    for stamp, waits in ((0, True), (60, waits_again)):
        gate.clear()
        for runner in made:
            runner.begin(stamp)
        made[0].wait(Deadline(0.3 if waits else 30))
        assert (stamp in second.stamps) is not waits
        gate.set()
        for runner in made:
            runner.wait(Deadline(30))
    assert second.stamps == [0, 60]


def test_a_round_that_still_waits_for_another_does_not_start_after_a_stop(context):
    gate = threading.Event()
    second = Scripted()
    made, _ = group(context, Task("b", second, 60, 30, follows=("a",)), Task("a", Scripted(gate=gate), 60, 30))
    for runner in made:
        runner.begin(0)
    close_all(made, Deadline(0))
    gate.set()
    made[0].wait(Deadline(30))
    assert (second.closed, second.stamps) == (True, [])


def test_an_output_that_blocks_holds_two_threads_and_every_skipped_round_is_counted(context):
    gate, lines = threading.Event(), Lines()

    def write(task, points):
        gate.wait(120)
        lines.write(task, points)

    (runner,) = runners([Task("blocked", Scripted(), 0.001, 30)], context, [SimpleNamespace(write=write)])
    runner.begin(0)
    time.sleep(0.01)  # past its interval, as the first round may meet a boundary without being slow
    for stamp in range(1, 51):
        runner.begin(stamp)
    threads = sum(thread.name == "blocked" for thread in threading.enumerate())
    gate.set()
    assert threads == 2
    eventually(lambda: any(line.fields.get("skipped") == 50 for line in parse(lines)), "the count")


def test_a_round_that_waits_for_a_slow_collector_is_not_called_slow(context, caplog):
    gate = threading.Event()
    made, lines = group(
        context, Task("b", Scripted(), 0.01, 30, follows=("a",)), Task("a", Scripted(gate=gate), 60, 30)
    )
    for runner in made:
        runner.begin(0)
    time.sleep(0.5)
    made[0].begin(1)
    gate.set()
    close_all(made, Deadline(30))
    assert (one(parse(lines), "exporter_collector", collector="b")["skipped"], caplog.text) == (0, "")
