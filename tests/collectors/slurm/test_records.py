"""Single values, on their way from a written reply to a point."""

import json

import pytest

from exporter.collectors.slurm.scopes import Scopes
from exporter.collectors.slurm.waits import wait_points
from exporter.collectors.slurm.workload import Workload
from exporter.sources.slurm.cli import squeue
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.rest.parsers import rest_parsers
from tests.support.program import one, select
from tests.support.slurm.expected import has
from tests.support.slurm.replies import NOW, gather, gather_raw, job, node

MIB = 2**20


def with_partitions(context, nodes, partitions):
    replies = {"nodes": "".join(nodes), "partitions": partitions, "jobs": ""}
    lines = gather_raw(context, {query: text.encode() for query, text in replies.items()}, cli_parsers())
    return {line.tags["node"]: line.fields["partitions"] for line in select(lines, "slurm_node")}


def test_a_nodes_partitions_are_those_that_list_it(context):
    nodes = [node("n1", partitions="b"), node("n2")]
    assert with_partitions(context, nodes, "PartitionName=a Nodes=n1 State=UP TotalNodes=1\n") == {"n1": "a"}


@pytest.mark.parametrize("other", ["Nodes=ALL State=UP TotalNodes=2", "cut short"])
def test_a_partitions_list_that_cannot_be_read_hides_no_node(context, other):
    partitions = f"PartitionName=a Nodes=n1 State=UP TotalNodes=1\nPartitionName=b {other}\n"
    nodes = [node("n1", partitions="a,b"), node("n2", partitions="b")]
    assert with_partitions(context, nodes, partitions) == {"n1": "a,b", "n2": "b"}


def test_a_jobs_label_sets_no_field_of_its_node(context):
    label = "MCS_label=x BootTime=1 SlurmdStartTime=1 State=DOWN MemSpecLimit=900 Partitions="
    lines = gather(context, [node().replace("Partitions=", label)])
    has(one(lines, "slurm_capacity", partition="a"), memory_free=1000 * MIB)


def test_a_nodes_memory(context):
    lines = gather(context, [node().replace("FreeMem=N/A", "FreeMem=300 MemSpecLimit=100")])
    has(one(lines, "slurm_node"), memory_os_free=300 * MIB)
    has(one(lines, "slurm_capacity", partition="a"), memory_free=900 * MIB, memory_unusable=100 * MIB)


def test_a_future_node_is_left_out_and_a_completing_one_still_drains(context):
    lines = gather(context, [node("n1", "FUTURE"), node("n2", "IDLE+COMPLETING+DRAIN")])
    has(one(lines, "slurm_nodes", scope="cluster"), total=1, draining=1)


def test_a_job_holds_no_fewer_gpus_than_it_asked_for(context):
    nodes = [node(name, used=1, gres="gpu:4", gres_used=f"gpu:{used}") for name, used in (("n1", 1), ("n2", 4))]
    has(one(gather(context, nodes, [job(tres_alloc="gres/gpu=2")]), "slurm_account"), running_gpus=2)


def test_the_queue_of_slurmdbd(context):
    has(one(gather(context, diag="DBD Agent queue size: 1200\n"), "slurm_scheduler"), dbd_queue=1200)


def test_a_jobs_restarts_and_the_flag_that_stands_for_its_state():
    record = {"job_id": 7, "cpus": 1, "job_state": ["CANCELLED", "COMPLETING"], "restart_cnt": 2}
    found = rest_parsers().jobs([json.dumps({"jobs": [record]}).encode()], [])
    found += squeue.jobs([job(state="COMPLETING", RestartCnt=2).encode()], [])
    assert [(read.state, read.restarts) for read in found] == [("completing", 2)] * 2


@pytest.mark.parametrize(("start", "end", "active"), [(-9, -1, 0), (-9, 9, 1), (1, 9, 0)])
def test_a_reservation_is_active_between_its_start_and_its_end(context, start, end, active):
    reply = f"ReservationName=r StartTime={NOW + start} EndTime={NOW + end} NodeCnt=1\n"
    has(one(gather(context, reservations=reply), "slurm_reservation"), active=active)


def test_gpus_keep_a_user_out_of_other_before_cpus_do(context):
    jobs = [job("1", user="user1", cpus=64), job("2", user="user2", tres_alloc="gres/gpu=1")]
    lines = gather(context, jobs=jobs, settings={"max_names": 1})
    assert {line.tags["user"] for line in select(lines, "slurm_user")} == {"user2", "(other)"}


def test_a_long_interval_misses_no_start():
    jobs = squeue.jobs([job(EligibleTime=NOW - 900, StartTime=NOW - 500).encode()], [])
    scopes = Scopes([], {})
    (point,) = wait_points(NOW, Workload(jobs, scopes), scopes, interval=600)
    has(point.fields, started_jobs=1, started_max=400)
