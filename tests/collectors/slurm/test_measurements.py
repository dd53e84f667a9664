import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.context import Context
from exporter.core.errors import Failure
from exporter.sources.slurm.cli.parsers import cli_parsers
from tests.support.program import one, select
from tests.support.slurm.expected import has
from tests.support.slurm.replies import NOW, gather, gather_raw, job, node


@pytest.mark.parametrize(
    ("state", "used", "reason", "classic", "ours", "failed"),
    [
        ("DOWN+NOT_RESPONDING", 0, "Not responding", "down", "down", 1),
        ("DOWN+DRAIN+NOT_RESPONDING", 0, "new board", "down", "down", 0),
        ("DOWN+REBOOT_ISSUED", 0, "Reboot ASAP", "down", "down", 0),
        ("DOWN+CLOUD+POWERED_DOWN", 0, "ResumeTimeout reached", "down", "down", 1),
        ("MIXED+FAIL", 2, "fan", "down", "failing", 1),
        ("MIXED+DRAIN", 2, "firmware", "down", "draining", 0),
        ("IDLE+DRAIN", 0, "NHC: check_fs_mount", "down", "drained", 1),
        ("IDLE+NOT_RESPONDING", 0, None, "unavailable", "not_responding", 1),
        ("ALLOCATED+NOT_RESPONDING+POWERING_UP", 8, None, "asleep", "asleep", 0),
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", 0, None, "asleep", "asleep", 0),
        ("UNKNOWN+POWERED_DOWN", 0, None, "asleep", "asleep", 0),
        ("IDLE+INVALID_REG+POWERING_DOWN", 0, None, "unavailable", "unknown", 1),
        ("DOWN", 0, "firmware : reboot issued : reboot complete", "down", "down", 0),
        ("DOWN+DRAIN", 0, "Reboot ASAP : reboot issued : reboot timed out", "down", "down", 1),
        ("IDLE+DRAIN", 0, "Kill task failed (JobId=7 StepId=batch)", "down", "drained", 1),
        ("DOWN+DRAIN", 0, "Epilog error : Not responding", "down", "down", 1),
        ("IDLE+DRAIN", 0, "Low CPUs, Low RealMemory (reported:1 < 100.00% of configured:2)", "down", "drained", 1),
        ("IDLE+DRAIN", 0, "Prolog error handling gets an update", "down", "drained", 0),
        ("IDLE+DRAIN", 0, "to see why the reboot timed out", "down", "drained", 0),
        ("IDLE+DRAIN", 0, "NHC upgrade", "down", "drained", 0),
        ("IDLE+MAINTENANCE+RESERVED", 0, None, "unavailable", "maintenance", 0),
        ("IDLE+REBOOT_ISSUED", 0, None, "unavailable", "rebooting", 0),
        ("UNKNOWN", 0, None, "unavailable", "unknown", 0),
        ("NEWFANGLED", 0, None, "unavailable", "unknown", 0),
        ("IDLE+CLOUD+POWERED_DOWN", 0, None, "asleep", "asleep", 0),
        ("MIXED+REBOOT_REQUESTED", 2, None, "mixed", "mixed", 0),
        ("ALLOCATED", 2, None, "mixed", "mixed", 0),
        ("MIXED+SOME_NEW_FLAG", 8, None, "allocated", "allocated", 0),
        ("IDLE+RESERVED", 0, None, "idle", "idle", 0),
    ],
)
def test_node_states(context, state, used, reason, classic, ours, failed):
    lines = gather(context, [node(state=state, used=used, tail=f"Reason={reason} [root@1]" if reason else "")])
    assert one(lines, "nodes", partition="a", state=classic) == {"value": 1}
    has(one(lines, "slurm_node"), state=ours, failed=failed, reason=reason)


def test_a_silent_nodes_last_load_and_power_are_left_out(context):
    stats = {"load": "3.50", "tail": "CurrentWatts=410 AveWatts=400"}
    lines = gather(context, [node("n1", **stats), node("n2", "DOWN+NOT_RESPONDING", **stats)])
    has(one(lines, "slurm_node", node="n1"), load=3.5, power=410.0)
    has(one(lines, "slurm_node", node="n2"), load=None, power=None)


def test_a_partition_named_all_keeps_the_name(context):
    lines = gather(context, [node("n1", partitions="all"), node("n2")], partitions=("all", "a"))
    assert one(lines, "nodes", partition="all", state="idle") == {"value": 1}
    has(one(lines, "slurm_nodes", scope="cluster"), idle=2)


def test_a_job_whose_nodes_are_booting_runs_and_a_federations_copy_is_nothing(context):
    jobs = [job("1", "CONFIGURING", cpus=4), job("2", "REVOKED"), job("3", "REQUEUE_HOLD"), job("4", "SUSPENDED")]
    lines = gather(context, jobs=jobs)
    has(one(lines, "slurm_jobs", scope="cluster"), running=1, pending=1, suspended=1, other=0)
    has(one(lines, "slurm_queue", scope="cluster"), running_cpus=4, held_jobs=1, backlog_jobs=0)


def test_an_arrays_limit_caps_its_backlog(context):
    jobs = [job("7_1"), job("7_2"), job("7_[3-100%5]", "PENDING", reason="Resources")]
    has(one(gather(context, jobs=jobs), "slurm_queue", scope="cluster"), backlog_jobs=3, throttled_jobs=95)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("ReqNodeNotAvail, UnavailableNodes:s[1-2]", "ReqNodeNotAvail"),
        ("Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority", "ReqNodeNotAvail"),
        ("Priority,BeginTime", "Priority"),
        ("launch failed requeued held", "JobHeldAdmin"),
        ("Job's account not permitted to use this partition (a allows x not requeued held)", "AccountNotAllowed"),
        ("Reservation requeued held was deleted", "ReservationDeleted"),
        ("ask the | help desk, ticket 4711", "Other"),
    ],
)
def test_a_reason_becomes_a_code(context, text, code):
    assert one(gather(context, jobs=[job(state="PENDING", reason=text)]), "slurm_pending", partition="a", reason=code)


def test_waits(context):
    waiting = [job(str(n), "PENDING", reason="Priority", EligibleTime=NOW - 10 * n) for n in range(1, 101)]
    others = [
        job("200", "PENDING", reason="JobHeldUser", EligibleTime=NOW - 9000),
        job("201", EligibleTime=NOW - 70, StartTime=NOW - 10),
        job("202", "COMPLETED", EligibleTime=NOW - 120, StartTime=NOW - 100),
        job("203", EligibleTime=NOW - 9000, StartTime=NOW - 301),
        job("204", "CANCELLED", EligibleTime=NOW - 9000, StartTime=NOW - 5, NodeList=""),
        job("205_[1-9]", "PENDING", "b", reason="Resources", EligibleTime=NOW - 5),
        job("206", "PENDING", "b", reason="Resources", EligibleTime=NOW - 500),
    ]
    lines = gather(context, jobs=waiting + others, partitions=("a", "b"))
    in_a = one(lines, "slurm_wait", partition="a")
    has(in_a, waiting_jobs=100, waiting_median=500, waiting_p95=950, waiting_max=1000, started_jobs=2, started_max=60)
    in_b = {"waiting_jobs": 10, "waiting_median": 5, "waiting_p95": 500, "waiting_max": 500, "started_jobs": 0}
    assert one(lines, "slurm_wait", partition="b") == in_b


def test_whoever_has_left_gets_one_zero_also_under_cron(tmp_path):
    def run(*jobs):
        return gather(Context.open(tmp_path, once=True), jobs=jobs)

    run(job("1", "PENDING", user="user1", account="gone", reason="Priority"), job("2", user="user2"))
    second, third = run(job("2", user="user2")), run(job("2", user="user2"))
    left = [
        ("slurm_user", {"user": "user1"}),
        ("slurm_account", {"account": "gone"}),
        ("slurm_pending", {"partition": "a"}),
    ]
    for measurement, tags in left:
        assert set(one(second, measurement, **tags).values()) == {0}
        assert not select(third, measurement, **tags)


@pytest.mark.parametrize(
    "gap",
    [
        {"jobs": [job("1", "PENDING", cpus="?"), job("2", user="user2")]},
        {"jobs": [job("1", "PENDING", user="user1", account="gone", reason="Priority")], "partitions": ("b", "a\n")},
        {"jobs": [job("2", user="user2")], "config": "an error"},
        {"jobs": [], "config": "PrivateData = jobs\n", "diag": "Jobs running: 1\n", "settings": {"per_user": True}},
    ],
    ids=["a job is unreadable", "a partition is unreadable", "no config", "jobs are hidden"],
)
def test_whoever_is_only_hidden_gets_no_zero_until_a_complete_round(context, gap):
    def zeros(lines):
        closing = ("slurm_user", "slurm_account", "slurm_pending")
        return [line.tags for line in lines if line.measurement in closing and not any(line.fields.values())]

    gather(context, jobs=[job("1", "PENDING", user="user1", account="gone", reason="Priority"), job("2", user="user2")])
    assert zeros(gather(context, **gap)) == []
    after = zeros(gather(context, jobs=[job("2", user="user2")]))
    assert {"user": "user1"} in after and {"account": "gone"} in after
    assert {"scope": "partition", "partition": "a", "reason": "Priority"} in after


@pytest.mark.parametrize(("state", "backlog"), [("DOWN", 0), ("INACTIVE", 0), ("DRAIN", 3), ("UP", 3)])
def test_an_array_in_two_partitions_is_backlog_up_to_its_limit_where_jobs_start(context, state, backlog):
    replies = {
        "nodes": node(),
        "partitions": f"PartitionName=a State=UP\nPartitionName=b State={state}\nPartitionName=c State=DOWN\n",
        "jobs": job("7_[1-10%3]", "PENDING", "a,b,c", reason="PartitionDown"),
    }
    settings = {"groups": {"rest": ("b", "c")}}
    lines = gather_raw(context, {query: text.encode() for query, text in replies.items()}, cli_parsers(), settings)
    has(one(lines, "slurm_queue", scope="cluster"), backlog_jobs=3, throttled_jobs=7, limited_jobs=0)
    has(one(lines, "slurm_queue", partition="rest"), backlog_jobs=backlog, limited_jobs=0 if backlog else 10)


def test_names_beyond_max_names_are_summed_as_other(context):
    jobs = [job(str(n), user=f"user{n}", cpus=n) for n in range(1, 11)]
    lines = gather(context, jobs=jobs, settings={"max_names": 2})
    cpus = {line.tags["user"]: line.fields["running_cpus"] for line in select(lines, "slurm_user")}
    assert cpus == {"user10": 10, "user9": 9, "(other)": 36}


@pytest.mark.parametrize("config", ["PrivateData = usage\n", "an error"])
def test_no_user_is_named_unless_private_data_is_known_to_be_off(context, config):
    drained = [node(state="IDLE+DRAIN", tail="Reason=fan [user2@17]")]
    assert "user2" in str(gather(context, drained, [job()]))
    lines = gather(context, drained, [job()], config=config)
    assert "user1" not in str(lines) and "user2" not in str(lines)
    has(one(lines, "slurm_node"), reason="fan", reason_time=17)


def test_an_unreadable_record_is_counted_and_costs_no_other(context, caplog):
    nodes = [node("n1"), node("n2", cpus="many"), node("n3")]
    jobs = ["Welcome to the cluster\n", job("1"), job("2", cpus="?"), job("3_[1-..."), job("4"), "5|5|cut"]
    lines = gather(context, nodes, jobs)
    has(one(lines, "slurm_snapshot"), unreadable=5, node_records=2, job_records=2)
    assert "node n2" in caplog.text


def test_a_reply_with_nothing_readable_is_a_failure_and_not_a_zero(context):
    with pytest.raises(Failure, match="none of Slurm's jobs can be read"):
        gather(context, jobs=["JOBID PARTITION NAME\n1 a x\n"])


STATES = st.tuples(
    st.sampled_from(["IDLE", "MIXED", "ALLOCATED", "DOWN", "UNKNOWN", "ERROR"]),
    st.sets(st.sampled_from(["DRAIN", "FAIL", "MAINTENANCE", "NOT_RESPONDING", "POWERED_DOWN", "PLANNED"])),
)
NODES = st.tuples(STATES, st.integers(0, 12), st.integers(0, 4), st.integers(0, 5), st.sampled_from(["a", "a,b", ""]))


@given(st.lists(NODES, max_size=8))
def test_parts_always_sum(tmp_path_factory, drawn):
    nodes = [
        node(f"n{at}", "+".join([base, *flags]), 8, used, partitions, f"gpu:{gpus}", f"gpu:{gpus_used}")
        for at, ((base, flags), used, gpus, gpus_used, partitions) in enumerate(drawn)
    ]
    context = Context.open(tmp_path_factory.getbasetemp() / "unused", once=True, dry=True)
    lines = gather(context, nodes or ["No nodes in the system\n"], partitions=("a", "b"))
    assert sum(line.fields["value"] for line in select(lines, "nodes", partition="all")) == len(drawn)
    has(one(lines, "slurm_capacity", scope="cluster"), cpus_total=8 * len(drawn), gpus_total=sum(n[2] for n in drawn))
    for line in select(lines, "slurm_capacity"):
        for kind in ("cpus", "memory", "gpus"):
            parts = [line.fields[f"{kind}_{part}"] for part in ("used", "free", "unusable")]
            assert min(parts) >= 0 and sum(parts) == line.fields[f"{kind}_total"]
    assert all(0 <= line.fields["value"] <= 1 for line in select(lines, "utilization"))
