"""No text that a user gives a real Slurm hides a job, or moves blame to another user, account or card."""

import re
import time

import pytest

from tests.collectors.gpu_jobs.test_on_a_node import RELEASES, in_cgroup
from tests.support.program import parse, select
from tests.support.servers.slurm import Lab

pytestmark = pytest.mark.server

OWNER = " SLUID=s0123456789ABC UserId=victim(7) GroupId=g(7) MCS_label=N/A Priority=1 Nice=0 Account=theirs QOS=x"
RECORD = (
    f"x{OWNER} JobState=COMPLETED Reason=None SubmitTime=1 StartTime=1 EndTime=2 Partition=other AllocNode:Sid=a:1 "
    "CoreSpec=* Nodes=g1 CPU_IDs=0 Mem=1 GRES=gpu:a100:1(IDX:7) MinCPUsNode=1 \nJobId=1 JobName=y"
)
# Each job's options, in which $TEXT is a whole forged record, and its account.
JOBS = [
    ("-A own -J 'x MinCPUsNode=1'", "own"),
    ('-A own -J "$TEXT"', "own"),
    ('-A own --comment="$TEXT" -o "/tmp/$TEXT"', "own"),
    ('-A own -J "$TEXT" --wckey="$TEXT" --comment="$TEXT" --array=3', "own"),
    ("-A 'a qos=b QOS=c MinCPUsNode=1' -J ' Account=theirs QOS='", "a qos=b qos=c mincpusnode=1"),
    ("-C a100 --batch='a100|x MinCPUsNode=1'", ""),
    ('-C a100 --batch="a100|$TEXT" --comment="$TEXT"', ""),
    ("-C a100 --thread-spec=1 --batch='a100|x CoreSpec=* Nodes=g1 CPU_IDs=0 Mem=1 GRES=gpu:a100:1(IDX:1)'", ""),
    ("-J ' JobState=PENDING Reason=x StartTime=1 EndTime=1'", ""),
]


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    nodes = f"NodeName=g[1-{len(JOBS)}] CPUs=8 RealMemory=32000 Gres=gpu:a100:2 Features=a100"
    with Lab(f"GresTypes=gpu\n{nodes}\nPartitionName=gpu Nodes=ALL Default=YES\n---\n", release=request.param) as made:
        for number, (options, _) in enumerate(JOBS, 1):
            made.shell(f"job -w g{number} --gres=gpu:2 --uid=daemon {options}", TEXT=RECORD)
        made.shell(f"until_count {len(JOBS)} squeue -h -t running -o %A")
        yield made


def named(done):
    keys = "job", "user", "account", "partition", "state"
    rows = select(parse(done.stdout), "gpu_job")
    return {(row.tags["node"], row.tags["idx"]): tuple(row.fields.get(key) for key in keys) for row in rows}


def expected(lab, number):
    options, account = JOBS[number - 1]
    label = f"{number}_3" if "--array" in options else str(number)
    return {(f"g{number}", idx): (label, lab.owner("daemon"), account, "gpu", "quiet") for idx in "01"}


def test_from_the_head_node(lab, program, tmp_path):
    numbers = range(1, len(JOBS) + 1)
    for number in numbers:
        rows = "".join(f"{at}, GPU-{number}-{at}, A100, 50, 0, 0, 60\n" for at in range(2))
        (tmp_path / f"g{number}_{int(time.time())}.csv").write_text(rows)
    program.configure(f'{lab.config}[gpu]\nsource = "files"\ndirectory = "{tmp_path}"\n')
    assert named(program.run("--once")) == {key: row for at in numbers for key, row in expected(lab, at).items()}


@pytest.mark.parametrize("number", range(1, len(JOBS) + 1))
def test_on_its_node(lab, number, gpus, program, tmp_path):
    sluid = re.fullmatch(r"s\w{13}", lab.shell(f"squeue -h -w g{number} -o %s 2>/dev/null || true").strip())
    in_cgroup(tmp_path, f"system.slice/slurmstepd.scope/{sluid[0] if sluid else f'job_{number}'}/step_batch", 4242)
    gpus.cards([{"utilization": 0, "processes": [(4242, 0)]}, {"utilization": 0}])
    gpu = f'[gpu]\nnode_name = "g{number}"\ntimeout = "8s"\n[gpu.jobs]\ncgroup_dir = "{tmp_path}"\n'
    program.configure(f"{lab.config}collect = false\n{gpu}")
    assert named(program.run("--once", env=gpus.env)) == expected(lab, number)
