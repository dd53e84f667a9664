"""The periods that InfluxDB has for one GPU, cut to the window and counted once."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec import Struct


class Piece(Struct, gc=False):
    """A row of `gpu_job_summary`, or of `gpu_job`, which has the same fields for a period so far."""

    view: str
    until: float
    job: str
    user: str | None
    account: str | None
    partition: str | None
    job_start: int
    job_gpus: int
    since: float
    seen_seconds: float
    idle_seconds: float
    energy: float | None
    energy_estimated: float | None
    instant_idle_seconds: float

    def scale(self, part: float) -> None:
        self.seen_seconds *= part
        self.idle_seconds *= part
        self.instant_idle_seconds *= part
        self.energy = self.energy and self.energy * part
        self.energy_estimated = self.energy_estimated and self.energy_estimated * part

    def drop(self, head: "Piece") -> None:
        """Leave out an earlier tally of the same period."""
        self.since = head.until
        self.seen_seconds = max(self.seen_seconds - head.seen_seconds, 0)
        # Quiet time is credited when it has lasted, so some of it may be from before.
        self.idle_seconds = min(max(self.idle_seconds - head.idle_seconds, 0), self.seen_seconds)
        self.instant_idle_seconds = min(
            max(self.instant_idle_seconds - head.instant_idle_seconds, 0), self.idle_seconds
        )
        self.energy = self.energy and max(self.energy - (head.energy or 0), 0)
        self.energy_estimated = self.energy_estimated and max(self.energy_estimated - (head.energy_estimated or 0), 0)
        if not self.seen_seconds and not self.energy:
            self.energy = self.energy_estimated = None


FIELDS = Piece.__struct_fields__[2:]


def pieces(view: str, rows: Iterable[Sequence[Any]]) -> list[Piece]:
    """From rows of the time in ms and FIELDS. Those that name no job are left out."""
    found = [Piece(view, row[0] / 1000, *row[1:]) for row in rows if row[1] and None not in row[5:10]]
    for piece in found:
        if piece.instant_idle_seconds is None:  # written by 0.1.0, which sampled only on the nodes
            piece.instant_idle_seconds = 0 if view == "node" else piece.idle_seconds
    return found


def once_each(found: Iterable[Piece], start: float, first: Mapping[str, Piece]) -> list[Piece]:
    """`first` has, by view, the GPU's first tally after `start`."""
    latest: dict[tuple[str, float], Piece] = {}
    for piece in found:
        other = latest.setdefault((piece.view, piece.since), piece)
        if other.until < piece.until:
            latest[piece.view, piece.since] = piece
    kept = sorted(latest.values(), key=lambda piece: piece.since)
    for piece in kept:
        if piece.since >= start:
            break
        if (head := first.get(piece.view)) and head.since == piece.since:
            piece.drop(head)
        else:  # the rounds' own points are gone
            piece.scale(max(piece.until - start, 0) / max(piece.until - piece.since, 0.001))
            piece.since = start
    kept.sort(key=lambda piece: piece.since)
    if any(later.since < earlier.until for earlier, later in pairwise(kept)):
        _share_out(kept)
    return kept


def _merit(piece: Piece) -> tuple[float, bool, str]:
    """The one that saw more of its period, and among equals a node's own, which has samples and a counter."""
    return round(piece.seen_seconds / (piece.until - piece.since), 1), piece.view == "node", piece.view


def _share_out(ordered: Sequence[Piece]) -> None:
    """Where periods overlap, the best one counts. Another keeps only what it cannot have seen in that overlap."""
    lasting = [piece for piece in ordered if piece.until > piece.since]
    merits = [_merit(piece) for piece in lasting]
    lost = [0.0] * len(lasting)
    active: list[int] = []
    begun = 0
    for since, until in pairwise(sorted({time for piece in lasting for time in (piece.since, piece.until)})):
        while begun < len(lasting) and lasting[begun].since <= since:
            active.append(begun)
            begun += 1
        active = [at for at in active if lasting[at].until > since]
        for at in sorted(active, key=merits.__getitem__)[:-1]:
            lost[at] += until - since
    for piece, seconds in zip(lasting, lost, strict=True):
        if seconds:
            piece.scale(1 - seconds / piece.seen_seconds if seconds < piece.seen_seconds else 0)
