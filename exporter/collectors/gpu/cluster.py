"""What an overview needs of all cards, in so few series that it stays quick on a cluster of any size."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from exporter.collectors.gpu.cards import CARD
from exporter.core.contracts import Round
from exporter.core.points import Field, Kind, Measurement, Point, Value
from exporter.core.series import shared, sparse
from exporter.core.state import State

HOT = 80  # °C
_MINUTE = 60
_LONGEST_STEP_SECONDS = 330  # of rounds from cron, whose period the config need not say. A longer one is a gap.

_VIEW = {"view": "As in `gpu_job`. Never sum across views: they may report the same card."}
# By field of `gpu_card`, the fields for its sum and for the number of cards that have it.
SUMS = {
    "utilization_mean": ("utilization_sum", "utilization_count"),
    "sm_activity": ("sm_activity_sum", "sm_activity_count"),
    "tensor_activity": ("tensor_activity_sum", "tensor_activity_count"),
    **{f"throttled_{why}": (f"throttled_{why}_sum", "throttled_count") for why in ("power", "thermal", "hardware")},
}


def _sum_fields() -> Iterator[tuple[str, Field]]:
    for name, (total, count) in SUMS.items():
        field = CARD.fields[name]
        yield total, Field(field.type, f"The sum of `{name}` in `gpu_card`.", field.unit, kind=Kind.DELTA)
        yield count, Field(int, f"The cards that gave `{count.removesuffix('_count')}`.", kind=Kind.DELTA)


CLUSTER = Measurement(
    "gpu_cluster",
    "Sums over the cards that an exporter read in a round. All exporters write to one series, each at nanoseconds of "
    "its own within a second of the round's time. For a mean over any time, divide a sum by the sum of its count.",
    tags=_VIEW,
    fields={
        **dict(_sum_fields()),
        "temperature_peak": Field(float, "The highest core temperature of any card.", "°C", kind=Kind.PEAK),
    },
    metrics=None,
)
ENERGY = Measurement(
    "gpu_cluster_energy",
    "One point from each exporter for each minute, whatever its interval, in one series like `gpu_cluster`. The sum "
    "of a minute, divided by 60, is the power of all cards.",
    tags=_VIEW,
    fields={"energy": Field(int, "The sum of `power_mean` in `gpu_card`, times a minute.", "J", kind=Kind.DELTA)},
    metrics=None,
)

_SIGNS = (
    *("samples", "temperature_peak", "throttled_thermal", "throttled_hardware", "ecc_corrected", "ecc_uncorrected"),
    *("pcie_width", "pcie_width_max", "pcie_replays"),
)
ATTENTION = Measurement(
    "gpu_card_attention",
    f"A part of `gpu_card`, for each card that is at {HOT} °C or more, is slowed by heat or by the hardware, has ECC "
    "errors or PCIe replays, or lacks PCIe lanes. When that ends, the card gets one more point.",
    tags={tag: CARD.tags[tag] for tag in ("node", "index")},
    fields={name: CARD.fields[name] for name in _SIGNS},
    rollup=None,
    metrics=None,
)


def _needs_attention(card: Mapping[str, Any]) -> bool:
    return bool(
        (card.get("temperature_peak") or 0) >= HOT
        or card.get("throttled_thermal")
        or card.get("throttled_hardware")
        or card["ecc_corrected"]
        or card["ecc_uncorrected"]
        or card["pcie_replays"]
        or (card["pcie_width"] is not None and card["pcie_width"] < (card["pcie_width_max"] or 0))
    )


def _known(cards: Sequence[Point], field: str) -> list[Any]:
    return [value for card in cards if (value := card.fields.get(field)) is not None]


def _sums(cards: Sequence[Point]) -> dict[str, Value]:
    fields: dict[str, Value] = {"temperature_peak": max(_known(cards, "temperature_peak"), default=None)}
    for name, (total, count) in SUMS.items():
        if values := _known(cards, name):
            fields[total], fields[count] = round(sum(values), 2), len(values)
    return fields


class _Saved(msgspec.Struct):
    time: float = 0  # of the last round
    listed: set[str] = set()  # the cards that needed attention then


class ClusterPoints:
    def __init__(self, state: State, host: str, view: str, interval: float) -> None:
        self._file = state.file(f"gpu-cluster-{view}", _Saved)
        self._host = host
        self._view = view
        self._interval = interval

    def points(self, cards: Sequence[Point], nodes: Collection[str], round: Round) -> Iterator[Point]:
        """`cards` are the round's points of `gpu_card`, and `nodes` all that it tried to read."""
        saved = self._file.load() or _Saved()
        listed = {card for card in saved.listed if card.split()[0] in nodes}
        yield from sparse(ATTENTION, cards, _needs_attention, listed)
        if cards:
            yield shared(CLUSTER, round.time, self._host, self._view, fields=_sums(cards))
        if watts := _known(cards, "power_mean"):
            for minute in self._minutes(saved.time, round.time):
                yield shared(ENERGY, minute * _MINUTE, self._host, self._view, fields={"energy": sum(watts) * _MINUTE})
        if cards or saved.time:
            round.on_commit(lambda: self._file.save(_Saved(round.time, listed)))

    def _minutes(self, before: float, now: float) -> range:
        """Those that have begun since the round before. A minute that is written again replaces its own point."""
        joined = 0 <= now - before <= max(_LONGEST_STEP_SECONDS, 1.5 * self._interval)
        last = int(now // _MINUTE)
        return range(int(before // _MINUTE) + 1 if joined else last, last + 1)
