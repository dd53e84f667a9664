"""The health signals of each generation of cards, through NVML and nvidia-smi alike."""

import pytest

from tests.support.program import one

both = pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])
NOT_STARTED, IN_PROGRESS, COMPLETED = 1, 2, 3
VOLTA = {"retired_correctable": 3, "retired_uncorrectable": 1, "retire_pending": 0, "remap_pending": None}
AMPERE = {"sram_threshold_exceeded": 0, "channel_repair_pending": 0, "tpc_repair_pending": 0, "fabric_state": 0}
HOPPER = AMPERE | {"fabric_state": COMPLETED, "fabric_status": 0}
BLACKWELL = HOPPER | {"fabric_health": 1}
CARDS = [
    (VOLTA, None),
    (VOLTA | {"retire_pending": 1}, "needs a reset"),
    (VOLTA | {"retired_correctable": 59}, "60 memory pages retired"),
    (AMPERE | {"fabric_status": 0}, None),
    (AMPERE | {"sram_threshold_exceeded": 1}, "too many uncorrected SRAM errors"),
    (HOPPER, None),
    (HOPPER | {"fabric_state": IN_PROGRESS}, "NVLink fabric registration in progress: check nvidia-fabricmanager"),
    (HOPPER | {"fabric_state": NOT_STARTED}, "NVLink fabric registration not started: check nvidia-fabricmanager"),
    (HOPPER | {"fabric_status": 23}, "NVLink fabric registration failed: check nvidia-fabricmanager"),
    (BLACKWELL, None),
    (BLACKWELL | {"fabric_health": 0}, None),
    (BLACKWELL | {"fabric_health": 2}, "NVLink fabric health: unhealthy"),
    (BLACKWELL | {"fabric_health": 3}, "NVLink fabric health: limited capacity"),
]


@both
def test_each_signal_and_each_healthy_card(gpus, collect, source):
    gpus.cards([card for card, _ in CARDS])
    lines = collect(source)
    found = [one(lines, "gpu_health", uuid=gpus.uuid(at)) for at in range(len(CARDS))]
    assert [(card["ok"], card.get("problem")) for card in found] == [(not problem, problem) for _, problem in CARDS]
    assert [card.get("fabric_ok") for card in found] == [None] * 5 + [1, 0, 0, 0, 1, 1, 0, 0]
    pages = one(lines, "gpu_card", index="0")
    assert (pages["retired_correctable"], pages["retired_uncorrectable"]) == (3, 1)


@pytest.mark.parametrize("part", ["channel", "tpc"])
def test_a_pending_repair_needs_a_reset(gpus, collect, part):
    gpus.cards([AMPERE, AMPERE | {f"{part}_repair_pending": 1}])
    lines = collect("nvml")
    assert [one(lines, "gpu_health", uuid=gpus.uuid(at))["needs_reset"] for at in range(2)] == [0, 1]


@pytest.mark.parametrize(("missing", "ok"), [(["GpuFabricInfoV"], 0), (["GpuFabricInfoV", "GpuFabricInfo"], 1)])
def test_an_older_library_tells_what_it_can(gpus, collect, missing, ok):
    gpus.leave_out(*(f"nvmlDeviceGet{name}" for name in [*missing, "RepairStatus", "SramEccErrorStatus"]))
    gpus.cards([HOPPER | {"fabric_state": IN_PROGRESS}])
    assert one(collect("nvml"), "gpu_health")["ok"] == ok
