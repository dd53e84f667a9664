"""What all panels share, and the figure and the graph."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor, ThresholdsConfig
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from tools.grafana.links import Target
from tools.grafana.time_range import narrowest_step, outermost

DATASOURCE = common.DataSourceRef("influxdb", "${datasource}")

Panel = stat.Panel | timeseries.Panel | table.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, table.Panel)

Levels = Mapping[float | None, str]  # from each threshold to the colour that starts there
PLAIN: Levels = {None: "text"}
ANY_IS_BAD: Levels = {None: "green", 1: "red"}
ANY_IS_ODD: Levels = {None: "green", 1: "orange"}
Words = Mapping[int, tuple[str, str]] | Mapping[str, tuple[str, str]]  # from a value to its text and colour

COUNT = "locale"
# For a graph that reads the points of every host.
FEW_STEPS = 36
# Rounds from cron every five minutes are joined at any step. A longer pause is a gap.
_JOINED_MS = 7 * 60_000


class Query(Dataquery, Builder[Dataquery]):
    """The SDK has no InfluxDB query. It is its own builder."""

    def __init__(self, text: str, result_format: str = "time_series", alias: str = "$col") -> None:
        self._model = {"query": text, "rawQuery": True, "resultFormat": result_format, "alias": alias}

    def build(self) -> "Query":
        return self

    def to_json(self) -> dict[str, object]:
        return {"refId": "A", "datasource": DATASOURCE, **self._model}


def new_panel(panel: P, title: str, description: str, query: Query) -> P:
    return panel.title(title).description(description).datasource(DATASOURCE).with_target(query)


def thresholds(levels: Levels) -> ThresholdsConfig:
    steps = [model.Threshold(value, colour) for value, colour in levels.items()]
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def in_words(words: Words) -> model.ValueMap:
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
    opens: Target | None = None,
) -> stat.Panel:
    """`opens` is what explains it. Every figure that can turn red or orange has that."""
    # Without this mapping, a panel with no data takes the colour of the lowest threshold: green.
    nothing = model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL, model.ValueMappingResult(*absent))
    panel = (
        new_panel(stat.Panel(), title, description, Query(outermost({title: expression}, source, *conditions)))
        .height(3)
        .unit(unit)
        .decimals(1 if unit in ("celsius", "s", "watt") else 0)
        .no_value(absent[0])
        .mappings([model.SpecialValueMap(nothing), *([in_words(words)] if words else [])])
        .color_scheme(FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(thresholds(levels))
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(common.BigValueTextMode.VALUE)
        .text(options.VizTextDisplayOptions().value_size(34))
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]).values(False))
    )
    if opens:
        link = DashboardLink("Show the details").url(opens.url())
        link.build().placement = None  # type: ignore[assignment]
        panel.data_links([link])
        if absent[1] == "red":  # a figure without a value cannot be clicked, so its title gets the link too
            panel.links([link])
    return panel


def graph(
    title: str,
    description: str,
    query: str,
    *,
    unit: str = "short",
    legend: str = "$col",
    values: str = "mean max",
    many: bool = False,
    ranked: bool = False,
    stacked: bool = False,
    colours: Mapping[str, str] | None = None,
    limits: Mapping[float, str] | None = None,
    empty: str = "no data",
) -> timeseries.Panel:
    """`values` stand in the legend, which is at the side if there are `many` lines. `limits` are drawn as lines."""
    entries = (
        options.VizLegendOptions()
        .show_legend(True)
        .display_mode(common.LegendDisplayMode.TABLE)
        .placement(common.LegendPlacement.RIGHT if many else common.LegendPlacement.BOTTOM)
        .calcs(values.split())
    )
    if ranked:
        entries.sort_by("Total" if values == "sum" else "Max").sort_desc(True)
    panel = (
        new_panel(timeseries.Panel(), title, description, Query(query, alias=legend))
        .height(9)
        .interval(narrowest_step(query))
        .max_data_points(400)
        .unit(unit)
        .no_value(empty)
        .color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .span_nulls(_JOINED_MS)
        .legend(entries)
        .tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI).sort(common.SortOrder.DESCENDING))
    )
    if stacked:
        # Without lines and dots, as those of a series that is 0 would lie on top of the stack and pass for all of it.
        panel.stacking(options.StackingConfig().mode(common.StackingMode.NORMAL))
        panel.fill_opacity(75).line_width(0).show_points(common.VisibilityMode.NEVER)
    else:
        panel.fill_opacity(0 if many or limits else 8).line_width(2).show_points(common.VisibilityMode.AUTO).point_size(
            3
        )
    if unit != "celsius":
        panel.min(0)
    if limits:
        panel.thresholds(thresholds(dict([(None, "transparent"), *limits.items()]))).axis_soft_max(max(limits) + 1)
        panel.thresholds_style(options.GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED))
    for name, colour in (colours or {}).items():
        panel.override_by_name(name, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    return panel
