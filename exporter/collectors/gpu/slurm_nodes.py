"""What Slurm says about GPU nodes: which there are, and what each should have."""

from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.core.state import State
from exporter.sources.devices.records import Expected
from exporter.sources.slurm.snapshot import Snapshot


class SlurmNodes:
    def __init__(self, snapshots: Latest[Snapshot] | None, state: State) -> None:
        self._snapshots = snapshots
        self._remembered = state.file("gpu-nodes", list[str])

    def nodes(self) -> tuple[dict[str, Expected], set[str]] | None:
        """Each node with GPUs, and those among them that are asleep or DOWN. None without a fresh snapshot."""
        if not (latest := self._snapshots and self._snapshots.get()):
            return None
        nodes = [node for node in latest.record.nodes if node.gpus.total]
        expected = {node.name: Expected(node.gpus.total, node.gpus.mig) for node in nodes}
        return expected, {node.name for node in nodes if node.asleep or node.base_down}

    def to_visit(self) -> list[str]:
        """While Slurm does not answer, the nodes that it last named: its outage should not stop the GPU readings."""
        before = self._remembered.load()
        if known := self.nodes():
            if (names := sorted(known[0].keys() - known[1])) != before:
                self._remembered.save(names)
            return names
        if before is None:
            fix = (
                "see the error of the slurm collector"
                if self._snapshots
                else "Slurm is not collected in this run; use --only slurm,gpu and leave slurm.collect on"
            )
            raise Failure(f"no GPU node list from Slurm: {fix}, or set gpu.nodes")
        return before
