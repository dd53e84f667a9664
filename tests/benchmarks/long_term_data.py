"""A month of a made-up cluster for bench_long_term.py: 500 nodes, each with four GPUs, an exporter and always a job.

The job records are all there. Of the points that come in each round, there is a sample: one node, and one of each other
kind of series. InfluxDB compresses each series on its own, so their sizes can be multiplied.

A sample has every field that a healthy node can have. Whatever is measured gets a new level with each job, and strays
from it by up to a fifth in each round. What is set, such as a limit, and what counts faults, stays the same.
"""

import itertools
import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from exporter.agent.rollups.job_index import JobIndex
from exporter.collectors.accounting.measurements import SAMPLED_EVERY
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.points import Kind, encode
from exporter.core.times import HOUR
from tools.metrics_reference import declared

NODES, CARDS, USERS, ACCOUNTS, PARTITIONS = 500, 4, 300, 50, 4
MEAN_JOB_SECONDS = 4 * HOUR
CLUSTER = "cluster=zbox"
NODE = "gpu001"

_DECLARED = declared()
_SCOPES = PARTITIONS + 1
_STATES = ["completed"] * 14 + ["failed"] * 3 + ["cancelled"] * 2 + ["timeout"]
_STEADY = re.compile(
    r".*(_total|usable|limit|_max|reserved|_lifetime|_hidden|_failed)$|"
    r"(ecc|remap|retired|shards|pcie_(gen|wid|rep)|mig|inforom|instant|unknown|stalled|throttled_[th]).*|"
    r"ok|up|fabric_ok|lost|needs_reset|unreadable|unhealthy|missing|expected|xids|reachable|hung|driver_mismatch|stale|"
    r"cards|minor|memory_clock|samples|energy_incomplete|energy_estimated|oom_kills|in_service|skipped|refused|evicted|"
    r"damaged|set_aside|threads|shares|normalized_shares|maximum|private_data|reset|counting_since|total|ambiguous|"
    r"shared|stray|jobs_unanswered|backlog_(points|bytes|age)|failed|points"
)
_ONLY_IN_TROUBLE = re.compile("waiting_since|spinning|stalled_after|problem|reason.*|last_error.*")
_FLAGS = re.compile("throttled|throttled_power|clock_reasons")
_WHOLE = re.compile(r"gpu_.*(utilization|temperature)\.value|.*\.(fan|memory_temperature|(?!power).*_peak)")
_SCALES = {"bytes": 70 * 2**30, "bytes/s": 10**10, "W": 580, "°C": 70, "%": 83, "J": 35_000, "MHz": 1650, "ratio": 0.83}
_SCALES |= {"s": 50, "GPU s": 200, "% s": 5000, "billing s": 10**9}


class Sample(NamedTuple):
    tags: str
    unit: str  # of the sizing page
    count: float  # of such series in the cluster
    size: int = 4  # of the numbers that have no unit
    step: int = 60


def _samples():
    scope, reporter = "scope=partition,partition=gpu", f"reporter={NODE},view=node"
    for card in range(CARDS):
        uuid = f"node={NODE},uuid=GPU-6656c45{card}-24df-82c5-19d3-29b070c2fea0"
        for name in ("gpu_temperature", "gpu_power_draw", "gpu_utilization", "gpu_memory_utilization", "gpu_health"):
            yield name, Sample(uuid, "GPU", NODES)
        yield "gpu_card", Sample(rf"{uuid},index={card},model=NVIDIA\ H100\ 80GB\ HBM3", "GPU", NODES)
        yield "gpu_job", Sample(f"node={NODE},idx={card},view=node", "GPU", NODES)
    yield "slurm_node", Sample(f"node={NODE}", "node", NODES, 64)
    yield "job_usage", Sample(f"node={NODE},slot=0", "exporter", NODES, 64)
    yield "gpu_node", Sample(f"node={NODE}", "exporter", NODES)
    for name in ("exporter_process", "exporter_delivery"):
        yield name, Sample(f"host={NODE}", "exporter", NODES, 40)
    yield "exporter_collector", Sample(f"collector=gpu,host={NODE}", "exporter", 3 * NODES)
    # Each node writes these, and their rollups are added up.
    for name in ("gpu_cluster", "gpu_cluster_energy", "gpu_jobs_cluster"):
        yield name, Sample("view=node", "total", 1)
    yield "gpu_jobs_all", Sample(reporter, "total", 1)
    yield "gpu_jobs_partition", Sample(f"partition=gpu,{reporter}", "total", PARTITIONS)
    yield "gpu_jobs_account", Sample(f"account=account1,{reporter}", "total", ACCOUNTS)
    yield "gpu_jobs_user", Sample(f"user=user1,{reporter}", "total", USERS)
    yield "slurm_user", Sample("user=user1", "cluster", USERS, 100)
    yield "slurm_account", Sample("account=account1", "cluster", ACCOUNTS, 600)
    yield "slurm_share_user", Sample("user=user1,account=account1", "cluster", USERS, 1, 300)
    yield "slurm_share_account", Sample("account=account1", "cluster", ACCOUNTS, 1, 300)
    yield "slurm_limit", Sample("account=account1,limit_name=GrpTRES,resource=cpu", "cluster", ACCOUNTS, 600, 300)
    for name in ("slurm_capacity", "slurm_nodes", "slurm_queue", "slurm_jobs", "slurm_wait"):
        yield name, Sample(scope, "cluster", _SCOPES, 5000)
    yield "slurm_gpu_type", Sample(f"{scope},gpu_type=h100", "cluster", 2 * _SCOPES, 500)
    yield "slurm_pending", Sample(f"{scope},reason=Priority", "cluster", 5 * _SCOPES, 500)
    for name, states in (("nodes", 6), ("jobs", 2)):
        yield name, Sample("partition=gpu,state=some", "cluster", states * _SCOPES, 500)
    for name in ("slurm_partition", "ncpus_allocated", "utilization"):
        yield name, Sample("partition=gpu", "cluster", _SCOPES, 5000)
    for name in ("slurm_snapshot", "slurm_scheduler", "slurm_power"):
        yield name, Sample("", "cluster", 1, 500)
    yield "slurm_rpc", Sample("rpc=REQUEST_JOB_INFO", "cluster", 30, 500)


SAMPLES = list(_samples())


class Job(NamedTuple):
    id: int
    node: str
    start: int
    end: int
    user: int
    idle: bool

    @property
    def account(self):
        return f"account{self.user % ACCOUNTS}"

    @property
    def partition(self):
        return f"gpu{self.user // ACCOUNTS % PARTITIONS}"


class Month:
    def __init__(self, start, end):
        self.start, self.end = start, end
        self._random = chance = random.Random(1)
        runs = []
        for node in range(1, NODES + 1):
            at = start
            while at < end:
                until = min(at + 60 + int(chance.expovariate(1 / MEAN_JOB_SECONDS)), end - 1) + (at == end - 1)
                runs.append((f"gpu{node:03}", at, until, chance.randrange(USERS), chance.random() < 0.15))
                at = until + chance.randrange(1, 60)
        self.jobs = [Job(number, *run) for number, run in enumerate(sorted(runs, key=lambda run: run[1]), 7_000_000)]

    def _column(self, measurement, name, sample, times, counters):
        field, chance = measurement.fields[name], self._random
        if field.type is str:
            return [f'{name}="mixed"'] * len(times)
        scale = _SCALES.get(field.unit, sample.size)
        if _STEADY.fullmatch(name):
            values = [scale * (field.unit != "")] * len(times)
        elif field.unit == "epoch s":
            values = times if "last" in name else times[:1] * len(times)
        elif _FLAGS.fullmatch(name):
            share = chance.random() ** 4
            values = [chance.random() < share for _ in times]
        else:
            level = scale * chance.uniform(0.1, 1)
            values = [level * (0.8 + 0.4 * chance.random()) for _ in times]
            if field.kind is Kind.COUNTER:
                values = list(itertools.accumulate(values, initial=counters[name]))[1:]
                counters[name] = 0 if measurement.rollup.per else values[-1]
        if field.type is int:
            return [f"{name}={round(value)}i" for value in values]
        digits = 0 if _WHOLE.fullmatch(f"{measurement.name}.{name}") else 2 if field.unit in ("%", "W", "°C") else 3
        return [f"{name}={value:.{digits}f}" for value in values]

    def samples(self):
        ours = [job for job in self.jobs if job.node == NODE]
        for name, sample in SAMPLES:
            measurement, counters = _DECLARED[name], Counter()
            series = ",".join(filter(None, (name, CLUSTER, sample.tags)))
            for job, following in itertools.pairwise([*ours, ours[-1]._replace(start=self.end)]):
                times = list(range(-(-job.start // sample.step) * sample.step, following.start, sample.step))
                if not times:
                    continue
                own = self._gpu_job(job, times) if name == "gpu_job" else {}
                if name == "job_usage":
                    own = {"job": [f'job="{job.id}"'] * len(times), "job_id": [f"job_id={job.id}i"] * len(times)}
                columns = [
                    own.get(field) or self._column(measurement, field, sample, times, counters)
                    for field in measurement.fields
                    if not _ONLY_IN_TROUBLE.fullmatch(field)
                ]
                shared = sample.tags == "view=node"  # their nanoseconds keep the nodes' points apart
                for time, *fields in zip(times, *columns, strict=True):
                    yield f"{series} {','.join(fields)} {time}{shared and self._random.randrange(10**9):09}"

    def _gpu_job(self, job, times):
        rows = [self._period(job, time - (time - job.start) % PERIOD_SECONDS, time).split(",") for time in times]
        return {column[0].partition("=")[0]: column for column in zip(*rows, strict=True)}

    def _period(self, job, since, until):
        seen, chance = until - since, self._random
        return (
            f'job="{job.id}",user="user{job.user}",account="{job.account}",partition="{job.partition}",'
            f'job_start={job.start}i,job_gpus={CARDS}i,uuid="GPU-6656c450-24df-82c5-19d3-29b070{job.node}",'
            f"since={since},seen_seconds={seen},idle_seconds={job.idle * seen},instant_idle_seconds=0,"
            f"stalled_seconds=0,energy={seen * chance.uniform(70, 700):.3f},energy_estimated=0,"
            f"utilization_seconds={(not job.idle) * seen * chance.uniform(10, 100):.3f},"
            f"memory_peak={chance.randrange(80 * 2**30)}i,memory_total={80 * 2**30}i"
        )

    def summaries(self):
        for job, card in itertools.product(self.jobs, range(CARDS)):
            for since in range(job.start, job.end, PERIOD_SECONDS):
                until = min(since + PERIOD_SECONDS, job.end)
                series = f"gpu_job_summary,{CLUSTER},node={job.node},idx={card},view=node"
                yield f"{series} {self._period(job, since, until)} {until}000000000"

    def index(self):
        """It replaces the one that the rollups made from the sample's node."""
        index = JobIndex()
        for job in self.jobs:
            for hour in range(job.start // HOUR * HOUR, job.end, HOUR):
                index.add(JOB.point(hour, job.node, "0", "node", job=str(job.id)))
        return encode(index.points(), "zbox")

    def edges(self):
        """The points of every GPU in the month's first and last rounds, where a report looks for unfinished periods."""
        times = [*range(self.start + 60, self.start + 600, 60), *range(self.end - 600, self.end, 60)]
        for job in (job for job in self.jobs if job.start < times[8] or job.end > times[9]):
            for card, time in itertools.product(range(CARDS), (one for one in times if job.start <= one < job.end)):
                period = self._period(job, time - (time - job.start) % PERIOD_SECONDS, time)
                yield f'gpu_job,{CLUSTER},node={job.node},idx={card},view=node state="busy",{period} {time}000000000'

    def accounting(self):
        chance, hours = self._random, defaultdict(Counter)
        for job in self.jobs:
            ran, wait, used = job.end - job.start, int(chance.expovariate(1 / HOUR)), chance.random()
            peak, owner = chance.randrange(500 * 2**20) * 1024, f"account={job.account},partition={job.partition}"
            yield (
                f'slurm_job,{CLUSTER},{owner},state={chance.choice(_STATES)} job="{job.id}",job_id={job.id}i,'
                f'user="user{job.user}",job_name="train-{chance.randrange(10**6):x}",qos="normal",exit_code=0i,'
                f"exit_signal=0i,submit={job.start - wait}i,start={job.start}i,wait={wait}i,eligible_wait={wait}i,"
                f'run_time={ran}i,time_limit={chance.choice((4, 24, 48)) * HOUR}i,node_list="{job.node}",nodes=1i,'
                f'cpus=64i,memory={500 * 2**30}i,gpus={CARDS}i,gpu_type="h100",billing=64i,'
                f"cpu_time={64 * ran * used:.3f},cpu_efficiency={100 * used:.2f},memory_peak={peak}i,"
                f"cpu_used={64 * ran * used:.3f},cpu_held={64 * ran}i,memory_used={peak * ran // 2**20}i,"
                f"memory_held={500 * 2**10 * ran}i,{f'sampled_wait={wait}i,' * (job.id % SAMPLED_EVERY == 0)}"
                f"memory_efficiency={peak / 5 / 2**30:.2f},energy={int(ran * chance.uniform(500, 3000))}i "
                f"{job.end}{job.id:09}"
            )
            for hour in range(job.start // HOUR * HOUR, job.end, HOUR):
                held = min(hour + HOUR, job.end) - max(hour, job.start)
                hours[hour].update(
                    {f"slurm_usage,{owner}": held, f"slurm_usage_user,{owner},user=user{job.user}": held}
                )
        for hour, sums in hours.items():
            for series, held in sums.items():
                yield f"{series},{CLUSTER} cpu_seconds={64 * held}i,gpu_seconds={CARDS * held}i {hour}000000000"
            size = f"capacity_cpu_seconds={64 * NODES * HOUR}i,down_cpu_seconds=0i"
            yield f"slurm_accounting,{CLUSTER} jobs_hidden=0i,cpu_seconds={32 * sums.total()}i,{size} {hour}000000000"
