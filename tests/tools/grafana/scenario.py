"""Runs the exporter's parsers and collectors on the scripted replies, as five hosts.

The head node reads Slurm, its accounting, two rooms, and g1, g3 and g4 from afar. g1, g2 and g5 read their own cards,
so g1 is reported twice, and they read their jobs' cgroups. The host lab reads one room.
"""

from dataclasses import replace
from types import SimpleNamespace

from exporter.agent.health import HealthRecorder
from exporter.collectors.gpu.cluster import ClusterPoints
from exporter.collectors.gpu.collector import GpuCollector
from exporter.collectors.internal.collector import PROCESS, internal_task
from exporter.collectors.room.collector import RoomCollector
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.outputs.influxdb.measurements import delivery_point
from exporter.outputs.influxdb.status import DeliveryStatus
from exporter.sources.cgroups.settings import JobUsageSettings
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.records import Activity, Fault, MigInstance, NodeReading, Process, Xid
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.sensors.netatmo.replies import parse_devices
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Source, StaticTransport
from tests.support.standins.collectors import build, one_round
from tests.tools.grafana import cgroups, replies, slurmdbd
from tests.tools.grafana.replies import CHANGE, MINUTES, SLURM_FAILS, STOPPED, at

_SLURM = SlurmSettings(groups={"cpu": ("batch", "debug")})
_SECONDS = {"slurm": 0.5, "gpu": 0.2, "jobs": 0.1, "room": 0.3, "accounting": 0.4, "fairshare": 0.05, "job_usage": 0.01}


def reading(node, minute):
    if node == "g4" and minute >= CHANGE:
        return NodeReading(node, at(minute), fault=Fault.UNREACHABLE, error="no route to host")
    found = parse_gpus(node, at(minute), replies.nvidia_smi(node, minute))
    # What only NVML gives.
    xids = {("g1", 40): [Xid(at(40), 13)], ("g1", 50): [Xid(at(50), 13)] * 2, ("g3", CHANGE): [Xid(at(CHANGE), 79)]}
    found.cards[1].xids = xids.get((node, minute))
    for card in found.cards:
        card.minor = card.index
        card.processes = [Process(4242)] if card.uuid == "GPU-g3-0" and minute >= CHANGE else []
        card.pcie_generation, card.pcie_width, card.pcie_width_max, card.remapped_uncorrectable = 5, 16, 16, 0
        card.ecc_corrected = card.ecc_uncorrected = card.pcie_replays = 0
        if card.uuid == "GPU-g1-1" and minute >= CHANGE:
            card.ecc_corrected, card.pcie_replays, card.pcie_width = 12, 30, 8
        if node == "g1":  # the only one with GPM, and with the evidence for a stall
            load = card.utilization
            card.memory_utilization, card.activity = load / 4, Activity(load, load / 2, load / 10)
        if card.uuid == "GPU-g3-1":
            instance = MigInstance(0, "MIG-a", "3g.40gb", 1, 2**30, 40 * 2**30, Activity(0, 7, 3))
            card.mig, card.instances = True, [instance]
    return found


def _report(host, minute):
    """The head node's backlog drains after the outage, and grows from the change."""
    trouble = host == "head" and minute >= CHANGE
    backlog = 100 * (minute - 210) if trouble else 100 * (25 - minute) if host == "head" and 20 <= minute < 25 else 0
    return DeliveryStatus(
        ok=not trouble,
        last_delivery=at(minute),
        last_error="timed out" if trouble else None,
        last_error_time=None,
        backlog_points=backlog,
        backlog_bytes=0,
        backlog_files=0,
        backlog_since=at(minute - 2) if backlog else None,
        set_aside_points=3 * trouble,
        stored=0,
        refused=7 + 3 * trouble,
        evicted=10 + 4 * trouble,
        damaged=int(trouble),
    )


class Host:
    def __init__(self, name, folder, snapshots, *, nodes=(), rooms=()):
        self.name = name
        self.minute = 0
        context = replace(Context.open(folder / name, once=False, dry=True), host=name)
        tasks = [
            internal_task(
                60,
                context,
                [SimpleNamespace(health=lambda time: [delivery_point(time, name, _report(name, self.minute))])],
            )
        ]
        if name == "head":
            source = Source(StaticTransport(lambda _: replies.slurm(self.minute)), cli_parsers())
            tasks.append(build("slurm", _SLURM, context, snapshots=snapshots, source=source))
            accounting = AccountingSettings(since="1m", delay=0)
            shares = SimpleNamespace(read=lambda _: slurmdbd.standing(self.minute))
            tasks.append(build("accounting", accounting, context, source=slurmdbd.History(lambda: self.minute)))
            tasks.append(build("fairshare", accounting, context, source=shares))
        if nodes:
            readings = Latest()
            cards = SimpleNamespace(
                timestamped=False, read=lambda _: [(reading(one, self.minute), None) for one in nodes]
            )
            settings = GpuSettings(source="ssh" if name == "head" else "nvml")
            cluster = ClusterPoints(context.state, name, settings.view, 60)
            tasks.append(Task("gpu", GpuCollector(cards, context.state, readings, 600, cluster), 60, 30))
            tasks.append(
                build("jobs", settings, context, slurm=_SLURM, snapshots=snapshots, readings=readings, source=self._ask)
            )
        if name in nodes:
            usage = SimpleNamespace(read=lambda *_: cgroups.usage(name, self.minute))
            tasks.append(build("job_usage", JobUsageSettings(), context, source=usage))
        tasks += [Task("room", RoomCollector(room, "netatmo", self._sensor(room)), 60, 30, room) for room in rooms]
        self._tasks = [(task, HealthRecorder(task, context)) for task in tasks]

    def _ask(self, commands, _deadline):
        return [replies.job_details(self.minute, command) for command in commands]

    def _sensor(self, room):
        return SimpleNamespace(read=lambda _: parse_devices(replies.netatmo(room, self.minute))[0])

    def _scripted(self, point):
        """The figures of this process would be the test's own."""
        if point.measurement is not PROCESS:
            return point
        memory = 50_000_000 + 1000 * self.minute if self.name == "head" else 30_000_000
        cpu_time = self.minute * (3.0 if self.name == "head" else 0.6)
        return point._replace(fields={**point.fields, "memory": memory, "cpu_time": cpu_time})

    def round(self, minute):
        self.minute = minute
        for task, health in self._tasks:
            error = None
            try:
                yield from map(self._scripted, one_round(task.collector, at(minute)))
            except Failure as failure:
                error = str(failure)
            if task.reports_health:
                yield health.finished(at(minute), _SECONDS[task.name] * (2 if self.name == "head" else 1), 0, error)


def points(folder):
    snapshots = Latest()
    head = Host("head", folder, snapshots, nodes=("g1", "g3", "g4"), rooms=("zbox", "hall (1/2)"))
    lasting = [head, *(Host(name, folder, snapshots, nodes=(name,)) for name in ("g1", "g2"))]
    stopping = [Host("g5", folder, snapshots, nodes=("g5",)), Host("lab", folder, snapshots, rooms=("annex",))]
    for minute in MINUTES:
        for host in lasting + (stopping if minute < STOPPED else []):
            yield from host.round(minute)
    yield from head.round(SLURM_FAILS)
