import pytest

from exporter.core.errors import ConfigError
from exporter.recording.record.cards import CardReader, NoGpu
from exporter.recording.record.visibility import parse_ids, select
from exporter.sources.devices.records import DeviceReading, MigInstance
from tests.support.standins.nvml import LOST, MIB, NO_PERMISSION

JOB = {"SLURM_JOB_ID": "42"}
NODE = [DeviceReading(f"GPU-{letter * 8}", index) for index, letter in enumerate("abcd")]
INSTANCES = [MigInstance(0, "MIG-0000", gpu_instance=1), MigInstance(1, "MIG-1111", gpu_instance=5)]
MIG = [DeviceReading("GPU-aaaaaaaa", 0, instances=INSTANCES), NODE[1]]


@pytest.mark.parametrize(
    ("cards", "listed", "expected"),
    [
        (NODE, "2,3", {"2": "2", "3": "3"}),
        (NODE, "3, 1", {"3": "3", "1": "1"}),
        (NODE, "GPU-cccccccc,GPU-a", {"2": "GPU-cccccccc", "0": "GPU-aaaaaaaa"}),
        (NODE, "1,-1,2", {"1": "1"}),
        (NODE, "1,7,2", {"1": "1"}),
        (NODE, "", {}),
        (NODE, "NoDevFiles", {}),
        (NODE[:2], "0,1", {"0": "0", "1": "1"}),  # a cgroup, and the driver renumbers
        (NODE[2:], "0,1", {"2": "0", "3": "1"}),  # a cgroup, and the driver keeps its numbers
        (NODE[:2], "2,3", {"0": "0", "1": "1"}),  # a cgroup, and Slurm keeps its numbers
        (NODE[2:], "1", {"3": "1"}),  # narrowed within the job
        (MIG, "MIG-1111", {"0:1": "MIG-1111"}),
        (MIG, "MIG-GPU-aaaaaaaa/5/0", {"0:1": "MIG-1111"}),
        (MIG, None, {"0:0": "MIG-0000", "0:1": "MIG-1111", "1": "1"}),
    ],
)
def test_a_job_sees_its_own(cards, listed, expected):
    env = JOB | ({} if listed is None else {"CUDA_VISIBLE_DEVICES": listed})
    assert {slot.label: slot.name for slot in select(cards, None, env)} == expected


def test_slurms_own_list_serves_where_the_variable_was_dropped():
    assert [slot.label for slot in select(NODE, None, JOB | {"SLURM_JOB_GPUS": "1,2"})] == ["1", "2"]


def test_another_jobs_card_cannot_be_asked_for():
    listed = {"CUDA_VISIBLE_DEVICES": "2,3"}
    with pytest.raises(ConfigError, match="this job has no GPU 0; its GPUs are: 2, 3"):
        select(NODE, ["0"], JOB | listed)
    assert [slot.label for slot in select(NODE, ["0"], listed)] == ["0"]


def test_ids():
    assert parse_ids("0-2, 5,GPU-ab12") == ["0", "1", "2", "5", "GPU-ab12"]
    assert parse_ids("ALL") is None
    for bad in ("0,0", "3-1", "gpu0", ",", "$(id)"):
        with pytest.raises(ValueError, match="GPU"):
            parse_ids(bad)


@pytest.fixture
def in_job(gpus, monkeypatch):
    opened = []

    def read(listed):
        gpus.activate(monkeypatch)
        monkeypatch.setenv("SLURM_JOB_ID", "42")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        opened.append(CardReader(None))
        return opened[-1].read().cards

    yield read
    for cards in opened:
        cards.close()


def test_cards_that_a_cgroup_forbids_are_not_counted(gpus, in_job):
    gpus.cards([{"error": NO_PERMISSION}, {"error": NO_PERMISSION}, {}, {}])
    assert [card.uuid for card in in_job("0")] == [gpus.uuid(2)]


def test_a_lost_card_does_not_shift_the_job_onto_anothers(gpus, in_job):
    gpus.cards([{"error": LOST}, {}, {}, {}])
    assert [card.uuid for card in in_job("1")] == [gpus.uuid(1)]


def test_a_job_with_no_gpu(gpus, in_job):
    with pytest.raises(NoGpu, match="CUDA_VISIBLE_DEVICES"):
        in_job("NoDevFiles")


def test_under_mig_the_memory_is_that_of_the_jobs_instance(gpus, in_job):
    instances = [
        {"profile": "1g.10gb", "gpu_instance": place, "memory_used": used * MIB, "memory_total": 9728 * MIB}
        for place, used in enumerate((9000, 700))
    ]
    gpus.set(0, mig=1, utilization=None, instances=instances)
    (card,) = in_job(f"MIG-{gpus.uuid(0)[4:-1]}1")
    assert (card.memory_used, card.memory_total, card.utilization) == (700 * MIB, 9728 * MIB, None)
