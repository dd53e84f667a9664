"""One run's figures, from Slurm and from what the exporter has stored."""

from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from exporter.core.advice import GpuUse, Use
from exporter.reports.job.gpus import Gpu, GpuLines
from exporter.reports.job.nodes import NodeUse
from exporter.reports.waste.job import GpuFigures
from exporter.sources.slurm.accounting.records import Run
from exporter.sources.slurm.job.records import JobRun, Obstacles
from exporter.store.store import Window

_LAST_ROUND_SECONDS = 180


@dataclass
class RunFigures:
    job: JobRun
    window: Window | None  # in which it ran
    node_names: list[str]
    nodes: dict[str, NodeUse] = field(default_factory=dict)
    gpus: dict[Gpu, GpuFigures] = field(default_factory=dict)
    gpu_lines: dict[Gpu, GpuLines] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    running_use: tuple[float, int] | None = None  # from sstat
    obstacles: Obstacles | None = None

    @property
    def run(self) -> Run:
        return self.job.run

    def _whole_run(self, name: str) -> list[float]:
        """This figure of each node, if each was read until about the run's end."""
        if not self.window or not self.nodes or len(self.nodes) < len(self.node_names):
            return []
        length = self.window.end - self.window.start
        lag = max(0.05 * length, _LAST_ROUND_SECONDS) if not self.run.end else min(0.2 * length, max(0.05 * length, 90))
        read = [getattr(node, name) for node in self.nodes.values() if node.read_until >= self.window.end - lag]
        return read if len(read) == len(self.nodes) and None not in read else []

    @property
    def cpus_used(self) -> float | None:
        """The mean. Slurm has the last seconds too, and a cgroup also what runs outside the steps."""
        run, known = self.run, [sum(rates)] if (rates := self._whole_run("cpus_used")) else []
        if run.end and run.cpu_time and run.elapsed:
            slurms = run.cpu_time / run.elapsed
            return known[0] if known and known[0] > 1.5 * slurms else slurms
        if not known and self.running_use and run.elapsed:
            return (self.running_use[0] + (run.cpu_time or 0)) / run.elapsed
        return known[0] if known else None

    @property
    def memory_peak(self) -> int | None:
        """Of all nodes together. Ours is without the page cache, but misses the moment of an OOM kill."""
        if (peaks := self._whole_run("memory_peak")) and not (
            self.run.state == "out_of_memory" and self.run.memory_peak
        ):
            return int(sum(peaks))
        return self.run.memory_peak if self.run.end else self.running_use and self.running_use[1]

    @property
    def oom_kills(self) -> int | None:
        counts = [node.oom_kills for node in self.nodes.values() if node.oom_kills is not None]
        return sum(counts) if counts else None

    @property
    def gpu_utilization(self) -> float | None:
        means = [gpu.mean_utilization for gpu in self.gpus.values() if gpu.mean_utilization is not None]
        return fmean(means) if means else None

    @property
    def gpu_energy(self) -> float | None:
        return sum(gpu.energy or 0 for gpu in self.gpus.values()) or None

    @property
    def idle_nodes(self) -> list[str]:
        """Those whose CPUs and GPUs did next to nothing while another node worked."""
        working = {node for (node, _), gpu in self.gpus.items() if gpu.mean_utilization != 0}
        rates = self._whole_run("cpus_used")
        if max(rates, default=0) < 0.5 or len(self.gpus) < self.run.gpus:
            return []
        return [node for node, rate in zip(self.nodes, rates, strict=True) if rate < 0.05 and node not in working]

    def _most_memory_at_once(self) -> int:
        """Slurm's figure is of one step, but steps may overlap."""
        changes = sorted(
            change for step in self.job.steps for change in ((step.start, step.memory), (step.end or 0, -step.memory))
        )
        return max([self.run.memory_peak or 0, *accumulate(change for _, change in changes)])

    def use(self) -> Use:
        """Only the figures that are safe to advise on."""
        run, peaks = self.run, self._whole_run("memory_peak")
        # A launcher that reaches the other nodes by ssh hides their use from Slurm.
        counted = run.end and (run.nodes == 1 or any(step.nodes > 1 for step in self.job.steps))
        return Use(
            run.state,
            run.elapsed,
            run.time_limit,
            run.nodes or 1,
            self.job.tasks,
            run.cpus,
            self.cpus_used if counted or self._whole_run("cpus_used") else None,
            sum(self._whole_run("cpus_peak")) or None,
            run.memory and run.memory // (run.nodes or 1),
            int(max(peaks)) if peaks else self._most_memory_at_once() if counted and run.memory_peak else None,
            self.oom_kills or 0,
            run.gpus,
            [
                GpuUse(
                    gpu.seen_seconds,
                    gpu.mean_utilization,
                    (gpu.idle_seconds or 0) - (gpu.instant_idle_seconds or 0),
                    gpu.stalled_seconds or 0,
                    gpu.memory_peak,
                    gpu.memory_total,
                )
                for gpu in self.gpus.values()
                if gpu.mean_utilization is not None
            ],
            self.idle_nodes,
        )
