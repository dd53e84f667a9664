"""Charts as inline SVG, which needs no script, prints sharply, and passes mail filters."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from exporter.reports.usage.formats import amount

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2", "#ca8a04")
GREY = "#94a3b8"

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 900, 190, 62, 8, 22
_LABELS = 16


class Part(NamedTuple):
    name: str
    colour: str
    values: Sequence[float]


def legend(entries: Sequence[tuple[str, str]]) -> str:
    items = "".join(f'<li><i style="background:{colour}"></i>{escape(name)}</li>' for name, colour in entries)
    return f'<ul class="legend">{items}</ul>'


def _axis_step(highest: float) -> float:
    """A round number, of which four or fewer reach `highest`."""
    power = 10.0 ** math.floor(math.log10(highest / 4))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= highest)


def stacked_columns(title: str, labels: Sequence[str], parts: Sequence[Part], missing: Sequence[bool]) -> str:
    """A column for each label. One that is `missing` some data has a shaded background."""
    highest = max(map(sum, zip(*(part.values for part in parts), strict=True)), default=0) or 1
    step = _axis_step(highest)
    ticks, floor = math.ceil(highest / step), _HEIGHT - _BOTTOM
    scale, slot = (floor - _TOP) / (ticks * step), (_WIDTH - _LEFT) / len(labels)
    shapes = [
        f'<rect class="missing" x="{_LEFT + at * slot:.1f}" y="{_TOP}" width="{slot:.1f}" height="{floor - _TOP}"/>'
        for at in range(len(labels))
        if missing[at]
    ]
    for tick in range(ticks + 1):
        y = floor - tick * step * scale
        shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick * step:,.10g}</text>')
    for at, label in enumerate(labels):
        x, top = _LEFT + at * slot, float(floor)
        for name, colour, values in parts:
            if values[at] > 0:
                top -= values[at] * scale
                shapes.append(
                    f'<rect x="{x + slot * 0.12:.1f}" y="{top:.1f}" width="{slot * 0.76:.1f}" '
                    f'height="{values[at] * scale:.1f}" fill="{colour}">'
                    f"<title>{escape(f'{label}, {name}: {amount(values[at])}')}</title></rect>"
                )
        if at % math.ceil(len(labels) / _LABELS) == 0:
            shapes.append(f'<text x="{x + slot / 2:.1f}" y="{_HEIGHT - 6}" text-anchor="middle">{escape(label)}</text>')
    entries = [(part.name, part.colour) for part in parts if any(part.values)]
    entries += [("data missing", "#fef3c7")] * any(missing)
    svg = f'<svg viewBox="0 0 {_WIDTH + 20} {_HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    return f"<section><h2>{escape(title)}</h2>{svg}{legend(entries)}</section>"


def shares(title: str, parts: Sequence[tuple[str, str, int]]) -> str:
    """One bar, from each part's name, colour and count."""
    total, parts = sum(part[2] for part in parts), [part for part in parts if part[2]]
    bar = "".join(f'<span style="flex:{number};background:{colour}"></span>' for _, colour, number in parts)
    entries = [(f"{name}: {number:,} ({number / total:.1%})", colour) for name, colour, number in parts]
    return f'<section><h2>{escape(title)}</h2><div class="shares">{bar}</div>{legend(entries)}</section>'
