"""The driver's own buffer of utilization samples, for whoever does not sample between rounds."""

import time

import pytest

from tests.support.program import one, parse
from tests.support.standins.nvml import UNKNOWN, Load

both = pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])


def burst(gpus, index=0):
    """Half a second of work in every 2.5, until now. It then rests, so that every instant finds it at 0."""
    gpus.play(index, [Load(0.5, 100), Load(2, 0)] * 8 + [Load(600, 0)], start=time.time() - 18.1)


@both
def test_a_card_that_works_in_bursts_has_its_mean(gpus, collect, source):
    gpus.cards([{"utilization": 0, "buffered": 99}] * 2)
    assert gpus.env  # compiles the stand-ins, before the time counts
    burst(gpus, 1)
    lines = collect(source)
    resting, bursting = (one(lines, "gpu_card", index=index) for index in "01")
    assert one(lines, "gpu_utilization", uuid=gpus.uuid(1)) == {"value": 0}
    assert (bursting["samples"], bursting["utilization_peak"], bursting["memory_utilization_mean"]) == (99, 100, 41)
    assert 5 < bursting["utilization_mean"] <= 22
    assert (resting["samples"], resting["utilization_mean"], resting["utilization_peak"]) == (99, 0, 0)


def test_a_probe_over_ssh_brings_the_buffer(sshd, make_gpus, program):
    sshd.add(make_gpus("gpu1")).set(0, utilization=0, buffered=99, buffer=20)
    program.configure(sshd.config(nodes="gpu1"))
    card = one(parse(program.run("--once", env=sshd.env).stdout), "gpu_card")
    assert (card["samples"], card["utilization_mean"]) == (99, 20)


@both
@pytest.mark.parametrize(
    "change", [{"buffered": None}, {"buffered": 0}, {"buffered": UNKNOWN}, {"buffer": 5000}, {"buffer": 0}]
)
def test_a_buffer_that_is_missing_junk_or_stale_leaves_the_instant_and_is_no_fault(gpus, collect, source, change):
    gpus.set(0, **({"buffered": 99} | change))
    lines = collect(source)
    card = one(lines, "gpu_card")
    assert (card["samples"], card["utilization_mean"], one(lines, "gpu_health")["ok"]) == (1, 97, 1)
