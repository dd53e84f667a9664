"""A collector that does what a test tells it, an output that keeps lines, and a round without the runner."""

from contextlib import closing

from exporter.collectors import plugins
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.plugin import BuildContext
from exporter.core.points import Field, Measurement, encode

PROBE = Measurement("probe", "", tags={"source": ""}, fields={"value": Field(int, "")})


class Scripted:
    def __init__(self, collect=None, gate=None):
        self.stamps = []
        self.closed = False
        self._collect = collect or (lambda round: [PROBE.point(round.time, "scripted", value=1)])
        self._gate = gate

    def collect(self, round):
        self.stamps.append(round.time)
        if self._gate:
            self._gate.wait(120)
        return self._collect(round)

    def close(self):
        self.closed = True


class Lines(list):
    def write(self, task, points):
        self.extend(encode(points))


def one_round(collector, time, seconds=60):
    """Yields its points. As in the runner, what it registered is committed also when it then fails."""
    with closing(Round(time, Deadline(seconds))) as round:
        try:
            yield from collector.collect(round)
        finally:
            for callback in round.callbacks:
                callback()


def build(name, settings, context, *, source=None, slurm=None, **records):
    """A plugin's one task, at an interval of a minute. `records` are `snapshots` and `readings`."""
    (plugin,) = (plugin for plugin in plugins() if plugin.name == name)
    shared = {{"snapshots": "slurm", "readings": "gpu"}[key]: latest for key, latest in records.items()}
    (task,) = plugin.build(settings, BuildContext(context, 60, {"slurm": slurm}, {name: source}, shared))
    return task
