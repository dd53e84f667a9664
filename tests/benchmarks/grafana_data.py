"""A made-up cluster for bench_grafana.py: every node has four GPUs and its own exporter, and all values are noise.

InfluxDB stores each field on its own, in blocks of 1,000 values, and reads only the blocks that a query asks for. So
only the fields that some query names are written. A series has all its points wherever a query reads it, and elsewhere
just one in each shard, which puts it into the index. test_lint.py holds the queries to what this assumes.
"""

import itertools
import random
import re
from functools import cache

from exporter.agent.rollups.job_index import JobIndex
from exporter.collectors.accounting.measurements import SAMPLED_EVERY
from exporter.collectors.gpu_jobs.measurements import JOB as GPU_JOB
from exporter.core.points import encode
from exporter.core.times import DAY, HOUR
from exporter.store.rollup import hourly
from exporter.store.setup.contracts import RAW
from tools.metrics_reference import declared

CARDS, USERS, ACCOUNTS, PARTITIONS = 4, 300, 50, 4
JOBS_A_YEAR, DAYS = 1_000_000, 365
JOB, JOB_NODES, JOB_HOURS = "7000000", 8, 24  # the job that its dashboard shows. It still runs.
IDLE_SHARE, ATTENTION_SHARE = 0.15, 0.03
_DECLARED = declared()
_SHARED = ("gpu_cluster", "gpu_cluster_energy", "gpu_jobs_cluster")
PER_GPU = ("gpu_card", "gpu_job", "job_usage")
# Their rollups are read for one host or job at a time, or not at all.
OF_ONE_NODE = (*PER_GPU, "slurm_node", "exporter_process", "exporter_collector", "gpu_node", "slurm_share_user")
_BLOCK = 1000
_TAG = "cluster=zbox"
_RARELY = ("failed", "throttled_thermal", "throttled_hardware", "stalled", "stalled_for", "jobs_hidden", "critical")
_USUALLY = ("ok", "in_service")
_STEADY = ("refused", "evicted", "damaged", "skipped", "backlog_age", "set_aside", "backlog_points", "ecc_uncorrected")
_STATES = ["completed"] * 14 + ["failed", "failed", "failed", "cancelled", "cancelled", "timeout"]


def _owner(user):
    return f"account=a{user % ACCOUNTS},partition=p{user // ACCOUNTS % PARTITIONS}"


def _of_the_job(series):
    """Those of the job's nodes, and the others."""
    shown = [tags for tags in series if re.search(f"(node|host)=n[0-{JOB_NODES - 1}](,|$)", tags)]
    return shown, sorted(set(series) - set(shown))


class Cluster:
    def __init__(self, queries, now, nodes, gpu_nodes):
        """`queries` are the texts of all queries that will be run."""
        self._queries, self._now = queries, now
        self._nodes, self._gpu_nodes = nodes, gpu_nodes
        self._random = random.Random(1)
        self.until = (now - 900) // HOUR * HOUR

    def _series(self, day=0):
        """By measurement, the tags of each series. Every day, other users have jobs on a node."""
        pick = random.Random(day)
        hosts = [f"n{number}" for number in range(self._gpu_nodes)]
        gpus = list(itertools.product(hosts, range(CARDS)))
        scopes = ["scope=cluster,partition=all", *(f"scope=partition,partition=p{one}" for one in range(PARTITIONS))]
        users = [(host, user) for host in hosts for user in pick.sample(range(USERS), 2)]
        some = {share: pick.sample(gpus, round(share * len(gpus))) for share in (IDLE_SHARE, ATTENTION_SHARE, 0.002)}
        collectors = itertools.product(hosts, ("gpu", "jobs", "job_usage"))
        return {
            **dict.fromkeys(("slurm_capacity", "slurm_nodes", "slurm_queue", "slurm_wait"), scopes),
            **dict.fromkeys(("slurm_snapshot", "slurm_scheduler", "slurm_power"), ("",)),
            **dict.fromkeys(("room_temperature", "room_humidity", "room_sensor"), ("room=a", "room=b")),
            **dict.fromkeys(("exporter_process", "exporter_delivery"), tuple(f"host={host}" for host in hosts)),
            "slurm_limit": [f"account=a{one},limit_name=GrpTRES,resource=cpu" for one in range(ACCOUNTS)],
            "gpu_stray": [f"node={host},uuid=GPU-{host}-{card}" for host, card in some[0.002]],
            **dict.fromkeys(_SHARED, ("view=node",) * len(hosts)),
            "slurm_gpu_type": [f"{scope},gpu_type={kind}" for scope in scopes for kind in ("a100", "h100")],
            "slurm_pending": [f"{scope},reason=r{one}" for scope in scopes for one in range(5)],
            "slurm_partition": [f"partition=p{one}" for one in range(PARTITIONS)],
            "utilization": [f"partition=p{one}" for one in range(PARTITIONS)],
            "slurm_rpc": [f"rpc=r{one}" for one in range(30)],
            "slurm_user": [f"user=u{user}" for user in (0, *pick.sample(range(1, USERS), USERS // 3))],
            "slurm_account": [f"account=a{one}" for one in range(ACCOUNTS)],
            "slurm_share_account": [f"account=a{one}" for one in range(ACCOUNTS)],
            "slurm_share_user": [f"user=u{user},account=a{user % ACCOUNTS}" for user in range(USERS)],
            "slurm_node": [f"node=n{number}" for number in range(self._nodes)],
            "exporter_collector": ["collector=slurm,host=head", *(f"collector={c},host={h}" for h, c in collectors)],
            "gpu_node": [f"node={host}" for host in hosts],
            "gpu_card": [f"node={host},uuid=GPU-{host}-{card},index={card},model=H100" for host, card in gpus],
            "gpu_card_attention": [f"node={host},index={card}" for host, card in some[ATTENTION_SHARE]],
            "gpu_job": [f"node={host},idx={card},view=node" for host, card in gpus],
            "gpu_job_idle": [f"node={host},idx={card},view=node" for host, card in some[IDLE_SHARE]],
            "gpu_job_stalled": [f"node={host},idx={card},view=node" for host, card in some[0.002]],
            "gpu_jobs_all": [f"reporter={host},view=node" for host in hosts],
            "gpu_jobs_user": [f"user=u{user},reporter={host},view=node" for host, user in users],
            "gpu_jobs_account": [f"account=a{user % ACCOUNTS},reporter={host},view=node" for host, user in users],
            "job_usage": [f"node={host},slot={slot}" for host, slot in gpus],
        }

    def _value(self, name, kind):
        chance = self._random.random()
        if kind is str:
            return f'"{round(chance * 10**6)}"'
        name = name.removeprefix("max_")
        value = chance < 0.01 if name in _RARELY else chance > 0.01 if name in _USUALLY else chance * 75 + 1
        value = 0 if name in _STEADY else HOUR if name == "rollup_seconds" else value
        return f"{int(value)}i" if kind is int else f"{value:.2f}"

    @cache  # noqa: B019
    def _noise(self, measurement, only=None):
        """Some hundred sets of the fields that are read."""
        named = {word for query in self._queries if f'"{measurement.name}"' in query for word in query.split('"')}
        fields = {name: one.type for name, one in measurement.fields.items() if name in (only or named)}
        return [",".join(f"{name}={self._value(name, kind)}" for name, kind in fields.items()) for _ in range(499)]

    def _lines(self, measurement, series, times, only=None):
        """Series by series, which InfluxDB stores far faster than round by round."""
        stamps = [f" {time}000000000" for time in times]
        for tags in series if stamps else ():
            noise = self._noise(measurement, only)
            if measurement.name in ("gpu_job", "job_usage") and re.match(f"node=n[0-{JOB_NODES - 1}],", tags):
                running = [time > self._now - JOB_HOURS * HOUR for time in times]
                ours = [re.sub(r'\bjob="\d+"', f'job="{JOB}"', one) for one in noise]
                values = [self._random.choice(ours if runs else noise) for runs in running]
            else:
                values = self._random.choices(noise, k=len(stamps))
            start = f"{measurement.name},{_TAG},{tags} ".replace(", ", " ")
            if noise[0]:
                yield from (start + fields + stamp for fields, stamp in zip(values, stamps, strict=True))

    def _shared(self, measurement, series, times):
        """Round by round, as they arrive."""
        noise = self._noise(measurement)
        for time in times:
            for tags, fields in zip(series, self._random.choices(noise, k=len(series)), strict=True):
                yield f"{measurement.name},{_TAG},{tags} {fields} {time * 10**9 + self._random.randrange(10**9)}"

    def _rounds(self, start, end):
        return range(-(-start // 60) * 60, min(end, self._now), 60)

    def last_hour(self):
        for name, series in self._series().items():
            write = self._shared if name in _SHARED else self._lines
            yield from write(_DECLARED[name], series, self._rounds(self._now - HOUR, self._now))

    def raw(self):
        """A range of more than two days reads no raw points but the newest."""
        two_days = self._rounds(self._now - 2 * DAY - HOUR, self._now)
        for name, series in self._series().items():
            measurement = _DECLARED[name]
            if name in _SHARED:
                yield from self._shared(measurement, series, two_days)
            elif name in PER_GPU:
                shown, others = _of_the_job(series)
                yield from self._lines(measurement, shown, two_days)
                yield from self._lines(measurement, others, two_days, ("job",))
            else:
                yield from self._lines(measurement, series, two_days[:: 5 if "share" in name else 1])
        for day in range(RAW.days + 1):
            # A node has the jobs of several users in a day.
            for turn in range(3):
                for name, series in self._series(3 * day + turn + 1).items():
                    yield from self._lines(_DECLARED[name], set(series), [self._now - day * DAY - 2 * HOUR])

    def progress(self, source):
        since, raw_since = self.until - (DAYS + 1) * DAY, self._now - RAW.days * DAY - 2 * HOUR
        times = f"since={since}i,until={self.until}i,raw_since={raw_since}i,lag={self._now - self.until}i"
        return f'exporter_rollup,{_TAG},host=head source="{source}",period="1h",{times} {self._now - 60}000000000'

    def rollups(self):
        hours = range(self.until - (DAYS + 1) * DAY, self.until, HOUR)
        for name, series in self._series().items():
            if not _DECLARED[name].rollup or name in ("slurm_user", "gpu_jobs_user"):
                continue
            measurement = hourly(_DECLARED[name])
            series = sorted({re.sub("reporter=[^,]*,", "", tags) for tags in series})
            if name in OF_ONE_NODE:
                series, others = _of_the_job(series)
                yield from self._lines(measurement, others, hours[:: 30 * 24])
                yield from self._lines(measurement, others, hours[-_BLOCK:], ("job",))
            yield from self._lines(measurement, series, hours)
        for day, start in enumerate(hours[::24]):
            active = random.Random(day).sample(range(USERS), USERS // 3)
            times = range(start, start + DAY, HOUR)
            yield from self._lines(hourly(_DECLARED["slurm_user"]), [f"user=u{one}" for one in active], times)
            on_gpus = [f"user=u{one},view=node" for one in active]
            yield from self._lines(hourly(_DECLARED["gpu_jobs_user"]), on_gpus, times)
            owners = [f"user=u{one},{_owner(one)}" for one in active]
            yield from self._lines(_DECLARED["slurm_usage_user"], owners, times)
            yield from self._lines(_DECLARED["slurm_usage"], set(map(_owner, active)), times)
            yield from self._lines(_DECLARED["slurm_accounting"], [""], times)
            yield from self._lines(_DECLARED["gpu_xid"], [f"node=n{day},uuid=GPU-{day},code=13"], times[::6])
            yield from self._jobs(start, active)
        for number, hour in enumerate(hours):
            yield from self._derived(number, hour)

    def _jobs(self, start, users):
        noise, count = self._noise(_DECLARED["slurm_job"]), JOBS_A_YEAR // DAYS
        for number in range(count):
            tags = f"{_owner(self._random.choice(users))},state={self._random.choice(_STATES)}"
            fields = re.sub(r'\bjob="\d+"', f'job="{start // DAY % 400 * count + number}"', self._random.choice(noise))
            if number % SAMPLED_EVERY:
                fields = re.sub(r",sampled_wait=\w+", "", fields)
            end = start + DAY * number // count
            yield f"slurm_job,{_TAG},{tags} {fields} {end}{self._random.randrange(10**9):09}"

    def _derived(self, number, hour):
        """What exporter/agent/rollups makes from the other rollups. There is a job for each GPU."""
        first = 1_000_000 + number * JOBS_A_YEAR // (DAYS * 24)
        index = JobIndex()
        for job in range(first, first + self._gpu_nodes * CARDS):
            node = job % self._gpu_nodes
            ours = node < JOB_NODES and hour >= self._now - (JOB_HOURS + 1) * HOUR
            index.add(GPU_JOB.point(hour, f"n{node}", "0", "node", job=JOB if ours else str(job)))
        yield from encode(index.points(), "zbox")
        yield f"exporter_delivery,{_TAG} all_max_backlog_points={self._random.randrange(99)} {hour}000000000"
        for collector in ("slurm", "gpu", "jobs", "job_usage"):
            counts = f"all_sum_ok={self._random.randrange(29000, 30000)},all_count_ok=30000"
            yield f"exporter_collector,{_TAG},collector={collector} {counts} {hour}000000000"
