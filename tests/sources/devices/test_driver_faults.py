"""Lost cards, hangs and old or broken drivers, each through the real bindings or a stand-in nvidia-smi."""

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.records import NodeFailure
from exporter.sources.devices.registry import local_reader
from tests.support.program import one, select
from tests.support.standins.nvml import HANG, LOST, MIB, MISMATCH, NO_DRIVER, UNKNOWN

both = pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])


@pytest.mark.parametrize(("source", "stops"), [("nvml", None), ("nvidia-smi", None), ("nvidia-smi", 1)])
@pytest.mark.parametrize("error", [LOST, UNKNOWN])
def test_one_lost_card_costs_no_other_its_values(gpus, collect, source, stops, error):
    gpus.cards([{"error": error}, {"utilization": 5, "processes": [(700, MIB)]}, {"utilization": 0}])
    gpus.set_node(lost_stops_query=stops)
    lines = collect(source)
    assert collect.failure is None
    assert [line.fields["value"] for line in select(lines, "gpu_utilization")] == [5, 0]
    assert [line.fields["processes"] for line in select(lines, "gpu_card")] == [1, 0]
    assert sorted(line.fields["lost"] for line in select(lines, "gpu_health")) == [0, 0, 1]
    assert one(lines, "gpu_node").items() >= {"ok": 0, "cards": 2, "lost": 1}.items()


def test_a_card_that_is_lost_while_open_keeps_its_name(gpus, monkeypatch):
    gpus.activate(monkeypatch)
    reader = local_reader("nvml")
    reader.read(Deadline(60))
    gpus.set(0, error=LOST)
    for _ in ("with the old handle", "with none to be had"):
        (card,) = reader.read(Deadline(60)).cards
        assert (card.uuid, card.lost, card.temperature) == (gpus.uuid(0), True, None)
        reader.close()


def test_under_cron_a_lost_card_keeps_its_name_unless_the_cards_were_renumbered(gpus, collect):
    gpus.cards(2)
    first, second = gpus.uuid(0), gpus.uuid(1)
    collect("nvml")
    gpus.set(1, error=LOST)
    assert one(collect("nvml"), "gpu_health", uuid=second)["lost"] == 1
    gpus.cards([{"uuid": second}, {"uuid": first, "error": LOST}])
    health = select(collect("nvml"), "gpu_health")
    assert {line.tags["uuid"]: line.fields["lost"] for line in health} == {second: 0, "index 1": 1}


@both
@pytest.mark.parametrize(
    ("error", "state", "hint"), [(MISMATCH, "driver_mismatch", "reboot"), (NO_DRIVER, "no_driver", "load it")]
)
def test_a_driver_that_does_not_start_is_a_node_error_and_not_zero_cards(gpus, collect, source, error, state, hint):
    gpus.set_node(init=error)
    (line,) = collect(source)
    assert line.fields.items() >= {"ok": 0, "state": state, "driver_mismatch": error == MISMATCH}.items()
    assert "cards" not in line.fields
    assert hint in collect.failure


def test_unknown_columns_are_dropped_and_remembered_until_the_driver_changes(gpus, collect):
    def queries():
        return sum(count for call, count in gpus.calls.items() if "--query-gpu" in call)

    gpus.set_node(unknown=["memory.reserved", "mig.mode.current"])
    for total in (3, 4):
        card = one(collect("nvidia-smi"), "gpu_card")
        assert (card["memory_total"], card.get("memory_reserved"), queries()) == (81920 * MIB, None, total)
    gpus.set_node(unknown=[], driver="610.57.04")
    collect("nvidia-smi")
    assert one(collect("nvidia-smi"), "gpu_card")["memory_reserved"] == 600 * MIB


def test_refusals_are_kept_when_the_time_runs_out_among_them(gpus, collect, monkeypatch, tmp_path):
    """Without persistence mode each start takes seconds, and an older driver refuses five columns."""
    slow = tmp_path / "slow" / "nvidia-smi"
    slow.parent.mkdir()
    slow.write_text(f"""#!/bin/sh
        mkdir {tmp_path}/first 2>/dev/null || ! mkdir {tmp_path}/second 2>/dev/null || exec sleep 600
        PATH=${{PATH#*:}} exec nvidia-smi "$@"
        """)
    slow.chmod(0o755)
    gpus.set_node(unknown=["remapped_rows.pending", "gpu_recovery_action"])
    gpus.activate(monkeypatch)
    monkeypatch.setenv("PATH", f"{slow.parent}:{gpus.env['PATH']}")
    reader = local_reader("nvidia-smi")
    with pytest.raises(NodeFailure, match="the next round continues"):
        reader.read(Deadline(3))
    for _ in range(2):
        assert reader.read(Deadline(60)).cards[0].temperature == 61
    assert sum(count for call, count in gpus.calls.items() if "remapped_rows.pending" in call) == 1


@both
def test_a_probe_that_never_returns_is_hung_by_the_deadline(gpus, collect, source):
    gpus.set(0, temperature=HANG)
    assert one(collect(source, seconds=2), "gpu_node").items() >= {"ok": 0, "state": "hung", "hung": 1}.items()
    gpus.set(0, temperature=50)
    assert one(collect(source), "gpu_node").items() >= {"ok": 1, "hung": 0}.items()


@both
def test_no_second_probe_starts_while_one_cannot_be_killed(gpus, collect, source, monkeypatch):
    gpus.set_node(init=HANG)
    with monkeypatch.context() as patch:
        patch.setattr("os.killpg", lambda *_: None)  # a process in the kernel's D state ignores signals just so
        collect(source, seconds=3)
    assert one(collect(source), "gpu_node")["state"] == "hung"
    assert "still stuck" in collect.failure
    assert gpus.calls["nvmlInitWithFlags"] == 1


def test_a_hang_in_the_process_list_keeps_the_values_before_it(gpus, collect):
    gpus.set(0, processes=HANG)
    lines = collect("nvidia-smi", seconds=3)
    assert one(lines, "gpu_temperature") == {"value": 61}
    assert "processes" not in one(lines, "gpu_card")
    assert "did not answer" in one(lines, "gpu_node")["problem"]


def test_an_old_library_is_read_through_its_old_calls(gpus, collect):
    gpus.set(0, memory_reserved=0, clock_reasons=4, processes=[(700, None)])
    new = ["TemperatureV", "MemoryInfo_v2", "CurrentClocksEventReasons", "ComputeRunningProcesses_v3"]
    gpus.leave_out(*(f"nvmlDeviceGet{name}" for name in new))
    lines = collect("nvml")
    assert not any(gpus.calls[f"nvmlDeviceGet{name}"] for name in new)
    assert one(lines, "gpu_temperature") == {"value": 61}
    assert one(lines, "gpu_card").items() >= {"memory_used": 20480 * MIB, "throttled": 1, "processes": 1}.items()
    assert "memory_reserved" not in one(lines, "gpu_card")


def test_missing_symbols_cost_only_their_own_values(gpus, collect):
    gpus.leave_out(
        "nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetTemperature"
    )
    lines = collect("nvml")
    assert "processes" not in one(lines, "gpu_card")
    assert one(lines, "gpu_temperature") == {"value": 61}
    assert one(lines, "gpu_health")["ok"] == 1


def test_a_library_that_crashes_is_a_failure_of_one_read(gpus, monkeypatch):
    gpus.activate(monkeypatch)
    (gpus.folder / "calls").mkdir()  # the stand-in aborts when it cannot log
    reader = local_reader("nvml")
    with pytest.raises(NodeFailure, match="ended with status -6"):
        reader.read(Deadline(60))
    (gpus.folder / "calls").rmdir()
    assert reader.read(Deadline(60)).cards[0].temperature == 61
    reader.close()
