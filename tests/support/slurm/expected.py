"""The right answers for the clusters in tests/support/testdata/clusters, worked out from their files."""

from exporter.collectors.slurm import capacity, data_quality, licenses, nodes, queue, reservations, scheduler, waits
from exporter.core.points import Measurement
from tests.support.program import one, parse, select
from tests.support.servers.slurm import GROUPS, Lab, expected_lines

THOUSAND_MIB = 1000 * 2**20
# Those that change from one moment to the next, or that name who asked.
_FLEETING = ("slurm_wait", "slurm_scheduler", "slurm_rpc", "slurm_snapshot", "exporter_collector", "exporter_process")
UNKNOWN_TO_V38 = ("memory_usable", "memory_free", "memory_unusable")  # it lacks MemSpecLimit
_FIELDS = {
    name
    for module in (capacity, data_quality, licenses, nodes, queue, reservations, scheduler, waits)
    for declared in vars(module).values()
    if isinstance(declared, Measurement)
    for name in declared.fields
}


def has(fields, **expected):
    """None stands for a field that is absent, and must be the name of one."""
    assert expected.keys() <= _FIELDS
    assert {key: fields.get(key) for key in expected} == expected


def collect(program, config, **options):
    """One silent, successful round."""
    program.configure(config)
    done = program.run("--once", "--stdout", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return parse(done.stdout)


def _unplanned(fields):
    """Backfill sets and clears PLANNED in each of its cycles, so two readings can differ in it."""
    flags = "+".join(flag for flag in fields.get("flags", "").split("+") if flag != "PLANNED")
    return fields | {"flags": flags}


def steady(lines, without=()):
    """What two sources must agree on."""
    return {
        (line.measurement, *sorted(line.tags.items())): {
            k: v for k, v in _unplanned(line.fields).items() if k not in without
        }
        for line in lines
        if line.measurement not in _FLEETING
    }


def check_small(lines):
    classic = {(line.measurement, *sorted(line.tags.items())): line.fields for line in lines}
    for line in parse([f"{text} 0" for text in expected_lines()]):
        found = classic[line.measurement, *sorted(line.tags.items())]
        assert found == line.fields and type(found["value"]) is type(line.fields["value"]), line
    assert not select(lines, "utilization", partition="staff")
    assert sum(line.fields["value"] for line in select(lines, "nodes", partition="all")) == 14
    assert len({line.time for line in lines if not line.measurement.startswith("exporter_")}) == 1

    cluster = one(lines, "slurm_capacity", scope="cluster")
    has(cluster, cpus_total=272, cpus_usable=184, cpus_used=64, cpus_free=120, cpus_unusable=88)
    has(cluster, gpus_total=17, gpus_usable=13, gpus_used=6, gpus_free=7, gpus_unusable=4)
    has(cluster, memory_total=1600 * THOUSAND_MIB, memory_used=64 * THOUSAND_MIB)
    has(one(lines, "slurm_capacity", scope="group", partition="cpu"), cpus_total=128, cpus_used=50, gpus_total=0)
    has(one(lines, "slurm_capacity", partition="debug"), cpus_used=20)  # its nodes', of which its own jobs hold 4
    has(one(lines, "slurm_queue", partition="debug"), running_cpus=4, held_jobs=1)
    has(one(lines, "slurm_gpu_type", scope="cluster", gpu_type="a100"), gpus_total=12, gpus_used=4, gpus_free=4, mig=0)
    has(one(lines, "slurm_gpu_type", scope="cluster", gpu_type="1g.10gb"), gpus_total=4, gpus_used=2, mig=1)
    has(one(lines, "slurm_nodes", scope="cluster"), down=4, draining=1, drained=1, allocated=1, mixed=7, total=14)
    has(one(lines, "slurm_nodes", scope="cluster"), failed=4, planned=2)
    has(one(lines, "slurm_node", node="c07"), state="drained", reason="bad fan", in_service=0, failed=0)
    has(one(lines, "slurm_node", node="a1"), state="mixed", gpus_used=3, load=None, power=None, memory_os_free=None)
    assert one(lines, "slurm_node", node="c06")["reason"].startswith('DIMM B2 | ticket=4711, "urgent')

    jobs = one(lines, "slurm_queue", scope="cluster")
    has(jobs, running_gpus=6, pending_cpus=197, pending_gpus=4)
    has(jobs, backlog_jobs=1, held_jobs=1, deferred_jobs=1, throttled_jobs=97, dependent_jobs=0, limited_jobs=0)
    reasons = {line.tags["reason"]: line.fields["jobs"] for line in select(lines, "slurm_pending", scope="cluster")}
    assert reasons == {"JobArrayTaskLimit": 97, "JobHeldUser": 1, "BeginTime": 1, "ReqNodeNotAvail": 1}
    assert one(lines, "slurm_wait", partition="staff")["waiting_jobs"] == 1
    accounts = sorted((a.fields["running_cpus"], a.fields["running_gpus"]) for a in select(lines, "slurm_account"))
    assert accounts == [(16, 3), (48, 3)]
    has(one(lines, "slurm_license", license="matlab"), total=10, used=3, free=7)
    has(one(lines, "slurm_scheduler"), jobs_submitted=110, jobs_started=10, backfill_cycle_last=None)
    assert one(lines, "slurm_rpc", rpc="REQUEST_SUBMIT_BATCH_JOB")["calls"] == 11
    has(one(lines, "slurm_snapshot"), unreadable=0, jobs_hidden=0, extras_failed=0, job_records=14)
    assert not select(lines, "slurm_reservation")


def check_awkward(lines):
    jobs = one(lines, "slurm_queue", scope="cluster")
    has(jobs, running_jobs=4, running_cpus=13, running_gpus=5)  # the heterogeneous job is one, of 8 CPUs
    has(jobs, held_jobs=500 + 59, dependent_jobs=1, limited_jobs=1, backlog_jobs=4, throttled_jobs=6)
    has(jobs, backlog_gpus=4 * 8, pending_gpus=10 * 8)
    has(one(lines, "slurm_jobs", scope="cluster"), cancelled=1, pending=571, other=0)
    has(one(lines, "slurm_nodes", scope="cluster"), total=10, drained=2, maintenance=1, down=0, failed=1, planned=2)
    has(one(lines, "slurm_nodes", partition="empty"), total=0)
    has(one(lines, "slurm_capacity", partition="main"), cpus_total=112, cpus_used=10, cpus_unusable=3 * 16 + 2)
    has(one(lines, "slurm_node", node="n4"), state="drained", cpus_used=0, failed=0)
    assert one(lines, "slurm_node", node="n4")["reason"].startswith("State=DOWN NodeName=x CPUAlloc=9 (")
    has(one(lines, "slurm_node", node="loose"), partitions="")
    has(one(lines, "slurm_partition", partition="closed"), state="down", up=0)
    has(one(lines, "slurm_reservation"), active=1, maintenance=1, nodes=1, cores=16)
    has(one(lines, "slurm_snapshot"), unreadable=0, extras_failed=0)


def check_shared(lines, release):
    """Each partition is one node."""
    used = {"two": 4, "woven": 1, "some": 2, "plain": 2, "mps": 2, "sockets": 3, "whole": 2}
    assert {line.tags["node"]: line.fields["gpus_used"] for line in select(lines, "slurm_node")} == used
    for kind, gpus in {"big": (2, 0), "small": (2, 1)}.items():
        for partition, count in zip(("two", "woven"), gpus, strict=True):
            has(one(lines, "slurm_gpu_type", partition=partition, gpu_type=kind), gpus_used=count, gpus_total=2)
    has(one(lines, "slurm_capacity", partition="mps"), gpus_used=2, gpus_free=0, shards_total=None)
    assert one(lines, "utilization", partition="mps") == {"value": 1.0}
    for partition, shards in {"two": (3, 1, 16), "some": (1, 3, 0), "plain": (3, 1, 4)}.items():
        fields = one(lines, "slurm_capacity", partition=partition)
        parts = tuple(fields.get(f"shards_{part}") for part in ("used", "free", "unusable"))
        assert (parts, fields["shards_total"]) == ((None,) * 3 if release == "22.05" else shards, sum(shards))
    has(one(lines, "slurm_queue", partition="sockets"), running_jobs=2, running_gpus=1 + 2)  # it asked for 2 x 2
    has(one(lines, "slurm_queue", partition="whole"), running_gpus=2)  # it asked for none
    has(one(lines, "slurm_queue", scope="cluster"), running_jobs=13, running_gpus=10, backlog_gpus=1)


def check_transitions(lines, release):
    states = {
        **dict.fromkeys(("b1", "b2", "p1", "q1"), ("asleep", 0)),
        **dict.fromkeys(("p2", "p5"), ("mixed", 0)),  # they power down or reboot once they are empty
        **dict.fromkeys(("p3", "p6"), ("draining", 0)),  # and so do these, as soon as possible
        "p4": ("down", 0),  # as `sinfo -R` lists a node that reboots
        "p7": ("rebooting" if release == "26.05" else "asleep", 0),  # for a job
        "q2": ("down", 1),
        "d1": ("drained", 1),
        "d2": ("drained", 0),
        "d3": ("drained", 1),
        "n1": ("idle", 0),
        "n2": ("allocated", 0),
    }
    found = {line.tags["node"]: (line.fields["state"], line.fields["failed"]) for line in select(lines, "slurm_node")}
    assert found == states
    assert one(lines, "nodes", partition="all", state="down") == {"value": 7}
    has(one(lines, "slurm_nodes", partition="burst"), asleep=2, not_responding=0, planned=0)
    has(one(lines, "slurm_capacity", partition="burst"), cpus_usable=16)
    assert one(lines, "utilization", partition="burst") == {"value": 0.25}

    for partition, backlog in {"all": 2, "open": 2, "closed": 0}.items():
        jobs = one(lines, "slurm_queue", partition=partition)
        has(jobs, pending_jobs=2, backlog_jobs=backlog, backlog_cpus=4 * backlog, limited_jobs=2 - backlog)
        has(one(lines, "slurm_wait", partition=partition), waiting_jobs=backlog)
    has(one(lines, "slurm_pending", partition="closed", reason="PartitionDown"), jobs=2)
    assert not select(lines, "slurm_pending", partition="open", reason="PartitionDown")


def check_text(program, release=None):
    """Live only, since a capture replaces the text."""
    with Lab("text", release=release) as lab:
        check_text_points(collect(program, lab.rest_config()))
        program.configure(lab.config)
        done = program.run("--once", "--stdout")
    assert done.returncode == 0 and "node forged is in no partition's list" in done.stderr
    check_text_points(parse(done.stdout))
    has(one(parse(done.stdout), "slurm_snapshot"), unreadable=1)


def check_text_points(lines):
    has(one(lines, "slurm_queue", scope="cluster"), running_jobs=1, running_cpus=2, running_gpus=0)
    has(one(lines, "slurm_queue", scope="cluster"), pending_jobs=6, held_jobs=6, pending_gpus=3)
    accounts = {line.tags["account"]: line.fields["pending_jobs"] for line in select(lines, "slurm_account")}
    assert len(select(lines, "slurm_account")) == 4
    assert (accounts["(none)"], accounts["12"], accounts["caf\ufffd"]) == (2, 3, 1)
    found = {line.tags["node"]: line.fields["state"] for line in select(lines, "slurm_node")}
    assert found == {"n1": "mixed", "n2": "idle", "n3": "idle", "n4": "idle", "n5": "drained", "n6": "idle"}
    has(one(lines, "slurm_capacity", partition="main"), cpus_total=24, cpus_used=2, gpus_total=12)
    has(one(lines, "slurm_nodes", partition="other"), total=1)
    has(one(lines, "slurm_reservation", reservation="r State=DOWN NodeCnt=9\u240ax"), nodes=1, active=1)
    has(one(lines, "slurm_license", license="a.b"), total=2, used=1)


# By cluster: what checks its points, given the release, and the groups that the check expects.
CHECKS = {
    "small": (lambda lines, _: check_small(lines), GROUPS),
    "awkward": (lambda lines, _: check_awkward(lines), ""),
    "shared": (check_shared, ""),
    "transitions": (check_transitions, ""),
}
