"""Stalled time, utilization and memory in `waste` and for one job, on a real InfluxDB."""

import json
import time
from contextlib import closing

import pytest

from exporter.agent.config import load
from exporter.core.deadline import Deadline
from exporter.demo import jobs
from exporter.demo.cluster import monday
from exporter.demo.store import DemoStore
from exporter.reports.waste.job import job_gpus
from exporter.reports.waste.ranking import rank
from exporter.sources.devices.records import NodeReading
from exporter.store.influxdb import InfluxStore
from exporter.store.store import Window
from tests.collectors.gpu_jobs.scene import HUNG, STOPPED, T0, WORKING, Scene, gres, record

GIB = 2**30
NODES = ("g1", "r7-n2.ib")
STEP = 2  # minutes between rounds


@pytest.fixture(autouse=True)
def _short_periods(monkeypatch):
    monkeypatch.setattr("exporter.collectors.gpu_jobs.tracker.PERIOD_SECONDS", 1200)


@pytest.fixture
def store(program, database):
    with closing(InfluxStore(load(program.configure(database.config)).influxdb, None)) as opened:
        yield opened


@pytest.fixture
def play(database, tmp_path):
    def play(node, script, *, view="node", nodes=NODES, ends=True):
        """One exporter's rounds over an hour, for a job with a GPU on each node. `script` has the card by minute."""
        scene = Scene(tmp_path / f"{view}-{node}", 1, node=node, view=view, stalled_after=600)
        scene.start(1, gres(0))
        scene.replies[1] = record(1, dict.fromkeys(nodes, gres(0)))
        for minute in range(0, 61, STEP):
            scene.set(0, **script.get(minute, {}))
            database.write(scene.lines(60 * minute))
        if ends:
            scene.end(1)
            database.write(scene.lines(3720))

    return play


def minutes(start, end):
    return Window(T0 + 60 * start, T0 + 60 * end)


def stalled(store, start=0, end=70):
    """The stalled minutes of each node's GPU. The ranking must have their sum."""
    gpus = job_gpus(store, "1", NODES, minutes(start, end), Deadline(60))
    found = [gpu.stalled_seconds / 60 for gpu in gpus.values()]
    ranking = rank(store, minutes(start, end), "user", 60, Deadline(60))
    (row,) = ranking.rows
    assert row[ranking.columns.index("stalled_gpu_hours")] == pytest.approx(sum(found) / 60, abs=1e-6)
    return found


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param({0: HUNG}, {0: WORKING}, [0, 0], id="one waits while the other works"),
        pytest.param({0: HUNG, 30: WORKING}, {0: WORKING, 30: HUNG}, [0, 0], id="they take turns"),
        pytest.param({0: HUNG, 36: WORKING}, {0: WORKING, 28: HUNG}, [0, 0], id="both wait briefly"),
        pytest.param({0: STOPPED}, {0: STOPPED}, [0, 0], id="idle"),
        pytest.param({0: HUNG}, {0: WORKING, 16: HUNG}, [44, 44], id="hung"),
        pytest.param({0: HUNG}, {0: HUNG, 14: WORKING, 40: HUNG}, [12 + 20] * 2, id="hung twice"),
        pytest.param({0: HUNG}, {0: WORKING, 16: STOPPED}, [44, 0], id="a rank has stopped"),
    ],
)
def test_a_job_on_two_nodes_is_stalled_only_while_both_wait(store, play, first, second, expected):
    play(NODES[0], first)
    play(NODES[1], second)
    assert stalled(store) == expected


def test_a_node_without_an_exporter_may_be_working(store, play):
    play(NODES[0], {0: HUNG})
    assert stalled(store) == [0]


@pytest.mark.parametrize("nodes", [NODES, NODES[:1]])
def test_the_window_cuts_the_stall_of_a_running_job(store, play, nodes):
    for node in nodes:
        play(node, {0: WORKING, 10: HUNG}, nodes=nodes, ends=False)
    for start, end, expected in ((0, 70, 50), (56, 70, 4), (30, 44, 14), (0, 8, 0)):
        assert stalled(store, start, end) == [expected] * len(nodes)


@pytest.mark.parametrize(("on_the_node", "expected"), [(HUNG, 60), (WORKING, 0)])
def test_the_nodes_own_view_counts_and_counts_once(store, play, database, tmp_path, on_the_node, expected):
    head = Scene(tmp_path / "head", 1, stalled_after=600)
    head.set(0, **HUNG)
    head.start(1, gres(0))
    head.replies[1] = record(1, dict.fromkeys(NODES, gres(0)))
    for seconds in range(0, 3601, 60 * STEP):
        readings = [(NodeReading(node, T0 + seconds, head.cards), None) for node in NODES]
        database.write(head.lines(seconds, source=lambda _, readings=readings: readings, alike=NODES[1:]))
    assert stalled(store) == [60, 60]
    play(NODES[1], {0: on_the_node})
    play(NODES[0], {0: HUNG})
    assert stalled(store) == [expected] * 2


def test_one_jobs_figures(store, play, database):
    memory = {"memory_used": 3 * GIB, "memory_total": 80 * GIB}
    play("g1", {0: WORKING | memory, 10: {"memory_used": 7 * GIB}, 32: STOPPED | memory}, nodes=["g1"])
    database.write([summary("2", T0 + 4000, idx=0), summary("1", T0 + 4000, node="g11")])
    ((place, gpu),) = job_gpus(store, "1", ["g1", "g2"], minutes(0, 70), Deadline(60)).items()
    assert (place, gpu.uuid, gpu.memory_peak, gpu.memory_total) == (("g1", 0), "GPU-0", 7 * GIB, 80 * GIB)
    assert (gpu.seen_seconds, gpu.idle_seconds, gpu.mean_utilization) == (3600, 28 * 60, WORKING["utilization"] / 2)
    working, resting = WORKING["power_draw"], STOPPED["power_draw"]
    assert gpu.energy == 60 * (30 * working + STEP * (working + resting) / 2 + 28 * resting)
    (late,) = job_gpus(store, "1", ["g1"], minutes(34, 70), Deadline(60)).values()
    assert late.mean_utilization == 0
    assert job_gpus(store, "3", ["g1"], minutes(0, 70), Deadline(60)) == {}


def test_a_job_on_more_nodes_than_one_query_names(store, database):
    nodes = [f"n{number}" for number in range(250)]
    database.write([summary("7_3", T0, node=node) for node in nodes])
    assert list(job_gpus(store, "7_3", nodes, minutes(-60, 0), Deadline(60))) == [(node, 0) for node in sorted(nodes)]


def summary(job, until, *, node="g1", idx=0, user="a", stalled=None, utilization=None, gib=None):
    """An hour. Without the last three, it is as 0.1.0 wrote it."""
    new = f",stalled_seconds={stalled},utilization_seconds={3600 * (utilization or 0)},memory_peak={(gib or 0) * GIB}i"
    return (
        f'gpu_job_summary,node={node},idx={idx},view=node job="{job}",user="{user}",job_start={until - 3600}i,'
        f"job_gpus=1i,since={until - 3600},seen_seconds=3600,idle_seconds=0{new * (gib is not None)} {until * 10**9}"
    )


@pytest.fixture
def waste(program, database):
    program.configure(database.config)
    until = int(time.time()) - 60
    database.write(
        [
            summary("1", until, idx=1),
            summary("2", until, idx=2, stalled=0, utilization=20, gib=60),
            summary("3", until, idx=3, stalled=1800, utilization=100, gib=30),
            summary("4", until, idx=4, user="b", stalled=0, utilization=50, gib=2),
        ]
    )
    return lambda *options: program.run("waste", *options).stdout


def test_the_new_columns_go_last_and_leave_out_what_0_1_0_stored(waste):
    header, old, _, hung, _ = (line.split(",")[-3:] for line in waste("--format", "csv").splitlines())
    assert header == ["stalled_gpu_hours", "mean_utilization_percent", "peak_memory_gib"]
    assert (old, hung) == ([""] * 3, ["0.5", "100.0", "30.0"])
    user = json.loads(waste("--format", "json", "--by", "user"))[0]
    assert [user[column] for column in header] == [0.5, 60, 60]


@pytest.mark.parametrize(("sort", "order"), [("stalled", "3124"), ("utilization", "2431"), ("memory", "4321")])
def test_each_order_starts_with_the_most_wasteful(waste, sort, order):
    assert [row["job"] for row in json.loads(waste("--format", "json", "--sort", sort))] == list(order)


def test_the_table_names_a_stalled_job_that_it_leaves_out(waste):
    assert "Not shown: job 3 with 0.5 stalled GPU-hours" in waste("--top", "1")
    table = waste("--top", "1", "--sort", "stalled")
    assert "by stalled GPU-hours" in table and "suspected hang" in table and "Not shown" not in table


def test_the_demo_has_a_hung_job():
    start = monday(time.time()) - 6 * 86400
    (job,) = (job for job in jobs.running(start) if job.hung)
    gpus = job_gpus(DemoStore(), str(job.id), [job.node], Window(start, start + 86400), Deadline(60))
    assert {place: gpu.stalled_seconds for place, gpu in gpus.items()} == {(job.node, at): 86400 for at in job.gpus}
