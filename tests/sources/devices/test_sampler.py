"""The daemon on a GPU node: samples between rounds, Xids, and releasing the driver."""

import signal
import time

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices import sampler as sampler_module
from exporter.sources.devices.records import NodeFailure
from exporter.sources.devices.registry import local_reader
from exporter.sources.devices.sampler import Sampler
from tests.support.program import eventually, parse, select
from tests.support.standins.limits import process_limit
from tests.support.standins.nvml import HANG, NO_DRIVER, UNKNOWN, Load


@pytest.fixture
def make_sampler(gpus, context, monkeypatch):
    gpus.activate(monkeypatch)
    made = []

    def make(source="nvml", period=0.1, timeout=60):
        reader = local_reader(source, children=context.children, xids=True)
        made.append(Sampler(reader, context.state, period=period, keep_open=True, timeout=timeout))
        return made[-1]

    yield make
    for sampler in made:
        sampler.close()


def await_samples(gpus, count=2):
    """Until `count` whole samples have been taken from here on."""
    goal = gpus.calls["nvmlDeviceGetCount_v2"] + count + 1
    eventually(lambda: gpus.calls["nvmlDeviceGetCount_v2"] >= goal, "samples")


def start(program, gpus, keys="", interval="1s"):
    program.configure(f'interval = "{interval}"\n[gpu]\nnode_name = "n1"\n{keys}')
    daemon = program.start(env=gpus.env)

    def fields(measurement):
        return [line.fields for line in select(parse(daemon.stdout), measurement)]

    eventually(lambda: fields("gpu_node"), "the first round")
    return daemon, fields


def test_a_card_that_is_busy_every_other_second_has_a_mean_of_fifty(program, gpus):
    # Samples fall on half seconds, so they are clear of these steps.
    gpus.play(0, [Load(1, 100, 300), Load(1, 0, 100)], repeat=True, start=int(time.time()))
    daemon, fields = start(program, gpus, interval="4s")

    card = eventually(lambda: next((card for card in fields("gpu_card") if card["samples"] == 4), None))

    assert (
        card.items() >= {"utilization_mean": 50, "utilization_peak": 100, "power_mean": 200, "power_peak": 300}.items()
    )
    assert {classic["value"] for classic in fields("gpu_utilization")} <= {0, 100}
    assert gpus.calls["nvmlInitWithFlags"] == 1
    assert daemon.stop() == 0
    assert gpus.open_sessions == 0


def test_a_peak_belongs_to_one_round_and_failed_samples_to_none(gpus, make_sampler):
    sampler = make_sampler()
    assert sampler.read(Deadline(60)).cards[0].summaries is None
    for temperature in (90, UNKNOWN, 5000, 40):
        gpus.set(0, temperature=temperature)
        await_samples(gpus)
    card = sampler.read(Deadline(60)).cards[0]
    assert (card.temperature, card.summaries["temperature"].peak) == (40, 90)
    assert card.summaries["temperature"].samples < card.summaries["utilization"].samples
    await_samples(gpus)
    summary = sampler.read(Deadline(60)).cards[0].summaries["temperature"]
    assert (summary.mean, summary.peak) == (40, 40)


def test_a_mig_parent_that_answers_zero_is_not_idle(gpus, make_sampler):
    gpus.set(0, mig=1, utilization=0)
    sampler = make_sampler()
    sampler.read(Deadline(60))
    await_samples(gpus)
    card = sampler.read(Deadline(60)).cards[0]
    assert (card.utilization, set(card.summaries)) == (None, {"memory_used", "power_draw", "temperature"})


def test_xids_become_points_and_a_critical_one_makes_the_card_unhealthy(program, gpus):
    gpus.cards(2)
    daemon, _ = start(program, gpus)
    for card, code in [(1, 79), (0, 13), (0, 13)]:
        gpus.xid(card, code)

    def health():
        lines = select(parse(daemon.stdout), "gpu_health")
        return lines if sum(line.fields["xids"] for line in lines) == 3 else None

    assert {line.fields.get("problem") for line in eventually(health)} == {None, "Xid 79"}
    assert all(line.fields["ok"] for line in select(health(), "gpu_health", uuid=gpus.uuid(0)))
    xids = select(parse(daemon.stdout), "gpu_xid")
    assert {(line.tags["uuid"], line.tags["code"], line.fields["critical"]) for line in xids} == {
        (gpus.uuid(1), "79", 1),
        (gpus.uuid(0), "13", 0),
    }
    assert sum(line.fields["events"] for line in xids) == 3


def test_keep_open_false_balances_init_and_shutdown_between_polls(program, gpus):
    _, fields = start(program, gpus, "keep_open = false")
    eventually(lambda: len(fields("gpu_card")) >= 3 and gpus.open_sessions == 0)
    assert gpus.calls["nvmlShutdown"] >= 3
    assert {card["samples"] for card in fields("gpu_card")} == {1}
    assert not any("xids" in health for health in fields("gpu_health"))


def test_sigusr1_releases_the_driver_and_a_reload_does_not_reopen_it(program, gpus):
    daemon, fields = start(program, gpus)
    daemon.popen.send_signal(signal.SIGUSR1)
    eventually(lambda: gpus.open_sessions == 0 and fields("gpu_node")[-1]["state"] == "released")
    calls, rounds = gpus.calls, len(fields("gpu_node"))
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: len(fields("gpu_node")) >= rounds + 3)
    assert gpus.calls == calls
    assert "ok" not in fields("gpu_node")[-1]
    assert all(health.get("ok", 1) for health in fields("exporter_collector"))


def test_a_release_ends_by_itself(gpus, make_sampler, monkeypatch):
    monkeypatch.setattr(sampler_module, "RELEASE_SECONDS", 1)
    sampler = make_sampler()
    sampler.read(Deadline(60))
    sampler.release()
    eventually(lambda: gpus.open_sessions == 0)
    time.sleep(1)
    assert sampler.read(Deadline(60)).cards
    await_samples(gpus)


def test_a_card_that_needs_a_reset_is_released_and_still_reported(gpus, make_sampler):
    sampler = make_sampler()
    sampler.read(Deadline(60))
    gpus.set(0, recovery_action=1)
    for _ in range(2):
        assert sampler.read(Deadline(60)).cards[0].needs_reset
        assert gpus.open_sessions == 0
    gpus.set(0, recovery_action=0)
    sampler.read(Deadline(60))
    await_samples(gpus)
    assert gpus.open_sessions == 1


def test_a_sample_that_hangs_shows_in_the_round_and_starts_no_second_child(gpus, make_sampler):
    sampler = make_sampler()
    sampler.read(Deadline(60))
    gpus.set(0, power_draw=HANG)

    def hung():
        calls = gpus.calls
        time.sleep(0.5)
        return gpus.calls == calls

    eventually(hung)
    with pytest.raises(NodeFailure, match="driver may be hung"):
        sampler.read(Deadline(0.5))
    assert gpus.calls["nvmlInitWithFlags"] == 1


def test_a_failure_between_rounds_is_on_record_and_is_not_retried_each_second(gpus, make_sampler):
    sampler = make_sampler()
    sampler.read(Deadline(60))
    gpus.set_node(error=NO_DRIVER)
    eventually(lambda: gpus.open_sessions == 0)
    time.sleep(0.5)
    assert gpus.calls["nvmlInitWithFlags"] == 1
    gpus.set_node(error=None)
    assert "sampling was interrupted" in sampler.read(Deadline(60)).error
    assert sampler.read(Deadline(60)).error is None


def test_nvidia_smi_is_not_started_each_second_unless_asked(gpus, make_sampler):
    make_sampler("nvidia-smi", period=None).read(Deadline(60))
    calls = gpus.calls
    time.sleep(1.6)
    assert gpus.calls == calls
    sampler = make_sampler("nvidia-smi", period=0.1)
    sampler.read(Deadline(60))
    await_samples(gpus)
    assert sampler.read(Deadline(60)).cards[0].summaries["utilization"].mean == 97


def test_sampling_resumes_after_an_unexpected_error(gpus, make_sampler, monkeypatch):
    sampler = make_sampler()
    sampler.read(Deadline(60))
    failed = []
    with monkeypatch.context() as patch:
        patch.setattr("exporter.sources.devices.nvidia.nvml._card", lambda *_: failed.append(True) or 1 / 0)
        eventually(lambda: failed)
    assert "ZeroDivisionError" in sampler.read(Deadline(60)).error
    await_samples(gpus)


def test_sampling_starts_once_the_process_limit_has_passed(gpus, make_sampler):
    sampler = make_sampler()
    with process_limit():
        assert sampler.read(Deadline(60)).cards
    sampler.read(Deadline(60))
    await_samples(gpus)
