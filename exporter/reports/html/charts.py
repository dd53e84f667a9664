"""Charts as inline SVG, which needs no script, prints sharply, and passes mail filters."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from html import escape
from itertools import cycle, pairwise
from statistics import median
from typing import NamedTuple

from exporter.core.times import DAY
from exporter.core.wording import number

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2", "#ca8a04")
GREY = "#94a3b8"

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 900, 190, 62, 8, 22
_FLOOR = _HEIGHT - _BOTTOM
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


def _axis(highest: float) -> tuple[float, list[str]]:
    """The height of one unit, and the grid."""
    step = _axis_step(highest or 1)
    ticks = math.ceil((highest or 1) / step)
    scale, shapes = (_FLOOR - _TOP) / (ticks * step), []
    for tick in range(ticks + 1):
        y = _FLOOR - tick * step * scale
        shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick * step:,.10g}</text>')
    return scale, shapes


def _label(x: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{_HEIGHT - 6}" text-anchor="middle">{escape(text)}</text>'


def _figure(title: str, shapes: Sequence[str], entries: Sequence[tuple[str, str]]) -> str:
    svg = f'<svg viewBox="0 0 {_WIDTH + 40} {_HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    return f"<section><h2>{escape(title)}</h2>{svg}{legend(entries)}</section>"


def stacked_columns(title: str, labels: Sequence[str], parts: Sequence[Part], missing: Sequence[bool]) -> str:
    """A column for each label. One that is `missing` some data has a shaded background."""
    scale, grid = _axis(max(map(sum, zip(*(part.values for part in parts), strict=True)), default=0))
    slot = (_WIDTH - _LEFT) / len(labels)
    shapes = [
        f'<rect class="missing" x="{_LEFT + at * slot:.1f}" y="{_TOP}" width="{slot:.1f}" height="{_FLOOR - _TOP}"/>'
        for at in range(len(labels))
        if missing[at]
    ] + grid
    for at, label in enumerate(labels):
        x, top = _LEFT + at * slot, float(_FLOOR)
        for name, colour, values in parts:
            if values[at] > 0:
                top -= values[at] * scale
                shapes.append(
                    f'<rect x="{x + slot * 0.12:.1f}" y="{top:.1f}" width="{slot * 0.76:.1f}" '
                    f'height="{values[at] * scale:.1f}" fill="{colour}">'
                    f"<title>{escape(f'{label}, {name}: {number(values[at])}')}</title></rect>"
                )
        if at % math.ceil(len(labels) / _LABELS) == 0:
            shapes.append(_label(x + slot / 2, label))
    entries = [(part.name, part.colour) for part in parts if any(part.values)]
    return _figure(title, shapes, entries + [("data missing", "#fef3c7")] * any(missing))


def time_lines(
    title: str, start: float, end: float, lines: Mapping[str, Sequence[tuple[float, float]]], limit: float | None
) -> str:
    """Each line is its times and values, and breaks where a reading is missing. `limit` is what the job held."""
    scale, shapes = _axis(max(limit or 0, *(value for line in lines.values() for _, value in line)))
    pace, entries = (_WIDTH - _LEFT) / max(end - start, 1), []
    if limit:
        shapes.append(
            f'<path d="M{_LEFT} {_FLOOR - limit * scale:.1f}H{_WIDTH}" stroke="{GREY}" stroke-dasharray="5"/>'
        )
    for (name, line), colour in zip(lines.items(), cycle(COLOURS)):
        longest = 2.5 * median([later[0] - earlier[0] for earlier, later in pairwise(line)] or [0])
        path = "".join(
            f"{'L' if 0 < time - before <= longest else 'M'}{_LEFT + max(time - start, 0) * pace:.1f} "
            f"{_FLOOR - value * scale:.1f}h0"
            for (before, _), (time, value) in pairwise([line[0], *line])
        )
        shapes.append(f'<path d="{path}" stroke="{colour}"><title>{escape(name)}</title></path>')
        entries.append((name, colour))
    form = "%H:%M:%S" if end - start < 600 else "%H:%M" if end - start < DAY else "%-d %b %H:%M"
    times = (start + (end - start) * at / 6 for at in range(7))
    shapes += [_label(_LEFT + (time - start) * pace, datetime.fromtimestamp(time).strftime(form)) for time in times]
    return _figure(title, shapes, entries if len(entries) <= _LABELS else [])


def shares(title: str, parts: Sequence[tuple[str, str, int]]) -> str:
    """One bar, from each part's name, colour and count."""
    total, parts = sum(part[2] for part in parts), [part for part in parts if part[2]]
    bar = "".join(f'<span style="flex:{many};background:{colour}"></span>' for _, colour, many in parts)
    entries = [(f"{name}: {many:,} ({many / total:.1%})", colour) for name, colour, many in parts]
    return f'<section><h2>{escape(title)}</h2><div class="shares">{bar}</div>{legend(entries)}</section>'
