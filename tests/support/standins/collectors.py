"""A collector that does what a test tells it."""

from exporter.core.points import Field, Measurement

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
