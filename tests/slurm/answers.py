"""The right answers for the clusters in tests/clusters, worked out from their files."""

from tests.program import one, parse, select
from tests.servers.slurm import expected_lines

THOUSAND_MIB = 1000 * 2**20
# Those that change from one moment to the next, or that name who asked.
_FLEETING = ("slurm_wait", "slurm_scheduler", "slurm_rpc", "slurm_snapshot", "exporter_collector", "exporter_process")
UNKNOWN_TO_V38 = ("memory_usable", "memory_free", "memory_unusable")  # it lacks MemSpecLimit


def has(fields, **expected):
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

    queue = one(lines, "slurm_queue", scope="cluster")
    has(queue, running_gpus=6, pending_cpus=197, pending_gpus=4)
    has(queue, backlog_jobs=1, held_jobs=1, deferred_jobs=1, throttled_jobs=97, dependent_jobs=0, limited_jobs=0)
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
    queue = one(lines, "slurm_queue", scope="cluster")
    has(queue, running_jobs=4, running_cpus=13, running_gpus=5)  # the heterogeneous job is one, of 8 CPUs
    has(queue, held_jobs=500 + 59, dependent_jobs=1, limited_jobs=1, backlog_jobs=4, throttled_jobs=6)
    has(queue, backlog_gpus=4 * 8, pending_gpus=10 * 8)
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
