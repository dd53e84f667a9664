"""Values that other GPU tools have misread, each through the real bindings or a stand-in nvidia-smi."""

import time

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.registry import local_reader
from tests.support.program import one, parse, select
from tests.support.standins.nvml import LOST, MIB, NO_PERMISSION, RESET_REQUIRED, UNKNOWN, Error

both = pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])


def read(gpus, monkeypatch, source):
    gpus.activate(monkeypatch)
    reader = local_reader(source)
    try:
        return reader.read(Deadline(60))
    finally:
        reader.close()


@pytest.mark.parametrize(
    "cell",
    ["[Not Supported]", "[N/A]", "N/A", "[Function Not Found]", "[Requested functionality has been deprecated]"],
)
def test_a_placeholder_is_no_value_and_no_fault(gpus, collect, cell):
    gpus.set(0, memory_used=10 * MIB, temperature=40, cells={"utilization.gpu": cell})
    lines = collect("nvidia-smi")
    assert not select(lines, "gpu_utilization")
    assert "utilization_mean" not in one(lines, "gpu_card")
    assert one(lines, "gpu_card")["memory_used"] == 10 * MIB
    assert one(lines, "gpu_temperature") == {"value": 40}
    assert one(lines, "gpu_health").items() >= {"ok": 1, "unreadable": 0}.items()


@pytest.mark.parametrize("cell", ["[Unknown Error]", "[Wording that nobody has seen]", "ERR!", "", "nan", "inf", "6 1"])
def test_an_error_in_one_cell_is_counted_and_the_rest_kept(gpus, collect, cell):
    gpus.set(0, cells={"temperature.gpu": cell})
    lines = collect("nvidia-smi")
    assert not select(lines, "gpu_temperature")
    assert one(lines, "gpu_utilization") == {"value": 97}
    assert one(lines, "gpu_health").items() >= {"ok": 0, "unreadable": 1, "problem": "cannot read temperature"}.items()


@pytest.mark.parametrize("field_fails_call", [None, 1])
def test_a_failed_call_is_counted_and_an_unsupported_one_is_not(gpus, collect, field_fails_call):
    gpus.set_node(field_fails_call=field_fails_call)
    gpus.set(0, temperature=UNKNOWN, memory_temperature=UNKNOWN, power_limit=None, recovery_action=Error(2))
    lines = collect("nvml")
    assert one(lines, "gpu_health")["problem"] == "cannot read memory_temperature, temperature"
    assert one(lines, "gpu_utilization") == {"value": 97}


@both
def test_a_mig_parent_is_not_idle_and_has_its_instances(gpus, collect, source):
    instances = [
        {"profile": "3g.40gb", "gpu_instance": 2, "memory_used": 11091 * MIB, "memory_total": 40448 * MIB},
        {"profile": "1c.2g.20gb", "gpu_instance": 3, "memory_used": 17 * MIB, "memory_total": 20096 * MIB},
        {"profile": "1c.2g.20gb", "gpu_instance": 3, "memory_used": 17 * MIB, "memory_total": 20096 * MIB},
    ]
    gpus.set(0, mig=1, utilization=None, memory_utilization=None, memory_used=NO_PERMISSION, instances=instances)
    lines = collect(source)
    assert not select(lines, "gpu_utilization")
    assert one(lines, "gpu_temperature") == {"value": 61}
    assert one(lines, "gpu_health")["ok"] == 1
    assert [line.fields["profile"] for line in select(lines, "gpu_mig")] == ["3g.40gb", "1c.2g.20gb", "1c.2g.20gb"]
    assert one(lines, "gpu_card")["mig_instances"] == 3
    assert one(lines, "gpu_card").get("memory_used") == ((11091 + 17) * MIB if source == "nvml" else None)


@both
def test_unified_memory_is_absent_and_healthy(gpus, collect, source):
    gpus.set(0, memory_used=None, memory_total=None, memory_reserved=None)
    lines = collect(source)
    assert not [name for name in one(lines, "gpu_card") if name.startswith(("memory_used", "memory_total"))]
    assert one(lines, "gpu_node")["state"] == "ok"


@both
def test_sane_numbers_do_not_hide_that_a_reset_is_needed(gpus, collect, source):
    gpus.set(0, utilization=93, recovery_action=1, fan=UNKNOWN, cells={"fan.speed": "ERR!"})
    lines = collect(source)
    assert one(lines, "gpu_utilization") == {"value": 93}
    assert one(lines, "gpu_health").items() >= {"ok": 0, "needs_reset": 1, "unreadable": 1}.items()
    assert one(lines, "gpu_node").items() >= {"ok": 0, "needs_reset": 1, "unhealthy": 1}.items()


@both
@pytest.mark.parametrize(("error", "flag"), [(LOST, "lost"), (RESET_REQUIRED, "needs_reset")])
def test_a_cell_can_say_that_the_card_is_lost_or_needs_a_reset(gpus, collect, source, error, flag):
    gpus.set(0, temperature=error)
    assert one(collect(source), "gpu_health").items() >= {"ok": 0, flag: 1}.items()


def test_an_inforom_warning_flags_its_card_and_keeps_the_row(gpus, collect):
    gpus.cards([{}, {"inforom_corrupt": 1}])
    lines = collect("nvidia-smi")
    assert len(select(lines, "gpu_temperature")) == 2
    assert [line.fields["inforom_corrupt"] for line in select(lines, "gpu_health")] == [0, 1]
    assert [line.fields["processes"] for line in select(lines, "gpu_card")] == [0, 0]


def test_a_renamed_header_is_the_same_column(gpus, collect, program, tmp_path):
    gpus.set(0, clock_reasons=0x20)
    assert one(collect("nvidia-smi"), "gpu_card")["throttled_thermal"] == 1
    text = gpus.nvidia_smi("--query-gpu=uuid,clocks_throttle_reasons.active", "--format=csv")
    assert b"clocks_event_reasons" in text
    (tmp_path / f"n1_{int(time.time())}.csv").write_bytes(text)
    program.configure(f'[gpu]\nsource = "files"\ndirectory = "{tmp_path}"')
    assert one(parse(program.run("--once").stdout), "gpu_card")["throttled_thermal"] == 1


@both
def test_reserved_memory_is_not_used_memory(gpus, collect, source):
    gpus.set(0, memory_used=0, memory_reserved=600 * MIB)
    assert one(collect(source), "gpu_card").items() >= {"memory_used": 0, "memory_reserved": 600 * MIB}.items()


@both
@pytest.mark.parametrize("utilization", [4294967295, 5000, 101])
def test_sentinels_and_junk_are_absent_and_not_clamped(gpus, collect, source, utilization):
    gpus.set(0, utilization=utilization, temperature=2**31 - 1, cells={"temperature.gpu": "9.2e18"})
    lines = collect(source)
    assert not select(lines, "gpu_utilization") + select(lines, "gpu_temperature")
    assert one(lines, "gpu_memory_utilization") == {"value": 41}
    assert one(lines, "gpu_health")["unreadable"] == 2


@both
def test_the_minor_number_is_kept_apart_from_the_index(gpus, monkeypatch, source):
    gpus.cards([{"minor": 2}, {"minor": 1}, {"minor": 0}])
    cards = read(gpus, monkeypatch, source).cards
    assert [(card.index, card.uuid) for card in cards if card.minor == 0] == [(2, gpus.uuid(2))]


@both
def test_inside_a_job_a_card_is_known_by_uuid_and_the_others_are_not_lost(gpus, collect, monkeypatch, source):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    gpus.cards([{"error": NO_PERMISSION}, {}])
    lines = collect(source)
    assert [line.tags["uuid"] for line in select(lines, "gpu_health")] == [gpus.uuid(1)]
    assert one(lines, "gpu_node").items() >= {"ok": 1, "cards": 1, "lost": 0}.items()


@both
def test_a_process_list_with_impossible_pids_is_distrusted(gpus, collect, source):
    gpus.set(0, processes=[(700, MIB), (0, 0), (4294967295, 0)])
    lines = collect(source)
    assert "processes" not in one(lines, "gpu_card")
    assert one(lines, "gpu_health")["problem"] == "cannot read processes"
    assert one(lines, "gpu_utilization") == {"value": 97}


@both
def test_a_process_list_that_is_hidden_is_not_empty(gpus, monkeypatch, source):
    gpus.cards([{"processes": NO_PERMISSION}, {}])
    assert [card.processes for card in read(gpus, monkeypatch, source).cards] == [None, []]


def test_an_energy_counter_that_stands_still_is_not_zero_watts(gpus, collect):
    used = []
    for joules in (9.0, 9.0, 9.5):
        gpus.set(0, energy=joules)
        lines = collect("nvml")
        assert one(lines, "gpu_power_draw") == {"value": 312.46}
        used.append(one(lines, "gpu_card").get("energy_used"))
    assert used == [None, 0, 0.5]


def test_an_energy_counter_that_restarts_never_steps_back(gpus, collect):
    steps = []
    for joules in (9.0, 9.5, 0.2, 0.7):
        gpus.set(0, energy=joules)
        card = one(collect("nvml"), "gpu_card")
        steps.append((card.get("energy_used"), card.get("energy_incomplete")))
    assert steps == [(None, None), (0.5, 0), (0.2, 1), (0.5, 0)]


def test_a_second_round_of_the_same_time_leaves_the_energy_to_the_next(gpus, collect):
    used = []
    for stamp, joules in ((60, 10), (120, 30), (120, 31), (180, 50)):
        gpus.set(0, energy=joules)
        used.append(one(collect("nvml", stamp=stamp), "gpu_card").get("energy_used"))
    assert used == [None, 20, None, 20]


def test_the_energy_goes_on_from_the_counter_that_0_1_0_saved(gpus, collect, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/gpu-energy.json").write_text(f'{{"version":1,"data":{{"{gpus.uuid(0)}":4000.0}}}}')
    gpus.set(0, energy=4500)
    assert one(collect("nvml"), "gpu_card")["energy_used"] == 500
