"""The installed command on a node, against a real controller. The node's cgroups are ordinary folders."""

import re
import time

import pytest

from tests.support.program import one, parse, select
from tests.support.servers.slurm import Lab

CLUSTER = """\
GresTypes=gpu
NodeName=g[1-3] CPUs=8 RealMemory=32000 Gres=gpu:a100:2
PartitionName=gpu Nodes=g[1-3] Default=YES
---
job -w g1 --gres=gpu:2 -A physics --uid=daemon
job -w g2 --gres=gpu:2 -A biology --uid=bin --array=4-6%1
job -w g3 --exclusive -A biology --uid=bin
until_count 3 squeue -h -t running
"""
RELEASES = [None, *(pytest.param(release, marks=pytest.mark.releases) for release in ("24.11", "26.05"))]


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    with Lab(CLUSTER, release=request.param) as made:
        yield made


def rpcs(lab):
    found = re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", lab.shell("sdiag"))
    return {name: int(count) for name, count in found if re.search("JOB|FED|NODE_INFO|PARTITION|BUILD", name)}


def cost(lab, program, env=None):
    before = rpcs(lab)
    done = program.run("--once", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return {name: count - before.get(name, 0) for name, count in rpcs(lab).items() if count != before.get(name, 0)}


def in_cgroup(root, folder, pid):
    (root / folder).mkdir(parents=True, exist_ok=True)
    (root / folder / "cgroup.procs").write_text(f"{pid}\n")


def node_config(lab, root, slurm=""):
    gpu = f'[gpu]\nnode_name = "g1"\n[gpu.jobs]\ncgroup_dir = "{root}"\n'
    return f'interval = "1s"\n{lab.config}collect = false\n{slurm}{gpu}'


@pytest.mark.parametrize("layout", ["freezer/slurm/uid_1/job_1", "system.slice/slurmstepd.scope/{name}"])
def test_a_node_asks_about_its_own_job_once(lab, layout, gpus, database, program, tmp_path):
    sluid = re.search(r"SLUID=(\w+)", lab.shell("scontrol -d show job 1"))
    step = layout.format(name=sluid[1] if sluid else "job_1") + "/step_batch"
    in_cgroup(tmp_path / "cgroup", step, 4242)
    gpus.cards([{"processes": [(4242, 0)]}, {"utilization": 0}])
    program.configure(node_config(lab, tmp_path / "cgroup") + database.config)
    first = cost(lab, program, gpus.env)
    assert first["REQUEST_JOB_INFO_SINGLE"] == 1 and "REQUEST_JOB_INFO" not in first
    assert cost(lab, program, gpus.env) == {}
    rows = database.query("SELECT * FROM gpu_job GROUP BY * LIMIT 1")
    assert [(row["job"], row["user"], row["uuid"], row["state"]) for row in rows] == [
        ("1", lab.owner("daemon"), gpus.uuid(0), "busy"),
        ("1", lab.owner("daemon"), gpus.uuid(1), "quiet"),
    ]
    in_cgroup(tmp_path / "cgroup", step, 5353)  # as after a requeue
    assert cost(lab, program, gpus.env)["REQUEST_JOB_INFO_SINGLE"] == 1


def test_the_last_job_leaves_a_node_whose_spool_cannot_be_read(lab, gpus, database, program, tmp_path):
    root, step = tmp_path / "cgroup", "freezer/slurm/uid_1/job_1/step_0"
    in_cgroup(root, step, 4242)
    gpus.cards(2)
    program.configure(node_config(lab, root) + database.config)
    cost(lab, program, gpus.env)
    in_cgroup(root, step, "")
    time.sleep(1)  # rounds are stamped in whole seconds
    cost(lab, program, gpus.env)
    assert [row["last"] for row in database.query("SELECT last(state) FROM gpu_job GROUP BY idx")] == ["free"] * 2
    gpus.set(1, processes=[(4242, 0)])
    cost(lab, program, gpus.env)
    (totals,) = database.query("SELECT allocated, stray FROM gpu_jobs_all ORDER BY time DESC LIMIT 1")
    assert (totals["allocated"], totals["stray"]) == (0, 1)


def test_on_the_head_a_round_without_a_change_asks_nothing_more(lab, database, program, tmp_path):
    for node in ("g1", "g2", "g3"):
        rows = "".join(f"{at}, GPU-{node}-{at}, A100, 50, 0, 0, 60\n" for at in range(2))
        (tmp_path / f"{node}_{int(time.time())}.csv").write_text(rows)
    config = f'{database.config}{lab.config}[gpu]\nsource = "files"\ndirectory = "{tmp_path}"\n'
    program.configure(config + "[gpu.jobs]\ncollect = false\n")
    cost(lab, program)
    without = cost(lab, program)
    program.configure(config)
    first = cost(lab, program)
    assert first["REQUEST_JOB_INFO_SINGLE"] == 3
    assert first.get("REQUEST_FED_INFO") == without.get("REQUEST_FED_INFO")
    assert first["REQUEST_NODE_INFO"] <= without["REQUEST_NODE_INFO"] + 1
    assert cost(lab, program) == without
    assert {row["node"]: row["last"] for row in database.query("SELECT last(job) FROM gpu_job GROUP BY node")} == {
        "g1": "1",
        "g2": "2_4",
        "g3": lab.shell("squeue -h -w g3 -o %i").strip(),
    }


@pytest.mark.server
def test_a_node_withholds_user_names_under_private_data(gpus, program, tmp_path):
    in_cgroup(tmp_path, "freezer/slurm/uid_1/job_1/step_0", 4242)
    gpus.cards(2)
    with Lab(CLUSTER, conf="PrivateData=usage") as lab:
        for slurm, user in (("", None), ("per_user = true\n", lab.owner("daemon"))):
            program.configure(node_config(lab, tmp_path, slurm))
            lines = parse(program.run("--once", env=gpus.env).stdout)
            assert one(lines, "gpu_job", idx="0").get("user") == user
            assert len(select(lines, "gpu_jobs_user")) == bool(user)


@pytest.mark.parametrize("clients", ["none", "unconfigured", "no slurmd"])
def test_a_host_with_gpus_and_no_slurm_is_silent(clients, lab, gpus, program, tmp_path):
    (tmp_path / "scontrol").write_text(
        "#!/bin/sh\necho 'fatal: Could not establish a configuration source' >&2; exit 1\n"
    )
    (tmp_path / "scontrol").chmod(0o755)
    path = {"none": "/nonexistent", "unconfigured": tmp_path, "no slurmd": lab.bin_dir}[clients]
    gpus.set(0, processes=[(4242, 0)])
    config = f'[gpu]\n[gpu.jobs]\ncgroup_dir = "{tmp_path}"\n'
    program.configure(config)
    done = program.run("--once", env=gpus.env | {"PATH": path})
    assert (done.returncode, done.stderr) == (0, "")
    assert "gpu_temperature" in done.stdout and "gpu_job" not in done.stdout and "gpu_stray" not in done.stdout

    program.configure(config + "collect = true\n")
    done = program.run("--once", env=gpus.env | {"PATH": path})
    assert done.returncode == 1 and "scontrol" in done.stderr


@pytest.mark.parametrize("cgroups", [False, True])
def test_hung_clients_cost_no_gpu_point(cgroups, gpus, program, tmp_path):
    (tmp_path / "scontrol").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "scontrol").chmod(0o755)
    if cgroups:
        in_cgroup(tmp_path, "freezer/slurm/uid_1/job_1/step_0", 4242)
    slurm = f'[slurm]\ncollect = false\ntimeout = "2s"\nbin_dir = "{tmp_path}"\n'
    program.configure(f'{slurm}[gpu]\n[gpu.jobs]\ncgroup_dir = "{tmp_path}"\n')
    done = program.run("--once", env=gpus.env)
    assert done.returncode == 1
    assert f"scontrol {'show job' if cgroups else 'listpids'} did not answer within 1 s" in done.stderr
    lines = parse(done.stdout)
    assert select(lines, "gpu_temperature") and one(lines, "exporter_collector", collector="jobs")["ok"] == 0


def test_requiring_jobs_where_none_can_be_known_is_a_config_error(program, tmp_path):
    program.configure(f'[gpu]\nsource = "files"\ndirectory = "{tmp_path}"\n[gpu.jobs]\ncollect = true\n')
    done = program.run("--once")
    assert done.returncode == 2 and "[slurm]" in done.stderr


@pytest.mark.parametrize(
    ("step", "file", "frozen"),
    [
        ("freezer/slurm/uid_1/job_1/step_0", "freezer.state", "FROZEN"),
        ("system.slice/slurmstepd.scope/job_1/step_0/user", "cgroup.freeze", "1"),
    ],
)
def test_a_frozen_job_is_unknown_only_if_slurm_has_suspended_it(step, file, frozen, lab, gpus, program, tmp_path):
    def states():
        return {line.fields["state"] for line in select(parse(program.run("--once", env=gpus.env).stdout), "gpu_job")}

    in_cgroup(tmp_path, step, 4242)
    (tmp_path / step / file).write_text(f"{frozen}\n")
    gpus.cards([{"utilization": 0}] * 2)
    program.configure(node_config(lab, tmp_path))
    assert states() == {"quiet"}
    lab.shell("scontrol suspend 1")
    try:
        assert states() == {"unknown"}
    finally:
        lab.shell("scontrol resume 1")
