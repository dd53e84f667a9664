"""Real slurmctld, slurmd, sshd and InfluxDB; only the cards are stand-ins."""

import json
import time

import psutil
import pytest

from tests.support.program import eventually, one, parse, select
from tests.support.servers.slurmd import GpuLab
from tests.support.standins.nvml import MIB

BUSY = {"utilization": 90, "power_draw": 300}
IDLE = {"utilization": 0, "power_draw": 60}
JOBS = '[gpu.jobs]\nidle_after = "1s"\ncgroup_dir = "/nonexistent"\n'  # not the jobs of a host that is a node itself


@pytest.fixture(scope="module")
def lab():
    with GpuLab({"g1": 4, "g2": 4}) as made:
        made.wide = made.submit("-N2 --gres=gpu:2 -A physics --uid=daemon")
        made.pid(made.wide, "g2")
        made.busy = made.submit("-w g1 --gres=gpu:1 -A physics --uid=bin")
        made.untouched = made.submit("-w g2 --gres=gpu:1 -A biology --uid=sys -p short -J 'a UserId=root(0)'")
        made.pid(made.untouched, "g2")
        made.array = made.submit("-w g2 --gres=gpu:1 -A biology --uid=bin --array=7-9%1")
        made.shell("until_count 4 squeue -h -t running")
        made.pid(made.shell(f"squeue -h -j {made.array}_7 -o %A").strip(), "g2")
        yield made


@pytest.fixture
def nodes(lab, make_gpus):
    """gres.conf names device files, so Slurm follows the minor numbers. On g2 they run against NVML's order."""
    g1, g2 = make_gpus("g1"), make_gpus("g2")
    g1.cards([IDLE] * 4)
    g2.cards([IDLE | {"minor": 3 - index} for index in range(4)])
    g1.set(2, **BUSY, processes=[(lab.pid(lab.busy, "g1"), 512 * MIB)])
    g2.set(3, **BUSY, processes=[(lab.pid(lab.wide, "g2"), 512 * MIB)])
    return {"g1": g1, "g2": g2}


def assignments(lab, nodes):
    """By node and Slurm's index: job, user, account, partition, card and state."""
    wide = lab.wide, lab.owner("daemon"), "physics", "gpu"
    g1, g2 = nodes.values()
    return {
        ("g1", "0"): (*wide, g1.uuid(0), "idle"),
        ("g1", "1"): (*wide, g1.uuid(1), "idle"),
        ("g1", "2"): (lab.busy, lab.owner("bin"), "physics", "gpu", g1.uuid(2), "busy"),
        ("g2", "0"): (*wide, g2.uuid(3), "busy"),
        ("g2", "1"): (*wide, g2.uuid(2), "idle"),
        ("g2", "2"): (lab.untouched, lab.owner("sys"), "biology", "short", g2.uuid(1), "idle"),
        ("g2", "3"): (f"{lab.array}_7", lab.owner("bin"), "biology", "gpu", g2.uuid(0), "idle"),
    }


def named(rows):
    keys = ("job", "user", "account", "partition", "uuid", "state")
    return {(row["node"], row["idx"]): tuple(row.get(key) for key in keys) for row in rows}


def on_node(lab, name, gpu=""):
    return f'{lab.config}collect = false\n[gpu]\nnode_name = "{name}"\ntimeout = "16s"\n{gpu}{JOBS}'


def once(program, name, config, *options, env=None):
    path = program.folder / f"{name}.toml"
    path.write_text(f'state_dir = "{name}-state"\n{config}')
    done = program.run("--config", path, "--once", *options, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done


def waste(program, database, *options):
    program.configure(database.config)
    done = program.run("waste", "--format", "json", *options)
    assert done.returncode == 0 and all(line.startswith("The data starts") for line in done.stderr.splitlines())
    return json.loads(done.stdout)


def only(view, database, influxdb):
    copy = influxdb.new_database()
    database.query(f"SELECT * INTO {copy.name}..gpu_job FROM gpu_job WHERE view = '{view}' GROUP BY *")
    return copy


def test_head_and_nodes_name_each_job_and_waste_counts_it_once(lab, nodes, sshd, database, influxdb, program):
    configs = {name: (on_node(lab, name), gpus.env) for name, gpus in nodes.items()}
    configs["head"] = lab.config + sshd.config() + JOBS + 'slurm_index = "minor"\n', sshd.env
    for gpus in nodes.values():
        sshd.add(gpus)
    first, second = {}, {}
    for times in (first, second):
        for name, (config, env) in configs.items():
            began = time.time()
            once(program, name, database.config + config, env=env)
            times[name] = int(began), time.time()
        time.sleep(1)
        for gpus in nodes.values():  # 36 kJ are 0.01 kWh
            for index in range(4):
                gpus.set(index, energy=gpus[index]["energy"] + (36_000 if gpus[index]["processes"] else 3_600))

    for view in ("head", "node"):
        rows = database.query(f"SELECT * FROM gpu_job WHERE view = '{view}' GROUP BY * ORDER BY time DESC LIMIT 1")
        assert named(rows) == assignments(lab, nodes)
        totals = database.query(
            f"SELECT sum(a) AS allocated, sum(b) AS busy, sum(i) AS idle FROM (SELECT last(allocated) AS a, "
            f"last(busy) AS b, last(idle) AS i FROM gpu_jobs_account WHERE view = '{view}' GROUP BY *) GROUP BY account"
        )
        counts = {row["account"]: (row["allocated"], row["busy"], row["idle"]) for row in totals}
        assert counts == {"physics": (5, 2, 3), "biology": (2, 0, 2)}

    def within(value, ends, begins):
        return (
            min(end[0] for end in ends) - max(b[1] for b in begins) - 0.01
            <= value
            <= (max(end[1] for end in ends) - min(b[0] for b in begins) + 0.01)
        )

    starts = dict(map(str.split, lab.shell("SLURM_TIME_FORMAT=%s squeue -h -t running -o '%i %S'").splitlines()))
    script = {lab.wide: (4, 3), lab.busy: (1, 0), lab.untouched: (1, 1), f"{lab.array}_7": (1, 1)}
    for readers, base in (
        (["head"], only("head", database, influxdb)),
        (["g1", "g2"], only("node", database, influxdb)),
        (["g1", "g2", "head"], database),
    ):
        rows = waste(program, base)
        assert {row["job"] for row in rows} == set(script)
        assert (rows[0]["job"], rows[-1]["job"]) == (lab.wide, lab.busy)
        begins, ends = [first[name] for name in readers], [second[name] for name in readers]
        for row in rows:
            gpus, idle = script[row["job"]]
            assert row["gpus"] == gpus
            assert within(row["allocated_gpu_hours"] * 3600 / gpus, ends, [[int(starts[row["job"]])] * 2])
            assert within(row["seen_gpu_hours"] * 3600 / gpus, ends, begins)
            assert within(row["idle_gpu_hours"] * 3600 / idle, ends, begins) if idle else row["idle_gpu_hours"] == 0
            if readers == ["head"]:
                assert within(row["energy_kwh"] * 3.6e6 / (60 * idle + 300 * (gpus - idle)), ends, begins)
                assert row["estimated_kwh"] == row["energy_kwh"]
            elif "head" not in readers:
                assert row["energy_kwh"] == pytest.approx(0.001 * idle + 0.01 * (gpus - idle))
                assert row["estimated_kwh"] == 0


def test_files_name_each_job_once_the_order_is_given(lab, nodes, program, tmp_path):
    folder = tmp_path / "drop"
    folder.mkdir()
    epoch = int(time.time())
    for name, gpus in nodes.items():
        rows = [f"{at}, {gpus.uuid(at)}, A100, 50, {100 * (at == 2)}, 0, 60\n" for at in range(4)]
        (folder / f"{name}_{epoch}.csv").write_text("".join(rows))
    config = f'{lab.config}[gpu]\nsource = "files"\ndirectory = "{folder}"\n'

    lines = select(parse(once(program, "head", config).stdout), "gpu_job")
    assert [line.fields["state"] for line in lines] == ["ambiguous"] * 7
    assert not any({"uuid", "utilization", "idle_for"} & set(line.fields) for line in lines)

    lines = select(parse(once(program, "head", config + '[gpu.jobs]\nslurm_index = "nvml"\n').stdout), "gpu_job")
    found = named(line.tags | line.fields for line in lines)
    assert found["g1", "2"] == assignments(lab, nodes)["g1", "2"]
    assert found["g2", "3"] == (f"{lab.array}_7", lab.owner("bin"), "biology", "gpu", nodes["g2"].uuid(3), "quiet")
    assert {line.time for line in lines} == {epoch * 10**9}


def test_a_process_outside_all_jobs_on_a_free_card_is_reported(lab, nodes, program):
    nodes["g1"].set(3, **BUSY, processes=[(1, 64 * MIB)])
    lines = parse(once(program, "g1", on_node(lab, "g1"), env=nodes["g1"].env).stdout)
    stray = one(lines, "gpu_stray", node="g1", uuid=nodes["g1"].uuid(3))
    assert (stray["processes"], stray["pid"], stray["job"]) == (1, 1, "")
    assert one(lines, "gpu_jobs_all", reporter="g1")["stray"] == 1


def test_a_node_that_collects_slurm_too_takes_its_jobs_from_there(lab, nodes, program):
    config = f'{lab.config}[gpu]\nnode_name = "g1"\n'
    lines = select(parse(once(program, "g1", config, env=nodes["g1"].env).stdout), "gpu_job")
    found = named(line.tags | line.fields for line in lines)
    assert len(found) == 3 and found["g1", "2"] == assignments(lab, nodes)["g1", "2"]


def test_cron_goes_on_counting_where_the_daemon_stopped(lab, nodes, database, program):

    def idle_for():
        rows = database.query("SELECT idle_for FROM gpu_job WHERE idx = '0'")
        return [(row["time"] / 1e9, row["idle_for"]) for row in rows]

    program.configure(f'interval = "1s"\n{database.config}{on_node(lab, "g1")}')
    daemon = program.start(env=nodes["g1"].env)
    eventually(lambda: any(seconds for _, seconds in idle_for()), "an idle GPU")
    assert daemon.stop() == 0
    stopped = time.time()
    time.sleep(1)
    program.configure(f'interval = "60s"\n{database.config}{on_node(lab, "g1")}')
    assert program.run("--once", env=nodes["g1"].env).returncode == 0
    before, after = [row for row in idle_for() if row[0] <= stopped][-1], idle_for()[-1]
    assert after[0] > stopped
    assert after[1] == pytest.approx(before[1] + after[0] - before[0])


def test_a_node_does_not_blame_a_job_that_slurm_has_suspended(lab, nodes, database, program):
    def state():
        time.sleep(1)  # rounds are stamped in whole seconds
        once(program, "g1", database.config + on_node(lab, "g1"), env=nodes["g1"].env)
        return database.query("SELECT state, job FROM gpu_job WHERE idx = '2' ORDER BY time DESC LIMIT 1")[0]

    task = psutil.Process(lab.pid(lab.busy, "g1"))
    assert state()["state"] == "busy"
    nodes["g1"].set(2, **IDLE)
    try:
        lab.shell(f"scontrol suspend {lab.busy}")
        eventually(lambda: task.status() == psutil.STATUS_STOPPED, "the task to stop")
        assert state().items() >= {"state": "unknown", "job": lab.busy}.items()
    finally:
        lab.shell(f"scontrol resume {lab.busy}")
        eventually(lambda: task.status() != psutil.STATUS_STOPPED, "the task to go on")
    assert state()["state"] == "quiet"
