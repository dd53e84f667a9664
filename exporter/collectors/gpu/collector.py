"""Turns each round's readings, from whatever source, into points."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Protocol

from exporter.collectors.gpu.cards import CARD, card_points
from exporter.collectors.gpu.cluster import ClusterPoints
from exporter.collectors.gpu.health import health_points
from exporter.core.contracts import Round
from exporter.core.counters import Baseline
from exporter.core.energy import counter_step
from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.core.points import Point
from exporter.core.state import State
from exporter.sources.devices.records import Expected, Fault, NodeReading


class Source(Protocol):
    timestamped: bool  # its readings have times of their own, rather than the round's

    def read(self, round: Round) -> Iterable[tuple[NodeReading, Expected | None]]:
        """Each node, also one that failed, with what Slurm has on it. Raises Failure if it cannot even tell which."""

    def close(self) -> None: ...


def require_one_read(nodes: list[NodeReading]) -> None:
    """One failed node among many is a point; when all have failed, the source has."""
    if nodes and all(node.fault not in (None, Fault.RELEASED) for node in nodes):
        commonest = Counter(node.fault for node in nodes).most_common(1)[0][0]
        first = min((node for node in nodes if node.fault is commonest), key=lambda node: node.node)
        among = f"none of {len(nodes)} nodes could be read; " if len(nodes) > 1 else ""
        raise Failure(f"{among}{first.node}: {first.error}")


class GpuCollector:
    def __init__(
        self,
        source: Source,
        state: State,
        readings: Latest[list[NodeReading]],
        fresh_for: float,
        cluster: ClusterPoints,
    ) -> None:
        """Each round's readings go in `readings`, for `fresh_for` seconds."""
        self._source = source
        self._counters = Baseline(state, "gpu-energy", dict[str, float])
        self._readings = readings
        self._fresh_for = fresh_for
        self._cluster = cluster

    def collect(self, round: Round) -> Iterator[Point]:
        before = self._counters.load()
        nodes, complete = [], False
        counters: dict[str, float] = {}
        cards: list[Point] = []
        waiting = []  # the nodes with energy counters, until it is known whether this round counts their increase
        try:
            for node, expected in self._source.read(round):
                nodes.append(node)
                if own := {card.uuid: card.energy for card in node.cards if card.energy is not None}:
                    counters |= own
                    waiting.append((node, expected))
                else:
                    yield from self._points(node, expected, round.time, {}, cards)
            complete = True
        finally:
            # Also after a failure, so that nobody takes the round before for this one.
            self._readings.put(round.time, nodes, fresh_for=self._fresh_for, complete=complete)
        earlier = before.counters if before else {}
        counts = bool(counters) and self._counters.claim(before, round)
        for node, expected in waiting:
            yield from self._points(node, expected, round.time, earlier if counts else {}, cards)
        if counts:
            self._counters.advance(round, earlier | counters)
        yield from self._cluster.points(cards, {node.node for node in nodes}, round)
        require_one_read(nodes)

    def _points(
        self, node: NodeReading, expected: Expected | None, time: float, counters: dict[str, float], cards: list[Point]
    ) -> Iterator[Point]:
        """Its points of `gpu_card` are also added to `cards`."""
        for card in node.cards:
            counted = card.energy is not None and card.uuid in counters
            step = counter_step(counters[card.uuid], card.energy or 0) if counted else None
            for point in card_points(node.node, node.time, card, step):
                if point.measurement is CARD:
                    cards.append(point)
                yield point
        yield from health_points(node, time, expected, timestamped=self._source.timestamped)

    def close(self) -> None:
        self._source.close()
