"""The table panel. Its widths are chosen so that no text is cut on a screen of 1280 pixels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as model

from tools.grafana.links import Target
from tools.grafana.panels import COUNT, PLAIN, Levels, Query, Words, in_words, new_panel, thresholds
from tools.grafana.time_range import outermost

NONE = "none reported"
YES_IS_BAD: Words = {0: ("no", "text"), 1: ("yes", "red")}
_DATE, _DATE_WIDTH = "time:YYYY-MM-DD HH:mm", 140


class Column(NamedTuple):
    expression: str
    unit: str | None = COUNT  # None for text
    width: int | None = None  # in pixels; the columns without one share the rest equally
    levels: Levels | None = None
    words: Words | None = None
    opens: tuple[Target, str] | None = None  # a dashboard, and its variable that takes the cell
    decimals: int | None = None
    bar: bool = False  # a share, drawn as a bar


def number(field: str, unit: str = COUNT, width: int | None = None, *, levels: Levels | None = None) -> Column:
    return Column(f'"{field}"', unit, width, levels)


def text(field: str, width: int | None = None, *, opens: tuple[Target, str] | None = None) -> Column:
    """It wraps, and its column can be filtered."""
    return Column(f'"{field}"', None, width, opens=opens)


def name(tag: str, dashboard: str | None = None, carries: str = "") -> Column:
    """Of a node, host or user, which opens on `dashboard`."""
    return text(tag, 160, opens=(Target(dashboard, carries=carries), tag) if dashboard else None)


JOB = text("job", 130, opens=(Target("job"), "job"))


def state(field: str, words: Words, width: int | None = None) -> Column:
    return Column(f'"{field}"', width=width, words=words)


def moment(field: str) -> Column:
    return Column(f'"{field}" * 1000', _DATE, _DATE_WIDTH)


def duration(field: str, width: int = 100) -> Column:
    return Column(f'"{field}"', "s", width, decimals=1)


def share(part: str, whole: str, width: int | None = None) -> Column:
    return Column(f'"{part}" / "{whole}"', "percentunit", width, decimals=0, bar=True)


def _properties(column: Column) -> list[model.DynamicConfigValue]:
    found: dict[str, object] = {"unit": column.unit, "custom.width": column.width}
    found["decimals"] = 0 if column.unit == COUNT and column.decimals is None else column.decimals
    if column.unit is None:
        found |= {"custom.wrapText": True, "custom.filterable": True, "custom.align": "left"}
    if column.levels:
        found["thresholds"] = thresholds(column.levels).build()
    if column.words:
        found |= {"mappings": [in_words(column.words)], "custom.align": "left"}
    if column.levels or column.words:
        found["custom.cellOptions"] = {"type": "color-text"}
    if column.bar:
        found |= {"min": 0, "max": 1, "color": {"mode": "fixed", "fixedColor": "blue"}, "custom.align": "left"}
        found["custom.cellOptions"] = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
    if column.opens:
        target, variable = column.opens
        url = target.url(f"var-{variable}=${{__value.raw:percentencode}}")
        found["links"] = [{"title": f"Show this {variable}", "url": url}]
    return [model.DynamicConfigValue(key, value) for key, value in found.items() if value is not None]


def listing(
    title: str,
    description: str,
    columns: Mapping[str, str | Column],
    source: str,
    *conditions: str,
    order: Sequence[str],
    time: str | None = None,
    newest: int | None = None,
    empty: str = "no data",
    height: int = 7,
) -> table.Panel:
    """A column is the name of a count in `source`, or a Column. `order` has titles, with `-` for descending.

    `time` is a title for the points' own time, and `newest` the most points to list. Tags are selected as columns,
    because Grafana puts those of a GROUP BY in a different order each time.
    """
    full = {heading: number(one) if isinstance(one, str) else one for heading, one in columns.items()}
    query = outermost({heading: column.expression for heading, column in full.items()}, source, *conditions)
    if newest:
        query += f" ORDER BY time DESC LIMIT {newest}"
    arrangement = {
        "excludeByName": {} if time else {"Time": True},
        "indexByName": {heading: place for place, heading in enumerate([*full, "Time"])},
        "renameByName": {"Time": time} if time else {},
    }
    panel = (
        new_panel(table.Panel(), title, description, Query(query, "table", alias=""))
        .height(height)
        .no_value(empty)
        .thresholds(thresholds(PLAIN))
        .min_width(50)
        .with_transformation(model.DataTransformerConfig("organize", options=arrangement))
        .sort_by([options.TableSortByFieldState().display_name(by.lstrip("-")).desc(by[0] == "-") for by in order])
    )
    # The panel's text for no value is meant for an empty table, not for an empty cell.
    cells = {"noValue": "-", "custom.wrapHeaderText": True}
    panel.override_by_regexp("/.*/", [model.DynamicConfigValue(key, value) for key, value in cells.items()])
    for heading, column in (full | ({time: Column("", _DATE, _DATE_WIDTH)} if time else {})).items():
        panel.override_by_name(heading, _properties(column))
    return panel
