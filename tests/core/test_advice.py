import pytest

from exporter.core.advice import GpuUse, Use, advice

GB, HOUR = 2**30, 3600
# It used all that it asked for.
GOOD = Use("completed", 3 * HOUR, 4 * HOUR, tasks=1, cpus=8, cpus_used=7.5, memory=64 * GB, memory_peak=50 * GB)
BUSY, UNUSED = GpuUse(3 * HOUR, 90, 0, 0, 70 * GB, 80 * GB), GpuUse(3 * HOUR, 0, 3 * HOUR)
HUNG = GpuUse(3 * HOUR, 100, 0, 2 * HOUR)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"memory_peak": round(6.1 * GB)}, "Peak memory was 6.1 of 64 GB: try --mem=8G."),
        ({"memory_peak": 2**20, "state": "running"}, "so far: try --mem=512M."),
        ({"memory_peak": 8 * GB, "nodes": 2}, "at most 8 of 64 GB a node: try --mem=10G."),
        (
            {"state": "out_of_memory", "run_time": 5, "memory_peak": GB},
            "It ran out of memory with 64 GB: try --mem=128G.",
        ),
        ({"oom_kills": 1, "memory_peak": GB}, "A process ran out of memory"),
        ({"cpus_used": 1}, "used 1 of 8 CPUs: try --ntasks=1 --cpus-per-task=2."),
        ({"cpus_used": 1, "cpus_peak": 3.1}, "--cpus-per-task=3."),
        ({"cpus": 32, "tasks": 4, "cpus_used": 3}, "try --cpus-per-task=1."),
        ({"tasks": 8, "cpus_used": 1}, "try --ntasks=2."),
        ({"run_time": 1200}, "It needed 20 min of 4 h: try --time=00:30:00,"),
        ({"state": "timeout", "time_limit": 24 * HOUR}, "its limit of 1 d: try --time=1-12:00:00,"),
        ({"nodes": 4, "cpus": 32, "idle_nodes": ["b", "c", "d"]}, "3 of its 4 nodes did almost nothing"),
        (
            {"gpus": 4, "gpu_use": [BUSY, *[UNUSED] * 3]},
            "used 1 of 4 GPUs: make the program use them all, or try --gpus-",
        ),
        ({"gpus": 1, "gpu_use": [UNUSED], "state": "timeout"}, "Its GPU was not used"),
        (
            {"gpus": 1, "gpu_use": [BUSY._replace(utilization=8)]},
            "8% of the time, while its CPUs were full: try --cpus-",
        ),
        ({"cpus_used": 4, "gpu_use": [BUSY._replace(utilization=8, memory_peak=3 * GB)]}, "needed 3 of 80 GB"),
        ({"gpus": 2, "gpu_use": [HUNG, HUNG], "cpus_used": 1, "state": "timeout"}, "It may have hung: for 2 h,"),
    ],
)
def test_one_cause_gives_one_sentence(change, words):
    (sentence,) = advice(GOOD._replace(**change))
    assert words in sentence


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"gpus": 2, "gpu_use": [BUSY, BUSY]},
        {"run_time": 299, "cpus_used": 0, "memory_peak": GB},
        {"state": "failed", "run_time": 600, "cpus_used": 0, "memory_peak": GB},
        {"cpus_used": None, "memory_peak": None},
        {"cpus_used": 2, "cpus_peak": 8},
        {"cpus": 1, "cpus_used": 0.1},
        {"memory": 2 * GB, "memory_peak": 2**20},
        {"state": "running", "run_time": 1800},
        {"state": "running", "run_time": 1799, "cpus_used": 0, "memory_peak": GB},
        {"gpus": 1, "gpu_use": [GpuUse(HOUR, 0, HOUR)]},
        {"gpus": 2, "gpu_use": [UNUSED]},
    ],
)
def test_a_good_job_and_thin_data_give_none(change):
    assert advice(GOOD._replace(**change)) == []


def test_without_a_request_it_names_no_flag():
    sentences = advice(Use("completed", 3 * HOUR, cpus_used=1, memory_peak=GB, gpu_use=[BUSY, UNUSED]))
    assert sentences == ["It used 1 of 2 GPUs: make the program use them all."]
