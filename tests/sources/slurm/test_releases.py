"""Three releases, live. With RECORD=1 this writes testdata/captures anew."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.program import one
from tests.support.servers.launch import free_port
from tests.support.servers.slurm import GROUPS, Lab
from tests.support.slurm.expected import CHECKS, UNKNOWN_TO_V38, check_small, check_text, collect, has, steady

pytestmark = [pytest.mark.releases, pytest.mark.timeout(900)]
CAPTURES = Path(__file__).with_name("testdata") / "captures"
RELEASES = ("22.05", "24.11", "26.05")


@pytest.mark.parametrize("cluster", CHECKS)
@pytest.mark.parametrize("release", RELEASES)
def test_both_sources_give_the_right_answers_and_agree(program, release, cluster):
    check, groups = CHECKS[cluster]
    unknown = UNKNOWN_TO_V38 if release == "22.05" else ()
    found = []
    with Lab(cluster, release=release) as lab:
        assert release in lab.shell("sinfo --version")
        for source, config in (("cli", lab.config), ("rest", lab.rest_config())):
            lines = collect(program, config + "per_user = true\n" + groups)
            check(lines, release)
            found.append(steady(lines, unknown))
            if os.environ.get("RECORD"):
                shutil.rmtree(folder := CAPTURES / f"{cluster}-{release}-{source}", ignore_errors=True)
                assert program.run("capture", folder).returncode == 0
        assert steady(collect(program, lab.rest_config(unix=True) + "per_user = true\n" + groups), unknown) == found[0]
        down = len(set(lab.shell("sinfo -a -R -h -N -o %N").split()))
        assert one(lines, "nodes", partition="all", state="down") == {"value": down}
    assert found[0] == found[1]


@pytest.mark.parametrize("release", RELEASES)
def test_free_text_changes_no_count(program, release):
    check_text(program, release)


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_jobs_mcs_label_changes_no_node(program, release):
    cluster = """MCSPlugin=mcs/label
MCSParameters=ondemand,select
NodeName=n[1-2] CPUs=4 RealMemory=8000
PartitionName=main Nodes=n[1-2] Default=YES
---
start -w n1 -n 1 --mcs-label=$'x State=DOWN Reason=y\\nz'
start -w n2 -n 1 --mcs-label='x Partitions=y  BootTime=1 SlurmdStartTime=1 State=DOWN MemSpecLimit=8000 Comment='
"""
    with Lab(cluster, release=release) as lab:
        lines = collect(program, lab.config)
    has(one(lines, "slurm_nodes", partition="main"), total=2, mixed=2)
    has(one(lines, "slurm_capacity", partition="main"), cpus_used=2, memory_unusable=0)


@pytest.mark.parametrize("release", RELEASES)
def test_slurmrestd_without_its_database_gives_the_right_answers(program, release):
    with Lab("small", release=release) as lab:
        lab.rest_conf = (
            "AccountingStorageType=accounting_storage/slurmdbd\n"
            f"AccountingStorageHost=127.0.0.1\nAccountingStoragePort={free_port()}\n"
        )
        check_small(collect(program, lab.rest_config() + GROUPS))
