"""Each rule of advice, and where it stays silent."""

import pytest

from exporter.core.advice import GpuUse, Use, advice

GB, HOUR = 2**30, 3600
FITTING = Use("completed", 2 * HOUR, 3 * HOUR, cpus=8, cpus_used=7.5, memory=64 * GB, memory_peak=50 * GB)
BUSY = GpuUse(2 * HOUR, 90, 0, memory_peak=60 * GB, memory_total=80 * GB)
UNUSED = BUSY._replace(utilization=0, idle_seconds=2 * HOUR)
LIGHT = BUSY._replace(utilization=8)
HUNG = BUSY._replace(utilization=100, stalled_seconds=1.5 * HOUR)
WASTEFUL = {"cpus_used": 0.9, "memory_peak": GB, "time_limit": 48 * HOUR}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"memory_peak": int(6.1 * GB)}, "Peak memory was 6.1 of 64 GB: try --mem=8G."),
        ({"memory_peak": GB // 10}, "--mem=512M."),
        ({"memory_peak": 4 * GB, "nodes": 2}, "at most 4 of 64 GB a node: try --mem=5G."),
        ({"memory_peak": 4 * GB, "state": "running"}, "4 of 64 GB so far: try --mem=5G."),
        ({"cpus_used": 0.001}, "almost none of 8 CPUs: try --ntasks=1 --cpus-per-task=1."),
        ({"cpus_used": 1.5, "cpus_peak": 3.1}, "1.5 of 8 CPUs: try --ntasks=1 --cpus-per-task=3."),
        ({"cpus_used": 1.5, "tasks": 2}, "try --cpus-per-task=1."),
        ({"cpus_used": 1.5, "tasks": 8}, "try --ntasks=2."),
        ({"time_limit": 48 * HOUR}, "It needed 2 h of 2 d: try --time=03:00:00"),
        ({"state": "timeout", "time_limit": 24 * HOUR, "run_time": 24 * HOUR}, "try --time=1-12:00:00"),
        ({"state": "out_of_memory", "run_time": 5}, "It ran out of memory with 64 GB: try --mem=128G."),
        ({"oom_kills": 1, "memory_peak": GB}, "A process ran out of memory with 64 GB: try --mem=128G."),
        ({"state": "out_of_memory", "memory": None}, "It ran out of memory."),
        ({"nodes": 4, "idle_nodes": ["n2", "n3", "n4"], "cpus_used": 1}, "3 of its 4 nodes did almost nothing"),
        ({"gpus": 4, "gpu_use": [BUSY, *[UNUSED] * 3]}, "use them all, or try --gpus-per-node=1."),
        ({"gpus": 1, "gpu_use": [UNUSED]}, "Its GPU was not used"),
        ({"gpus": 1, "gpu_use": [LIGHT]}, "8% of the time, while its CPUs were full: try --cpus-per-task=16."),
        ({"gpus": 1, "gpu_use": [LIGHT._replace(memory_peak=4 * GB)], "cpus_used": 4}, "needed 4 of 80 GB"),
        ({"gpus": 1, "gpu_use": [LIGHT], "cpus_used": 4}, "slow data loading"),
        ({"gpus": 1, "gpu_use": [HUNG], **WASTEFUL}, "It may have hung: for 1 h 30 min"),
        ({"gpus": 1, "gpu_use": [HUNG], "state": "timeout"}, "It may have hung"),
    ],
)  # fmt: skip
def test_one_fault_gets_one_sentence(changes, words):
    (sentence,) = advice(FITTING._replace(**changes))
    assert words in sentence


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"gpus": 1, "gpu_use": [BUSY]}, id="it fits"),
        pytest.param({**WASTEFUL, "run_time": 299}, id="mostly start-up"),
        pytest.param({**WASTEFUL, "run_time": 1799, "state": "running"}, id="it has just begun"),
        pytest.param({**WASTEFUL, "state": "failed"}, id="it ended early"),
        pytest.param({"cpus_used": None, "memory_peak": None}, id="nothing is known"),
        pytest.param({"cpus_used": 1, "cpus_peak": 7.9}, id="it needs all CPUs at times"),
        pytest.param({"memory": 2 * GB, "memory_peak": GB // 10}, id="little memory to gain"),
        pytest.param({"state": "cancelled", "time_limit": 48 * HOUR}, id="it would have run longer"),
        pytest.param({"gpus": 2, "gpu_use": [UNUSED]}, id="a GPU was not read"),
        pytest.param({"gpus": 1, "gpu_use": [GpuUse(HOUR, 0, HOUR)]}, id="half the run was not read"),
        pytest.param({"nodes": 2, "idle_nodes": ["n1", "n2"]}, id="no node is the idle one"),
    ],
)
def test_no_advice(changes):
    assert advice(FITTING._replace(**changes)) == []


def test_the_wasteful_job_of_the_silent_cases_gets_advice_when_it_is_typical():
    assert len(advice(FITTING._replace(**WASTEFUL))) == 3
