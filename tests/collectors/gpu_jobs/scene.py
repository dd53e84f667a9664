"""A cluster in memory, whose rounds go through the real parser and collector at whatever times a test likes."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

from msgspec import structs

from exporter.collectors.gpu.cluster import ClusterPoints
from exporter.collectors.gpu.collector import GpuCollector
from exporter.core.context import Context
from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.sources.devices.job_settings import JobSettings
from exporter.sources.devices.records import DeviceReading, NodeReading, Process
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Controller, Job, Node, Snapshot
from tests.support.program import parse, select
from tests.support.standins.collectors import build, one_round

T0 = 1_700_000_000
# What a card of 400 W shows.
WORKING = {"utilization": 98, "memory_utilization": 40, "power_draw": 320, "power_limit": 400}
HUNG = WORKING | {"utilization": 100, "memory_utilization": 0, "power_draw": 80}
STOPPED = HUNG | {"utilization": 0, "power_draw": 60}


def record(id, groups, *, user="user1", account="physics", start=T0, name="wrap", ids="", state="RUNNING", comment=""):
    """As `scontrol -d -o show job` prints it. `groups` has a GRES string by host list."""
    layout = "".join(f"  Nodes={nodes} CPU_IDs=0 Mem=1000 GRES={gres} " for nodes, gres in groups.items())
    return (
        f"JobId={id} {ids}JobName={name} UserId={user}(1001) GroupId=staff(50) MCS_label=N/A Priority=1 Nice=0 "
        f"Account={account} QOS=(null) JobState={state} Reason=None Requeue=1 Restarts=0 "
        f"SubmitTime={start}{TIME_MARK} StartTime={start}{TIME_MARK} "
        f"EndTime=Unknown Partition=gpu AllocNode:Sid=login:1 NodeList={','.join(groups)} CoreSpec=* "
        f"JOB_GRES=gpu:1 {layout}MinCPUsNode=1 Command=(null) Comment={comment} \n"
    )


def gres(*indices):
    return f"gpu:a100:{len(indices)}(IDX:{','.join(map(str, indices))})"


def process(job=None, pid=4242):
    path = f"/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0" if job else "/user.slice/user-0.slice"
    return Process(pid, cgroup=f"0::{path}\n")


class Scene:
    """One node, read from the head node. Every round is run by a new collector, as under cron."""

    def __init__(self, folder, cards=2, *, slurm=None, node="g1", **settings):
        self.node = node
        self.gres = None  # of the node, if it has more than one type
        self.folder = folder
        self.settings = JobSettings(**settings)
        self.slurm = slurm or SlurmSettings()
        self.cards = [
            DeviceReading(f"GPU-{at}", at, at, utilization=0, power_draw=60, memory_used=0, processes=[])
            for at in range(cards)
        ]
        self.total = cards
        self.private_data = frozenset()
        self.jobs = {}
        self.replies = {}
        self.hidden = []  # the GRES of jobs that the snapshot lacks
        self.asked = []
        self.error = None
        self.failure = None

    def set(self, *indices, **values):
        for at in indices:
            self.cards[at] = structs.replace(self.cards[at], **values)

    def start(self, id, held, *, at=T0, user="user1", account="physics", asks=1, detail=False):
        job = Job(id, str(id), 1, at, at, self.node, "running", "None", ("gpu",), user, account, 1, asks)
        self.jobs[id] = (structs.replace(job, gres_detail=(held,)) if detail else job), held
        self.replies[id] = record(id, {self.node: held}, user=user, account=account, start=at)

    def end(self, id):
        del self.jobs[id], self.replies[id]

    def _show(self, commands, deadline):
        self.asked += commands
        if self.error:
            raise Failure(self.error)
        return [self.replies.get(int(command.split()[-1]), "") for command in commands]

    def lines(self, seconds, *, reading=None, snapshot_age=0, source=None, others=(), alike=(), **snapshot):
        """`source` stands in for the `read` of a GPU source, and `snapshot` changes what Slurm has said.

        `others` are the readings of further GPU rounds, for which no round of attribution has run.
        `alike` names further nodes, on which the same jobs hold the same GPUs.
        """
        time = T0 + seconds
        used = ",".join([*(held for _, held in self.jobs.values()), *self.hidden])
        names = [self.node, *alike]
        nodes = [Node(name, "MIXED", gpus=node_gpus(self.gres or f"gpu:a100:{self.total}", used)) for name in names]
        jobs = [job for job, _ in self.jobs.values()]
        jobs = [structs.replace(job, node_list=",".join(names)) for job in jobs] if alike else jobs
        controller = Controller(self.private_data, "slurm")
        whole = Snapshot(nodes, [], jobs, controller=controller)
        snapshots, readings = Latest(), Latest()
        snapshots.put(time - snapshot_age, structs.replace(whole, **snapshot), fresh_for=600)
        context = replace(Context.open(self.folder, once=True), host="head")
        gpu = GpuSettings(source="ssh", jobs=self.settings)
        task = build("jobs", gpu, context, slurm=self.slurm, snapshots=snapshots, readings=readings, source=self._show)
        for other in others:
            readings.put(other.time, [other], fresh_for=600)
        if source:
            with suppress(Failure):
                cards = SimpleNamespace(timestamped=False, read=source)
                gpus = GpuCollector(
                    cards, context.state, readings, 600, ClusterPoints(context.state, "head", "head", 60)
                )
                list(one_round(gpus, time))
        else:
            readings.put(time, [reading or NodeReading(self.node, time, self.cards)], fresh_for=600)
        points, self.failure = [], None
        self.interval = task.interval
        try:
            points.extend(one_round(task.collector, time))
        except Failure as failure:
            self.failure = str(failure)
        return encode(points)

    def round(self, seconds, **options):
        return parse(self.lines(seconds, **options))

    def rounds(self, first, last):
        """A round each minute. Returns the last."""
        return [self.round(seconds) for seconds in range(first, last + 1, 60)][-1]


def assigned(lines):
    """By Slurm's index: job, card and state."""
    rows = select(lines, "gpu_job")
    return {int(row.tags["idx"]): (row.fields["job"], row.fields.get("uuid"), row.fields["state"]) for row in rows}
