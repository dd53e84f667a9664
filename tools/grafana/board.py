"""A dashboard: its variables, its links and its layout."""

import itertools
import json
from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from tools.grafana.influxql import IN_CLUSTER
from tools.grafana.panels import DATASOURCE, Panel

TAG = "cluster-exporter"
_STEPS = ("10s", "30s", "1m", "2m", "5m", "10m", "15m", "30m")
_WIDTH = 24


def _option(value: str, text: str | None = None) -> model.VariableOption:
    return model.VariableOption(text=text or value, value=value)


def _asked(name: str, query: str) -> builders.QueryVariable:
    return (
        builders.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def one_of(tag: str, measurement: str, description: str, *conditions: str) -> builders.QueryVariable:
    """A variable for the values of a tag, named after it. It starts at the first."""
    query = f'SHOW TAG VALUES FROM "{measurement}" WITH KEY = "{tag}" WHERE {" AND ".join((IN_CLUSTER, *conditions))}'
    return _asked(tag, query).label(tag.capitalize()).description(description)


def any_of(tag: str, measurement: str, description: str) -> builders.QueryVariable:
    """It starts at All, which is a short pattern and not a list of thousands of names."""
    variable = one_of(tag, measurement, description)
    return variable.multi(True).include_all(True).all_value(".*").current(_option("$__all", "All"))


def _common_variables() -> list[builders.DatasourceVariable | builders.QueryVariable | builders.CustomVariable]:
    source = builders.DatasourceVariable("datasource").label("Data source").type("influxdb").current(_option(TAG))
    tagged = (
        _asked("tagged", 'SHOW TAG KEYS FROM "exporter_collector"')
        .description("Empty if no exporter writes a cluster tag.")
        .regex("/^cluster$/")
        .hide(model.VariableHide.HIDE_VARIABLE)
    )
    tagged.build().skip_url_sync = True
    cluster = (
        _asked("cluster", 'SHOW TAG VALUES FROM "exporter_collector" WITH KEY = "cluster"')
        .label("Cluster")
        .description("The exporter's `cluster` setting.")
        .static_options([_option("", "(no tag)")])
        .static_options_order("after")
        # Grafana turns All, where it is not on offer, into the first choice. No value at all would mean "(no tag)".
        .current(_option("$__all", "All"))
    )
    step = (
        builders.CustomVariable("step")
        .label("Interval")
        .description("At least the exporter's interval. Three of these and two minutes are what counts as now.")
        .values(",".join(_STEPS))
        .options([_option(step) for step in _STEPS])
        .current(_option("1m"))
    )
    return [source, tagged, cluster, step]


def board(
    name: str,
    title: str,
    question: str,
    variables: Sequence[builders.QueryVariable],
    rows: Sequence[str | Sequence[Panel]],
) -> str:
    """A row is a heading, or panels that share the width."""
    others = builders.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    others.build().placement = None  # type: ignore[assignment]  # its default hides the links in a menu
    made = (
        builders.Dashboard(title)
        .uid(f"{TAG}-{name}")
        .description(question)
        .tags([TAG])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .variables([*_common_variables(), *variables])
    )
    ids = itertools.count(1)
    for row in rows:
        if isinstance(row, str):
            made.with_row(builders.Row(row).id(next(ids)))
        else:
            for panel in row:
                made.with_panel(panel.id(next(ids)).span(_WIDTH // len(row)))
    return json.dumps(made.build(), cls=JSONEncoder, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
