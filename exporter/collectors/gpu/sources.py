"""Joins each way of reading GPUs to what Slurm knows about the nodes."""

from collections.abc import Iterator

from exporter.collectors.gpu.slurm_nodes import SlurmNodes
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.errors import ConfigError, Failure
from exporter.core.latest import Latest
from exporter.sources.devices.records import Expected, Fault, NodeFailure, NodeReading
from exporter.sources.devices.registry import local_reader
from exporter.sources.devices.remote.files import FilesReader
from exporter.sources.devices.sampler import Sampler
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.local_node import LocalNode
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot

Nodes = Iterator[tuple[NodeReading, Expected | None]]


def _named(settings: GpuSettings) -> list[str] | None:
    if not settings.nodes:
        return None
    from exporter.sources.devices.remote.hosts import expand

    return expand(settings.nodes)


class LocalSource:
    timestamped = False

    def __init__(self, settings: GpuSettings, local_node: LocalNode, slurm_nodes: SlurmNodes, context: Context) -> None:
        self._source = settings.source
        self._local_node = local_node
        self._slurm_nodes = slurm_nodes
        keep_open = settings.keep_open and not context.once
        reader = local_reader(
            settings.source,
            children=context.children,
            state=context.state,
            nvidia_smi=settings.nvidia_smi,
            npu_smi=settings.npu_smi,
            xids=keep_open,
        )
        self._sampler = Sampler(
            reader, context.state, period=settings.sample_interval, keep_open=keep_open, timeout=settings.timeout
        )
        self.release = self._sampler.release

    def read(self, round: Round) -> Nodes:
        name, expected = self._local_node.get(round.deadline)
        try:
            reading = self._sampler.read(round.deadline).of(name, round.time)
        except NodeFailure as failure:
            reading = NodeReading.failed(name, round.time, failure)
            if failure.fault is Fault.NO_DRIVER and self._source == "auto":
                reading.error = f'{failure}; on a head node, set source = "ssh" under [gpu] to read the GPU nodes'
        known = self._slurm_nodes.nodes()
        yield reading, known[0].get(name) if known else expected

    def close(self) -> None:
        self._sampler.close()


class SshSource:
    timestamped = False

    def __init__(self, settings: GpuSettings, slurm_nodes: SlurmNodes, context: Context) -> None:
        from exporter.sources.devices.remote.ssh import SshReader

        self._nodes = _named(settings)
        self._slurm_nodes = slurm_nodes
        self._reader = SshReader(settings, context)

    def read(self, round: Round) -> Nodes:
        expected, _ = self._slurm_nodes.nodes() or ({}, set())
        for reading in self._reader.read(self._nodes or self._slurm_nodes.to_visit(), round.time, round.deadline):
            yield reading, expected.get(reading.node)

    def close(self) -> None:
        self._reader.close()


class FilesSource:
    timestamped = True

    def __init__(self, settings: GpuSettings, slurm_nodes: SlurmNodes, context: Context) -> None:
        assert settings.directory
        self._folder = settings.directory
        self._nodes = _named(settings)
        self._slurm_nodes = slurm_nodes
        self._reader = FilesReader(settings.directory, settings.stale_after, context.children)

    def read(self, round: Round) -> Nodes:
        known = self._slurm_nodes.nodes()
        expected, offline = known or ({}, set())
        if self._nodes:
            offline = set()
        seen = set()
        for reading in self._reader.read(self._nodes, round.time, round.deadline):
            seen.add(reading.node)
            if reading.fault is not Fault.STALE or reading.node not in offline:
                yield reading, expected.get(reading.node)
        absent = NodeFailure(Fault.NO_FILE, f"it has no file in {self._folder}: check the job that drops them")
        for node in sorted(set(self._nodes or expected) - seen - offline):
            yield NodeReading.failed(node, round.time, absent), expected.get(node)
        if not seen and not self._nodes and not expected:
            raise Failure(f"{self._folder} has no file named NODE_EPOCH.csv: check the job that drops them")

    def close(self) -> None:
        self._reader.close()


def open_source(
    settings: GpuSettings, slurm: SlurmSettings | None, context: Context, snapshots: Latest[Snapshot] | None
) -> LocalSource | SshSource | FilesSource:
    slurm_nodes = SlurmNodes(snapshots, context.state)
    if settings.local:
        # Without [slurm] the controller is never asked; where Slurm is collected, its snapshot has the answer.
        counts = bool(slurm and not slurm.collect)
        local_node = LocalNode(settings.node_name, slurm, context, "gpu-own-node", count_gpus=counts)
        return LocalSource(settings, local_node, slurm_nodes, context)
    if settings.source == "files":
        return FilesSource(settings, slurm_nodes, context)
    if not settings.nodes and not slurm:
        raise ConfigError('gpu.nodes: missing: source = "ssh" needs nodes = "gpu[01-16]", or [slurm] to list them')
    return SshSource(settings, slurm_nodes, context)
