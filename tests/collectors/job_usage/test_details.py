"""What the collector asks a real controller, by sdiag's count. The node's cgroups are ordinary folders."""

import re
from collections import Counter

import pytest

from tests.support.program import parse, select
from tests.support.servers.slurm import RELEASES, Lab
from tests.support.standins.cgroups import Cgroups

CLUSTER = """\
NodeName=c[1-2] CPUs=32 RealMemory=64000
PartitionName=batch Nodes=c[1-2] Default=YES
---
start -w c1 -c 3
start -w c1 -c 2 --array=5
start -N 2 -n 10
start -w c1 -c 4 --comment=' NumNodes=1 NumCPUs=999 '
"""


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    with Lab(CLUSTER, release=request.param) as made:
        yield made


@pytest.fixture
def tree(tmp_path):
    return Cgroups(tmp_path / "cgroup")


@pytest.fixture
def once(lab, tree, program, database):
    """Runs a round. Gives the controller's count of each query that it made."""
    program.configure(f'interval = "1s"\n{database.config}{lab.config}collect = false\n{tree.config}')

    def counts():
        found = re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", lab.shell("sdiag"))
        return Counter({name: int(count) for name, count in found if name != "REQUEST_STATS_INFO"})

    def run():
        before, done = counts(), program.run("--once")
        assert (done.returncode, done.stderr) == (0, "")
        return dict(counts() - before)

    return run


def single(count):
    return {"REQUEST_JOB_INFO_SINGLE": count}


def test_each_job_is_queried_once_for_its_label_and_cpus(once, tree, database):
    for job, cpuset in {1: "", 2: "0-63", 3: "0-5", 4: "", 99: ""}.items():
        tree.start(job, cpuset=cpuset)
    assert [once(), once()] == [single(5), {}]
    rows = database.query("SELECT job_id, job, cpus FROM job_usage")
    assert {row["job_id"]: (row["job"], row["cpus"]) for row in rows} == {
        1: ("1", 3),
        2: ("2_5", 2),
        3: ("3", 6),  # Slurm gives only the sum over its nodes
        4: ("4", None),
        99: (None, None),
    }


@pytest.mark.parametrize(("step", "asked"), [("batch", single(1)), ("0", {})])
def test_a_new_cgroup_is_queried_only_if_it_is_a_new_run(once, tree, step, asked):
    tree.start(3, steps=[step])
    once()
    tree.end(3)
    tree.start(3, steps=[step])
    assert once() == asked


@pytest.mark.releases
def test_sluids_are_resolved_without_loading_every_job(program, tree):
    with Lab(CLUSTER, release="26.05") as lab:
        for sluid in re.findall(r"SLUID=(\w+)", lab.shell("scontrol -d show job")):
            tree.start(sluid)
        program.configure(f'interval = "1s"\n{lab.config}collect = false\n{tree.config}')
        lab.shell("sdiag --reset")
        lines = select(parse(program.run("--once").stdout), "job_usage")
        assert {line.fields["job_id"]: line.fields["job"] for line in lines} == {1: "1", 2: "2_5", 3: "3", 4: "4"}
        assert re.findall(r"REQUEST_JOB_INFO\w*", lab.shell("sdiag")) == ["REQUEST_JOB_INFO_SINGLE"]
