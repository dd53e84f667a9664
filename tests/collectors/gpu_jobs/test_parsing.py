"""Slurm's replies and cgroups."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.sources.cgroups.jobs import job_of, jobs_in
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK, hosts, node_allocation, parse_job
from tests.collectors.gpu_jobs.scene import T0, gres, record

SLUID = "s0123456789ABC"


def test_each_group_of_nodes_keeps_its_own_gpus():
    job = parse_job(record(7, {"g[09-10]": "gpu:a100:2(IDX:0,3)", "c1": "", "g12": "gpu:1(IDX:2),nic(CNT:1)"}))
    assert (job.label, job.user, job.account, job.partition, job.start, job.gpus) == (
        "7",
        "user1",
        "physics",
        "gpu",
        T0,
        5,
    )
    assert {node: node_allocation(text).whole for node, text in job.gres.items()} == {
        "g09": {0, 3},
        "g10": {0, 3},
        "g12": {2},
    }


def test_the_first_record_of_an_array_or_a_heterogeneous_job():
    tasks = [record(id, {"g1": gres(id - 7)}, ids=f"ArrayJobId=7 ArrayTaskId={10 - id} ") for id in (7, 8)]
    job = parse_job("scontrol: show job 7\n" + "".join(tasks))
    assert (job.id, job.label, job.gres) == (7, "7_3", {"g1": gres(0)})
    assert parse_job(record(81, {"g1": gres(0)}, ids="HetJobId=80 HetJobOffset=1 ")).label == "80+1"


@pytest.mark.parametrize("state", ["PENDING", "COMPLETING", "COMPLETED"])
def test_a_job_that_does_not_run_holds_nothing(state):
    assert parse_job(record(7, {"g1": gres(0)}, state=state)) is None


FORGED = record(9, {"g1": gres(3)}, user="user2", account="biology").replace(TIME_MARK, "")
PIECES = st.lists(st.sampled_from([*FORGED.split(" "), FORGED, FORGED[FORGED.index(" UserId") :], "\n"]), max_size=12)


@given(PIECES.map(" ".join), PIECES.map(" ".join), st.sampled_from(["", "ArrayJobId=7 ArrayTaskId=1 "]))
def test_no_name_or_comment_shifts_the_blame(name, comment, ids):
    job = parse_job(record(7, {"g1": gres(0)}, name=name, comment=comment, ids=ids))
    assert (job.id, job.start, job.partition, job.gres) == (7, T0, "gpu", {"g1": gres(0)})
    imitated = any(key in name for key in ("UserId=", "Account=", "QOS="))
    assert (job.user, job.account) in {("user1", "physics"), *[("", "")] * imitated}


@pytest.mark.parametrize(
    "text", ["x MinCPUsNode=1", "a UserId=root(0)", "two\nlines", "Nodes=g1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:3)"]
)
def test_an_odd_name_does_not_hide_a_job(text):
    assert parse_job(record(7, {"g1": gres(0)}, name=text, comment=text)).gres == {"g1": gres(0)}


@given(st.text(), st.integers(0, 500))
def test_a_damaged_reply_raises_nothing_and_damage_to_free_text_costs_nothing(text, at):
    whole = record(7, {"g[1-2]": gres(0)}, comment="c" * 200)
    job = parse_job(whole[:at] + text + whole[at + 3 :])
    assert at < whole.index("Command=") or (job.user, job.gpus) == ("user1", 2)


def test_host_lists_keep_slurms_order():
    assert hosts("z1,a[3,01-02],r[1-2]n[9-10]") == ["z1", "a3", "a01", "a02", "r1n9", "r1n10", "r2n9", "r2n10"]
    with pytest.raises(ValueError, match="too many"):
        hosts("n[1-99999999999999999999999]")


@pytest.mark.parametrize(
    ("text", "job"),
    [
        ("9:name=systemd:/system.slice/slurmd.service\n6:freezer:/slurm/uid_1000/job_42/step_0\n", "42"),
        ("4:cpu,cpuacct:/slurm_g1/uid_1000/job_42/step_batch/task_0\n", "42"),
        ("0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n", "42"),
        ("0::/hpc.slice/g1_slurmstepd.scope/job_42/step_extern/user/task_special/job_7\n", "42"),
        (f"0::/system.slice/slurmstepd.scope/{SLUID}/step_0/user/task_0\n", SLUID),
        ("0::/system.slice/slurmstepd.scope/system\n", None),
        ("0::/user.slice/user-1000.slice/user@1000.service/app.slice/slurmstepd.scope/job_42\n", None),
        ("0::/system.slice/job_42.service\n", None),
    ],
)
def test_the_job_of_a_process(text, job):
    assert job_of(text) == job


def test_a_nodes_jobs_from_its_cgroup_folders(tmp_path):
    tree = {
        "freezer/slurm/uid_1000/job_1/step_batch": "11\n12\n",
        "freezer/slurm/uid_1000/job_2/step_batch": "",
        "system.slice/slurmstepd.scope/job_3/step_0/user/task_0": "31\n",
        "system.slice/slurmstepd.scope/system": "5\n",
        f"system.slice/g1_slurmstepd.scope/{SLUID}/step_extern/slurm": "41\n",
        "system.slice/g2_slurmstepd.scope/job_5/step_0/slurm": "51\n",
    }
    for folder, pids in tree.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "cgroup.procs").write_text(pids)
    assert jobs_in(tmp_path, "g1") == {"1": {11, 12}, "3": {31}, SLUID: {41}}
    assert jobs_in(tmp_path / "absent", "g1") == {}
