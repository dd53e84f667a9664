"""The points that each layout of cgroups gives, round after round. Each round has a new collector, as under cron."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import encode
from exporter.sources.cgroups import usage
from exporter.sources.cgroups.settings import JobUsageSettings
from tests.support.program import eventually, parse
from tests.support.standins.cgroups import LAYOUTS, MIB, Cgroups
from tests.support.standins.collectors import build, one_round

T0 = 1_800_000_000
SLUID = "s8FXKTA79XAR00"
both_versions = pytest.mark.parametrize("layout", ["v1", "v2"])


class Node(Cgroups):
    def __init__(self, folder, monkeypatch, layout, **options):
        super().__init__(folder / "cgroup", layout, **options)
        self._state, self._clock = folder / "state", 0
        monkeypatch.setattr(usage, "time", SimpleNamespace(monotonic=lambda: self._clock))

    def collector(self, second):
        self._clock = 1000 + second
        settings = JobUsageSettings(node_name=self.node, cgroup_dir=self.root, interval=1e-3)
        return build("job_usage", settings, Context.open(self._state, once=True)).collector

    def round(self, second, time=None):
        """Each job's fields and tags, by its id."""
        lines = parse(encode(one_round(self.collector(second), time or T0 + second)))
        return {line.fields.pop("job_id", None): line.fields | line.tags for line in lines}


@pytest.fixture
def layout():
    return "v2"


@pytest.fixture
def node(tmp_path, monkeypatch, layout):
    return Node(tmp_path, monkeypatch, layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_jobs_values(node):
    node.start(7, cpu=100, anon=300 * MIB, shmem=20 * MIB, cache=900 * MIB, limit=2000 * MIB, cpuset="0-3,8,10-11")
    first = {"node": "c1", "slot": "0", "cpus": 7, "cpu_seconds": 100, "oom_kills": 0}
    first |= {"memory": 320 * MIB, "memory_peak": 320 * MIB}
    assert node.round(0) == {7: first | {"memory_limit": 2000 * MIB}}
    node.use(7, cpu=250, anon=50 * MIB, kills=2, cpuset="0-6")
    changed = {"cpu_seconds": 250, "cpus_used": 2.5, "memory": 50 * MIB, "oom_kills": 2}
    assert node.round(60) == {7: first | changed}


def test_pressure_is_the_share_of_the_time_since_the_previous_point(node):
    node.start(7, waited={"cpu": 500, "memory": 40, "io": 9})
    assert not [key for key in node.round(0)[7] if "pressure" in key]
    node.use(7, waited={"cpu": 515, "memory": 40, "io": 69.2})
    fields = node.round(60)[7]
    assert [fields[f"{kind}_pressure"] for kind in ("cpu", "memory", "io")] == [25, 0, 100]


def test_a_step_of_the_wall_clock_does_not_change_a_rate(node):
    node.start(7)
    node.round(0)
    node.use(7, cpu=120)
    assert node.round(60, time=T0 - 3600)[7]["cpus_used"] == 2


def test_a_second_round_of_the_same_time_leaves_the_rates_to_the_first(node):
    node.start(7)
    node.round(0)
    node.use(7, cpu=5)
    assert "cpus_used" not in node.round(0.5, time=T0)[7]
    node.use(7, cpu=60)
    assert node.round(60)[7]["cpus_used"] == 1


def test_a_reading_that_another_process_has_overtaken_is_no_restart(node):
    node.start(7, cpu=61, anon=9 * MIB)
    node.round(61)
    node.use(7, cpu=60, anon=MIB)
    fields = node.round(60)[7]
    assert fields["memory_peak"] == 9 * MIB and "cpus_used" not in fields


def test_state_moves_only_when_the_points_are_accepted(node):
    node.start(7)
    node.round(0)
    node.use(7, cpu=120)
    refused = Round(T0 + 60, Deadline(10))
    assert list(node.collector(60).collect(refused))
    refused.close()
    assert node.round(120)[7]["cpus_used"] == 1


@both_versions
def test_a_job_keeps_its_slot_and_later_jobs_reuse_the_others(node):
    for job in (1, 2, 3):
        node.start(job)
    assert {job: fields["slot"] for job, fields in node.round(0).items()} == {1: "0", 2: "1", 3: "2"}
    node.end(1)
    for job in range(4, 12):
        node.end(job - 1)
        node.start(job)
        assert {job: fields["slot"] for job, fields in node.round(60 * job).items()} == {2: "1", job: "0"}


@both_versions
@pytest.mark.parametrize(("new_cgroup", "cpu"), [(True, 50), (False, 3)])
def test_a_requeued_job_starts_afresh(node, new_cgroup, cpu):
    node.start(7, cpu=10, anon=500 * MIB, kills=1)
    node.round(0)
    if new_cgroup:
        node.end(7)
    node.start(7, cpu=cpu, anon=MIB)
    fields = node.round(600)[7]
    assert (fields["cpu_seconds"], fields["memory_peak"], "cpus_used" in fields) == (cpu, MIB, False)
    assert not new_cgroup or fields["oom_kills"] == 0


@pytest.mark.parametrize("layout", ["v1"])
def test_an_oom_kill_is_remembered_when_its_step_has_gone(node):
    node.start(7, steps=("batch", "0"), kills=1)
    file = node.folders(7)["memory"] / "step_0/task_0/memory.oom_control"
    file.write_text("oom_kill_disable 0\nunder_oom 0\noom_kill 2\n")
    assert node.round(0)[7]["oom_kills"] == 3
    file.unlink()
    assert node.round(60)[7]["oom_kills"] == 3


@pytest.mark.parametrize("layout", ["v1"])
def test_an_old_kernel_counts_no_kills_and_no_shared_memory(node):
    node.start(7)
    folder = node.folders(7)["memory"]
    (folder / "memory.oom_control").write_text("oom_kill_disable 0\nunder_oom 0\n")
    (folder / "memory.stat").write_text("rss 0\ntotal_rss_huge 2\ntotal_rss 4096\n")
    fields = node.round(0)[7]
    assert fields["memory"] == 4096 and "oom_kills" not in fields


@both_versions
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"\xff -1\nanon x")])
def test_what_cannot_be_read_is_absent(node, damage):
    node.start(7, cpu=1, anon=MIB, limit=MIB, cpuset="", waited={"io": 1})
    node.round(0)
    for folder in node.folders(7).values():
        for file in [*folder.glob("memory.*"), *folder.glob("cpu.*"), *folder.glob("cpuacct.*"), *folder.glob("io.*")]:
            damage(file)
    assert node.round(60) == {7: {"node": "c1", "slot": "0", "memory_peak": MIB}}


@both_versions
def test_a_job_that_ends_while_it_is_read_is_left_out(node, monkeypatch):
    node.start(7)
    read = usage.read_counters
    monkeypatch.setattr(usage, "read_counters", lambda *given: node.end(7) or read(*given))
    assert node.round(0) == {}


@both_versions
def test_the_folder_of_a_dead_job_is_left_out(node):
    node.start(7, pid="", stepd="")
    if not node.v1:
        (node.folders(7)["v2"] / "cgroup.events").write_text("populated 0\nfrozen 0\n")
    node.start(8)
    assert list(node.round(0)) == [8]


def test_a_sluid_gets_its_id_from_slurmstepd_without_the_controller(node):
    with subprocess.Popen(["slurmstepd: [4711.batch]"], executable="/bin/cat", stdin=subprocess.PIPE) as stepd:
        eventually(Path(f"/proc/{stepd.pid}/cmdline").read_bytes)  # Popen can return before the kernel has set it
        node.start(SLUID, stepd=stepd.pid, cpu=3)
        assert node.round(0)[4711]["cpu_seconds"] == 3
    assert node.round(60)[None]["slot"] == "0"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_idle_node_is_no_fault(node):
    assert node.round(0) == {}


@pytest.mark.parametrize("layout", ["v1 with the node's name", "v2 with the node's name"])
def test_the_cgroups_of_another_node_are_not_read(node):
    node.start(7)
    node.node = "c2"
    with pytest.raises(Failure, match=r"are for c1, not c2: set job_usage\.node_name"):
        node.round(0)
