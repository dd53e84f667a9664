"""Kinds of fault that other Slurm exporters have shipped."""

import json

import pytest

from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.rest.parsers import rest_parsers
from tests.support.program import one, select
from tests.support.slurm.expected import has
from tests.support.slurm.replies import NOW, gather, gather_raw, job, node, sdiag


def cluster(lines, measurement):
    return one(lines, measurement, scope="cluster")


def states(lines):
    return {line.tags["state"]: line.fields["value"] for line in select(lines, "nodes", partition="all")}


def test_a_typed_gres_with_sockets_is_read(context):
    lines = gather(context, [node(gres="gpu:l40s:4(S:0-1)", gres_used="gpu:l40s:1(IDX:0)")])
    has(cluster(lines, "slurm_capacity"), gpus_total=4, gpus_free=3)
    assert one(lines, "utilization", partition="a") == {"value": 0.25}


def test_utilization_is_absent_without_usable_resources(context):
    assert not select(gather(context, [node(state="DOWN", gres="gpu:4", gres_used="gpu:0")]), "utilization")


def test_a_dot_in_a_mig_type(context):
    lines = gather(context, [node(gres="gpu:h100_2g.20gb:3,gpu:h100:1")])
    has(cluster(lines, "slurm_capacity"), gpus_total=4)
    types = {line.tags["gpu_type"]: line.fields["mig"] for line in select(lines, "slurm_gpu_type", scope="cluster")}
    assert types == {"h100_2g.20gb": 1, "h100": 0}


@pytest.mark.parametrize(
    ("columns", "gpus"),
    [
        ({"tres_alloc": "cpu=1,gres/gpu:t4=2"}, 2),
        ({"tres_alloc": "gres/gpu=2,gres/gpu:t4=2", "tres_per_node": "gres/gpu:2"}, 2),
        ({"tres_alloc": "cpu=8,gres/gpu=3"}, 3),
        ({"tres_alloc": "cpu=8,gres/gpumem=16G,gres/gpuutil=90"}, 0),
        ({"tres_per_node": "gres:gpu:a100:2", "NumNodes": "3-5"}, 6),
        ({"tres_per_node": "gres/gpu"}, 1),
        ({"tres_per_node": "gres/gpu:a100,gres/nic:2"}, 1),
        ({"tres_per_job": "gres/gpu:3", "NumNodes": 2}, 3),
        ({"tres_per_task": "cpu=4,gres/gpu=2", "NumTasks": 4}, 8),
        ({"tres_per_socket": "gres:gpu:2", "tres_alloc": "gres/gpu=2", "Sockets": 2}, 2),
        ({"tres_per_socket": "gres:gpu:2", "Sockets": 2}, None),
    ],
)
def test_a_jobs_gpus_are_counted_once_however_it_asked(context, columns, gpus):
    has(cluster(gather(context, jobs=[job(**columns)]), "slurm_queue"), running_gpus=gpus)


PER_SOCKET = {"tres_per_socket": "gres/gpu:2", "Sockets": 2}


def test_a_pending_job_asks_for_the_gpus_of_all_its_sockets(context):
    lines = gather(context, jobs=[job(state="PENDING", NumNodes=3, **PER_SOCKET)])
    has(cluster(lines, "slurm_queue"), pending_gpus=12)


@pytest.mark.parametrize(
    ("jobs", "gpus"),
    [
        ([job(cpus=2, **PER_SOCKET)], 3),
        ([job(**PER_SOCKET), job("2", account="other", tres_per_node="gres/gpu:1")], 2),
        ([job(**PER_SOCKET), job("2", account="other", **PER_SOCKET)], None),
        ([job(**PER_SOCKET), job("2", account="other", NodeList="n[1-2]", tres_per_job="gres/gpu:2")], None),
        ([job(cpus=2)], 3),  # --exclusive
        ([job(cpus=1)], 0),  # the job that held them ended between the two queries
        ([job(cpus=2), job("2", "SUSPENDED", account="other")], 0),
    ],
)
def test_a_request_gives_way_to_what_the_node_has_in_use(context, jobs, gpus):
    lines = gather(context, [node(used=2, gres="gpu:4", gres_used="gpu:3(IDX:0-2)")], jobs)
    has(one(lines, "slurm_account", account="physics"), running_gpus=gpus)


def test_a_requeued_job_asks_for_its_request_and_not_for_its_last_allocation():
    record = {"job_id": 7, "cpus": 1, "tres_per_node": "gres/gpu:1", "gres_detail": ["gpu:4(IDX:0-3)"]}
    reply = json.dumps({"jobs": [record | {"job_state": state} for state in ("PENDING", "RUNNING")]})
    assert [read.gpus for read in rest_parsers().jobs([reply.encode()], [])] == [1, 4]


def test_a_node_that_does_not_say_which_gpus_are_in_use_has_none_free(context):
    lines = gather(context, [node(gres="gpu:4").replace(" GresUsed=", "")])
    has(cluster(lines, "slurm_capacity"), gpus_total=4, gpus_used=None, gpus_free=None)
    record = {"name": "n1", "state": "idle", "cpus": 8, "alloc_cpus": 0, "real_memory": 1, "gres": "gpu:4"}
    assert not rest_parsers().nodes([json.dumps({"nodes": [record]}).encode()], [])[0].gpus.use_known


def test_an_mps_share_without_device_files_occupies_an_unknown_gpu():
    gpus = node_gpus("gpu:x1:2,mps:200", "gpu:x1:0,shard:0,mps:50")
    assert (gpus.used, gpus.shared) == (1, None)


def test_gpus_that_are_in_no_tres_are_in_use(context):
    lines = gather(context, [node(used=6, gres="gpu:a40:4", gres_used="gpu:a40:3(IDX:0,2-3)")])
    has(cluster(lines, "slurm_capacity"), gpus_used=3, gpus_total=4)


def test_a_shard_occupies_its_gpu(context):
    lines = gather(context, [node(gres="gpu:a2:2,shard:a2:8", gres_used="gpu:a2:0(IDX:N/A),shard:a2:1(1/4,0/4)")])
    has(cluster(lines, "slurm_capacity"), gpus_used=1, gpus_total=2, shards_used=1, shards_total=8, shards_free=7)


def test_the_shards_of_a_gpu_held_whole_are_not_free(context):
    lines = gather(context, [node(gres="gpu:2,shard:8", gres_used="gpu:(null):1(IDX:0),shard:(null):2(-/4,2/4)")])
    has(cluster(lines, "slurm_capacity"), gpus_used=2, shards_used=2, shards_free=2, shards_unusable=4)


def test_the_parts_come_from_one_reply_and_sum(context):
    lines = gather(context, [node(cpus=8, used=6)], [job(cpus=4)])  # a job ended between the two queries
    has(cluster(lines, "slurm_capacity"), cpus_total=8, cpus_used=6, cpus_free=2, cpus_unusable=0)


def test_a_shared_node_counts_once(context):
    both = {"groups": {"both": ("a", "b")}}
    lines = gather(context, [node(cpus=32, used=8, partitions="a,b")], [job(cpus=8)], ("a", "b"), both)
    for name, held in {"all": 8, "both": 8, "a": 8, "b": 0}.items():
        assert one(lines, "ncpus_allocated", partition=name) == {"value": held}
        has(one(lines, "slurm_capacity", partition=name), cpus_used=8, cpus_free=24)


def test_a_job_pending_in_two_partitions_is_in_both_and_once_in_all(context):
    lines = gather(context, jobs=[job(state="PENDING", partition="a,b")], partitions=("a", "b"))
    pending = {line.tags["partition"]: line.fields["value"] for line in select(lines, "jobs", state="pending")}
    assert pending == {"a": 1, "b": 1, "all": 1}


def test_the_default_partition_has_no_marker(context):
    lines = gather(context, [node(partitions="main")], partitions=("main",))
    assert {line.tags["partition"] for line in lines if "partition" in line.tags} == {"main", "all"}


@pytest.mark.parametrize(("label", "tasks"), [("70_[0-49]", 50), ("70_[1-999:2%5]", 500), ("70_[4-9,12]", 7)])
def test_an_array_counts_its_tasks(context, label, tasks):
    lines = gather(context, jobs=[job(label, "PENDING", cpus=2)])
    has(cluster(lines, "slurm_queue"), pending_jobs=tasks, pending_cpus=2 * tasks)


def test_a_heterogeneous_job_is_one_job(context):
    lines = gather(context, jobs=[job("80+0", cpus=2), job("80+1", cpus=6, partition="b")], partitions=("a", "b"))
    has(cluster(lines, "slurm_queue"), running_jobs=1, running_cpus=8)
    has(one(lines, "slurm_queue", partition="b"), running_jobs=1, running_cpus=6)
    has(one(lines, "slurm_snapshot"), job_records=2)


def test_state_suffixes_are_read(context):
    lines = gather(context, [node("n1", "idle*"), node("n2", "mixed-", used=1)])
    has(one(lines, "slurm_node", node="n1"), state="not_responding", in_service=0)
    has(one(lines, "slurm_node", node="n2"), state="mixed", flags="PLANNED")


def test_a_drained_node_offers_nothing(context):
    lines = gather(context, [node(state="IDLE+DRAIN+RESERVED")])
    has(cluster(lines, "slurm_nodes"), drained=1, idle=0)
    has(cluster(lines, "slurm_capacity"), cpus_free=0, cpus_usable=0)


def test_an_invalid_node_is_in_a_bucket(context):
    lines = gather(context, [node(state="IDLE+DRAIN+INVALID_REG")])
    assert states(lines) == {"down": 1, "unavailable": 0, "asleep": 0, "allocated": 0, "mixed": 0, "idle": 0}
    has(cluster(lines, "slurm_nodes"), total=1, failed=1)


def test_an_ordinary_user_sees_the_hidden_partition(small, program):
    program.configure(small.config)
    done = program.run("--once", "--stdout", env={"SLURM_JWT": small.token("nobody")})
    assert "jobs,partition=staff,state=pending value=1i" in done.stdout
    assert "jobs,partition=all,state=pending value=100i" in done.stdout


def test_a_job_that_has_failed_is_counted(context):
    lines = gather(context, jobs=[job(state="FAILED", cpus=4)])  # the `awkward` cluster has a real ended job
    has(cluster(lines, "slurm_jobs"), failed=1, running=0)
    assert one(lines, "ncpus_allocated", partition="all") == {"value": 0}


def test_a_counter_reset_is_marked_and_never_negative(context):
    midnight = NOW // 86400 * 86400
    rounds = [(midnight - 999, 890, 5), (midnight - 999, 900, 6), (midnight, 7, 8), (midnight + 5000, 9, 10)]
    first, growing, after_midnight, restarted = (
        gather(context, time=NOW + 60 * at, diag=sdiag(*stats)) for at, stats in enumerate(rounds)
    )
    has(one(first, "slurm_scheduler"), jobs_submitted=890, jobs_submitted_increase=None, reset=None)
    has(one(growing, "slurm_scheduler"), jobs_submitted_increase=10, reset=0)
    has(one(after_midnight, "slurm_scheduler"), jobs_submitted_increase=7, reset=1)
    has(one(after_midnight, "slurm_rpc"), calls_increase=2, reset=0)
    has(one(restarted, "slurm_scheduler"), jobs_submitted_increase=9, reset=1)
    has(one(restarted, "slurm_rpc"), calls_increase=10, reset=1)


def test_a_message_that_there_are_none_is_not_a_record(context):
    lines = gather(
        context, reservations="No reservations in the system\n", licenses="No licenses configured in Slurm.\n"
    )
    assert not select(lines, "slurm_reservation") + select(lines, "slurm_license")
    has(one(lines, "slurm_snapshot"), unreadable=0)


def test_json_numbers_may_be_huge_or_text(context):
    meta = {"meta": {"slurm": {"version": {"major": "24"}}}}
    rpc = {"message_type": "REQUEST_PING", "count": "3", "total_time": 5_000_000_000}
    replies = {query: meta | {query: []} for query in ("nodes", "partitions", "jobs")}
    replies["diag"] = meta | {"statistics": {"rpcs_by_message_type": [rpc]}}
    lines = gather_raw(context, {query: json.dumps(reply).encode() for query, reply in replies.items()}, rest_parsers())
    has(one(lines, "slurm_rpc"), calls=3, seconds=5000.0)
