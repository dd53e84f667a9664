"""`status` on a head node whose GPU nodes run their own exporters."""

import json
import re
import time

import pytest

from tests.collectors.gpu_jobs.scene import HUNG, STOPPED, T0, Scene, gres
from tests.support.servers.launch import free_port


def status(program, **options):
    done = program.run("status", "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def on_node(program, database, gpus):
    def run(node, cards):
        gpus.cards(cards)
        program.configure(f'{database.config}[gpu]\nnode_name = "{node}"\n')
        assert program.run("--once", env=gpus.env).returncode == 0

    return run


def test_their_gpus_and_jobs_come_from_the_database(program, small, database, on_node, tmp_path):
    on_node("a1", [{"temperature": 50, "utilization": 100}, {"temperature": 70, "utilization": 50}])
    now = int(time.time()) - T0
    for view in ("node", "other"):
        scene = Scene(tmp_path / view, 4, node="a1", view=view, stalled_after=600, idle_after=600)
        for job, cards, values in ((7, (0, 1), STOPPED), (8, (2,), HUNG), (9, (3,), STOPPED)):
            scene.start(job, gres(*cards), asks=len(cards))
            scene.set(*cards, **values)
        for minutes_ago in range(20, -1, -1):
            if not minutes_ago:
                scene.end(9)
            database.write(scene.lines(now - 60 * minutes_ago))
    hour_ago = (T0 + now - 3600) * 10**9
    # a3 is down, and Slurm has no x1.
    database.write([f'gpu_node,node={node} state="ok",cards=4i {hour_ago}' for node in ("a2", "a3", "x1")])

    program.configure(database.config + small.config)
    found = status(program)
    keys = ("node", "state", "cards", "utilization", "temperature", "stored")
    assert [[row[key] for key in keys] for row in found["gpu_nodes"]] == [
        ["a2", "silent", None, None, None, True],
        ["a1", "ok", 2, 75, 70, True],
    ]
    assert [(job["job"], job["idle_gpus"], job["idle_for"]) for job in found["idle_jobs"]] == [("7", 2, 1200)]
    assert [(job["job"], job["stalled_gpus"], job["power_draw"]) for job in found["stalled_jobs"]] == [("8", 1, 80)]
    assert re.search(r"GPUs \(2 nodes from InfluxDB\).*a2 +silent .* for 60 min", program.run("status").stdout, re.S)


def test_a_node_that_is_read_live_is_not_looked_up(program, small, database, on_node, gpus):
    on_node("a1", [{"utilization": 10}])
    gpus.cards([{"utilization": 90}])
    program.configure(f'{database.config}{small.config}[gpu]\nnode_name = "a1"\n')
    (row,) = status(program, env=gpus.env)["gpu_nodes"]
    assert (row["utilization"], row["stored"]) == (90, False)


def test_a_database_that_is_down_is_a_warning(program, small):
    program.configure(f'[influxdb]\nurl = "http://127.0.0.1:{free_port()}"\ndatabase = "d"\n{small.config}')
    found = status(program)
    assert found["partitions"] and "refused" in found["warnings"]["stored GPUs"]
