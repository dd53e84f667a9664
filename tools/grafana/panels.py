"""The three kinds of panel: a figure, a graph and a table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from tools.grafana.influxql import select

DATASOURCE = common.DataSourceRef("influxdb", "${datasource}")

Panel = stat.Panel | timeseries.Panel | table.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, table.Panel)

Levels = Mapping[float | None, str]  # from each threshold to the colour that starts there
PLAIN: Levels = {None: "text"}
ANY_IS_BAD: Levels = {None: "green", 1: "red"}
ANY_IS_ODD: Levels = {None: "green", 1: "orange"}
Words = Mapping[int, tuple[str, str]]  # from a value to its text and colour

COUNT = "locale"
# For a graph that reads a series of every GPU or host: its cost is their number times its steps.
FEW_STEPS = 36


class Query(Dataquery, Builder[Dataquery]):
    """The SDK has no InfluxDB query. It is its own builder."""

    def __init__(self, text: str, result_format: str = "time_series", alias: str = "$col") -> None:
        self._model = {"query": text, "rawQuery": True, "resultFormat": result_format, "alias": alias}

    def build(self) -> "Query":
        return self

    def to_json(self) -> dict[str, object]:
        return {"refId": "A", "datasource": DATASOURCE, **self._model}


def _panel(panel: P, title: str, description: str, query: Query) -> P:
    return panel.title(title).description(description).datasource(DATASOURCE).with_target(query)


def _thresholds(levels: Levels) -> ThresholdsConfig:
    steps = [model.Threshold(value, colour) for value, colour in levels.items()]
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _in_words(words: Words) -> model.ValueMap:
    return model.ValueMap({str(value): model.ValueMappingResult(*result) for value, result in words.items()})


def figure(
    title: str,
    description: str,
    expression: str,
    source: str,
    *conditions: str,
    unit: str = COUNT,
    levels: Levels = PLAIN,
    words: Words | None = None,
    absent: tuple[str, str] = ("no data", "gray"),
) -> stat.Panel:
    # Without this mapping, a panel with no data takes the colour of the lowest threshold: green.
    nothing = model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL, model.ValueMappingResult(*absent))
    return (
        _panel(stat.Panel(), title, description, Query(select({title: expression}, source, *conditions)))
        .height(4)
        .unit(unit)
        .decimals(1 if unit in ("celsius", "s") else 0)
        .no_value(absent[0])
        .mappings([model.SpecialValueMap(nothing), *([_in_words(words)] if words else [])])
        .color_scheme(FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(_thresholds(levels))
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(common.BigValueTextMode.VALUE)
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]).values(False))
    )


def graph(
    title: str,
    description: str,
    query: str,
    *,
    unit: str = "short",
    legend: str = "$col",
    stacked: bool = False,
    colours: Mapping[str, str] | None = None,
) -> timeseries.Panel:
    panel = (
        _panel(timeseries.Panel(), title, description, Query(query, alias=legend))
        .height(8)
        .interval("$step")
        .max_data_points(400)
        .unit(unit)
        .color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .span_nulls(False)
        .show_points(common.VisibilityMode.AUTO)
        .fill_opacity(60 if stacked else 0)
        .stacking(options.StackingConfig().mode(common.StackingMode.NORMAL if stacked else common.StackingMode.NONE))
        .legend(options.VizLegendOptions().show_legend(True))
        .tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI).sort(common.SortOrder.DESCENDING))
    )
    if unit != "celsius":
        panel.min(0)
    for name, colour in (colours or {}).items():
        panel.override_by_name(name, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    return panel


class Column(NamedTuple):
    expression: str
    unit: str | None = None
    levels: Levels | None = None
    words: Words | None = None
    opens: tuple[str, str] | None = None  # a dashboard, and its variable that takes the cell


def moment(field: str) -> Column:
    return Column(f'"{field}" * 1000', "dateTimeAsIso")


def _properties(column: Column) -> list[model.DynamicConfigValue]:
    found: dict[str, object] = {}
    if column.unit:
        found["unit"] = column.unit
    if column.unit == COUNT:
        found["decimals"] = 0
    if column.levels:
        found["thresholds"] = _thresholds(column.levels).build()
    if column.words:
        found["mappings"] = [_in_words(column.words)]
    if column.levels or column.words:
        found["custom.cellOptions"] = {"type": "color-text"}
    if column.opens:
        name, variable = column.opens
        kept = "&".join(f"${{{kept}:queryparam}}" for kept in ("datasource", "cluster", "step"))
        url = f"/d/cluster-exporter-{name}?var-{variable}=${{__value.raw}}&{kept}&${{__url_time_range}}"
        found["links"] = [{"title": f"Show this {variable}", "url": url}]
    return [model.DynamicConfigValue(key, value) for key, value in found.items()]


def listing(
    title: str,
    description: str,
    columns: Mapping[str, str | Column],
    source: str,
    *conditions: str,
    order: Sequence[str],
    time: str | None = None,
    empty: str = "no data",
) -> table.Panel:
    """A column is a name in `source`, or a Column. `order` has titles, with `-` for descending.

    `time` is a title for the points' own time. Tags are selected as columns, because Grafana puts those of a
    GROUP BY in a different order each time.
    """
    full = {name: Column(f'"{one}"') if isinstance(one, str) else one for name, one in columns.items()}
    query = select({name: column.expression for name, column in full.items()}, source, *conditions)
    arrangement = {
        "excludeByName": {} if time else {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*full, "Time"])},
        "renameByName": {"Time": time} if time else {},
    }
    panel = (
        _panel(table.Panel(), title, description, Query(query, "table", alias=""))
        .height(8)
        .no_value(empty)
        .thresholds(_thresholds(PLAIN))
        .filterable(True)
        .inspect(True)
        .min_width(80)
        .with_transformation(model.DataTransformerConfig("organize", options=arrangement))
        .sort_by([options.TableSortByFieldState().display_name(by.lstrip("-")).desc(by[0] == "-") for by in order])
    )
    # The panel's text for no value is meant for an empty table, not for an empty cell.
    panel.override_by_regexp("/.*/", [model.DynamicConfigValue("noValue", "-")])
    for name, column in full.items():
        if properties := _properties(column):
            panel.override_by_name(name, properties)
    return panel
