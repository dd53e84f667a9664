"""What the panels of the usage dashboard share."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.models import common

from tools.grafana.influxql import chosen
from tools.grafana.panels import graph

# Grafana's range holds both of its ends, and an hour's point is at its start: a day would have 25 hours.
BEFORE_END = "time < ${__to:raw}ms"
SELECTED = f"{chosen('account', 'partition')} AND {BEFORE_END}"
NO_ACCOUNTING = "no data: it needs [accounting] in the exporter's config"
_STEPS = 50  # so that a year has bars of a week


def hourly(panel: timeseries.Panel) -> timeseries.Panel:
    """Its steps are whole hours."""
    return panel.interval("1h").max_data_points(_STEPS).height(7)


def totals(
    title: str,
    description: str,
    query: str,
    *,
    legend: str = "$col",
    colours: Mapping[str, str] | None = None,
    empty: str = NO_ACCOUNTING,
) -> timeseries.Panel:
    """Stacked bars, each over the step that it sums."""
    description += " The legend has the totals. Steps grow with the time range, and the first and last may be partial."
    panel = graph(
        title,
        description,
        query,
        legend=legend,
        values="sum",
        many=True,
        ranked=True,
        stacked=True,
        colours=colours,
        empty=empty,
    )
    panel.draw_style(common.GraphDrawStyle.BARS).bar_alignment(common.BarAlignment.AFTER).bar_width_factor(0.9)
    return hourly(panel)
