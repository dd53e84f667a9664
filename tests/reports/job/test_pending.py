"""Why a job waits, from a real controller that enforces limits."""

import pytest

from tests.support.job_command import rows, text, words
from tests.support.program import eventually
from tests.support.servers.slurm import RELEASES, Lab

CLUSTER = """\
GresTypes=gpu
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=limits,qos
PriorityWeightQOS=1000
PriorityWeightPartition=500
SchedulerParameters=sched_interval=1,bf_interval=1
NodeName=c[1-4] CPUs=16 RealMemory=65536 Gres=gpu:4
NodeName=one CPUs=1 RealMemory=4000
PartitionName=batch Nodes=c[1-4] Default=YES
PartitionName=capped Nodes=c[1-4]
PartitionName=tiny Nodes=one MaxTime=1:00:00 PriorityJobFactor=1
---
sacctmgr -i add qos high Priority=10
sacctmgr -i add qos capped MaxTRESPerUser=mem=8G
sacctmgr -i add qos few MaxTRESPerUser=cpu=6 MaxWall=2:00:00
sacctmgr -i add qos big MinTRESPerJob=gres/gpu=2
sacctmgr -i add account science GrpTRES=gres/gpu=6 QOS=normal,high,few,big DefaultQOS=normal
sacctmgr -i add account physics Parent=science
sacctmgr -i add account biology Parent=science MaxJobs=1
sacctmgr -i add account teaching GrpTRESRunMins=cpu=600
sacctmgr -i add user $(id -un) Account=physics,biology,teaching
scontrol update partition=capped qos=capped
"""


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    with Lab(CLUSTER, accounting=True, release=request.param) as made:
        yield made


@pytest.fixture
def waits(lab, program):
    """Runs a script that prints a job's id last, and gives the id once Slurm has that reason for it."""
    program.configure(lab.config)

    def submit(script, reason):
        job = lab.shell(script, SBATCH_ACCOUNT="physics").split()[-1]
        eventually(lambda: lab.shell(f"squeue -h -j {job} -t pending -o %r").strip() == reason, reason)
        return job

    yield submit
    lab.shell("scancel --me; until_count 0 squeue -h")


@pytest.mark.parametrize(
    ("script", "reason", "expected"),
    [
        (
            "start -q few -c 4 -t 5; job -q few -c 3 -t 5",
            "QOSMaxCpuPerUserLimit",
            "QOS few allows {user} 6 CPUs at once. In use: 4 CPUs. It needs 3 CPUs, which is 1 CPU over the limit.",
        ),
        (
            "start -A biology --gres=gpu:4; job --gres=gpu:4",
            "AssocGrpGRES",
            "Account science allows its jobs 6 GPUs at once. In use: 4 GPUs. It needs 4 GPUs, which is 2 GPUs over",
        ),
        ("start -A biology; job -A biology", "AssocMaxJobsLimit", "Account biology allows {user} 1 job at once."),
        (
            "start -p capped --mem=6G; job -p capped --mem=3G",
            "QOSMaxMemoryPerUser",
            "QOS capped allows {user} 8 GB at once. In use: 6 GB. It needs 3 GB, which is 1 GB over the limit.",
        ),
        (
            "job -A teaching -c 4 -t 3:00:00",
            "AssocGrpCPURunMinutesLimit",
            "10 CPU-hours at once, and it alone asks for 12 CPU-hours. It will not start",
        ),
        ("job -q few -t 3:00:00", "QOSMaxWallDurationPerJobLimit", "allows 2 h for a job, and it asks for 3 h."),
        ("job -q big --gres=gpu:1", "QOSMinGRES", "demands at least 2 GPUs of a job, and it asks for 1 GPU."),
        ("job -p tiny -t 2:00:00", "PartitionTimeLimit", "Its --time is longer than its partition allows."),
        ("job --hold", "JobHeldUser", "run `scontrol release {job}`"),
        ("job -d afterok:$(job --hold)", "Dependency", "It waits for another job: afterok:"),
        ("job --begin=2036-01-01T12:00", "BeginTime", "Slurm expects it to start by 2036-01-01"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_the_reason_in_plain_words(lab, program, waits, script, reason, expected):
    job = waits(script, reason)
    page = words(text(program, job))
    assert expected.format(user=lab.user, job=job) in page and f'Slurm calls this "{reason}"' in page


def test_its_place_its_priority_and_its_expected_start(lab, program, waits):
    others = "start -p tiny -t 30; job -p tiny -t 10 -q high; job -p tiny -t 10 --nice=900; job -p tiny -t 10 --hold"
    job = waits(f"{others}; job -p tiny -t 10 -q high --nice=100", "Priority")
    start = eventually(lambda: lab.shell(f"squeue -h -j {job} -o %S", TZ="UTC").strip().replace("N/A", ""))
    (row,) = rows(program, job)
    assert (row["state"], row["cpu_efficiency_percent"], row["advice"]) == ("pending", None, [])
    assert row["pending"]["places"] == [{"partition": "tiny", "place": 2, "waiting": 3}]
    assert row["pending"]["priority_parts"] == {"partition": 500, "QOS": 1000, "nice": -100}
    assert row["pending"]["expected_start"][:13] == start[:13]
    page = text(program, job)
    assert "it is number 2 of 3 that wait for nodes in tiny" in page and "Its priority is 1,400" in page


def test_an_array_that_partly_runs(program, waits):
    job = waits("id=$(job --array=1-5%2); until_count 2 squeue -h -t running; echo $id", "JobArrayTaskLimit")
    page = words(text(program, job))
    assert "3 pending, 2 running" in page and "As many tasks of its array run as the % in --array allows" in page


def test_the_components_of_a_heterogeneous_job(lab, program, waits):
    job = lab.shell("sbatch --parsable -o /dev/null --wrap=true -A physics --hold -c 1 : -A physics -c 4").strip()
    assert [(row["job"], row["cpus"]) for row in rows(program, job)] == [(f"{job}+0", 1), (f"{job}+1", 4)]
    assert [row["job"] for row in rows(program, f"{job}+1")] == [f"{job}+1"]


@pytest.mark.server
def test_a_cluster_with_private_jobs_and_no_slurmdbd(program):
    cluster = "NodeName=one CPUs=1 RealMemory=4000\nPartitionName=tiny Nodes=one Default=YES\n---\nstart; job\n"
    with Lab(cluster, conf="PrivateData=jobs\n") as lab:
        program.configure(lab.config)
        done = program.run("job", "2", env={"SLURM_JWT": lab.token("games")})
        assert (done.returncode, done.stdout) == (1, "") and "PrivateData" in done.stderr
        page = text(program, "2", env={"SLURM_JWT": lab.token()})
        assert "PrivateData hides the other jobs" in page and "By priority" not in page
        assert "this cluster has no slurmdbd" in text(program, "1")
