"""A dashboard: its variables, its links and its layout."""

import json
from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from tools.grafana import long_term
from tools.grafana.influxql import IN_CLUSTER, MEMORY, each, plain, select, subquery
from tools.grafana.links import TAG, Target, panel_id
from tools.grafana.long_term import NO_FILLER, Hidden
from tools.grafana.panels import DATASOURCE, Panel
from tools.grafana.time_range import is_stored, stored

_STEPS = ("10s", "30s", "1m", "2m", "5m", "10m", "15m", "30m")
_WIDTH = 24
_MENU = {
    "overview": "Overview",
    "queue": "Queue",
    "usage": "Usage",
    "job": "Job",
    "nodes": "Nodes",
    "gpus": "GPUs",
    "room": "Room",
    "health": "Health",
}
# Without a time, InfluxDB 3 lists only the last day's names. Core reads 72 hours at most: a range of two days and this.
_AROUND_RANGE = "time > ${__from:raw}ms - 23h AND time <= ${__to:raw}ms"


def _timing(name: str) -> tuple[str, str]:
    """The start of a dashboard's default time range, and how often it is refreshed."""
    return ("now-30d", "15m") if name == "usage" else ("now-6h", "1m")


def _option(value: str, text: str | None = None) -> model.VariableOption:
    return model.VariableOption(text=text or value, value=value)


def _asked(name: str, query: str) -> builders.QueryVariable:
    """It is asked only once. On a refresh, Grafana would replace a name that has left the list with the first."""
    return (
        builders.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def hidden(one: Hidden) -> builders.QueryVariable:
    """If its query names the time range, it is asked again for each."""
    variable = _asked(one.name, one.query).description(one.description).hide(model.VariableHide.HIDE_VARIABLE)
    variable.build().skip_url_sync = True
    variable.build().regex = one.regex
    return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED) if "${__" in one.query else variable


def hidden_list(one: Hidden) -> builders.QueryVariable:
    """Its value is all that its query finds."""
    return hidden(one).multi(True).include_all(True).current(_option("$__all", "All"))


def _long_term_variables(text: str) -> list[builders.QueryVariable]:
    """Those that `text` uses, and those that they use."""
    used = []
    for one in reversed(long_term.VARIABLES):
        if one.value in text:
            used.append(hidden(one))
            text += one.query
    return used[::-1]


def one_of(tag: str, measurement: str, description: str, *conditions: str) -> builders.QueryVariable:
    """A variable for the values of a tag, named after it. It starts at the first."""
    where = " AND ".join((IN_CLUSTER, *conditions, _AROUND_RANGE))
    if is_stored(measurement):
        # SHOW reads only the data source's own database.
        names = subquery(each("last", "cpu_seconds"), stored(measurement), where, by=tag)
        query = select(plain(tag) | {"filler": '"cpu_seconds" * 0 - 1'}, names)
        variable = _asked(tag, query).regex(NO_FILLER)
    else:
        variable = _asked(tag, f'SHOW TAG VALUES FROM "{measurement}" WITH KEY = "{tag}" WHERE {where}')
    return variable.label(tag.capitalize()).description(description)


def any_of(tag: str, measurement: str, description: str) -> builders.QueryVariable:
    """It starts at All, which is a short pattern and not a list of thousands of names."""
    variable = one_of(tag, measurement, description)
    return variable.multi(True).include_all(True).all_value(".*").current(_option("$__all", "All"))


def text_box(name: str, label: str, description: str) -> builders.TextBoxVariable:
    """It starts empty."""
    return builders.TextBoxVariable(name).label(label).description(description).default_value("").current(_option(""))


def _common_variables() -> list[builders.DatasourceVariable | builders.QueryVariable | builders.CustomVariable]:
    source = builders.DatasourceVariable("datasource").label("Data source").type("influxdb").current(_option(TAG))
    lately = f"WHERE time > now() - {MEMORY}"
    tagged = (
        _asked("tagged", f'SHOW TAG KEYS FROM "exporter_collector" {lately}')
        .description("Empty if no exporter has written a cluster tag lately. Then all points are shown.")
        .regex("/^cluster$/")
        .hide(model.VariableHide.HIDE_VARIABLE)
    )
    tagged.build().skip_url_sync = True
    cluster = (
        _asked("cluster", f'SHOW TAG VALUES FROM "exporter_collector" WITH KEY = "cluster" {lately}')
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
        .description("Set it to the exporter's interval if that is over 5 minutes. It is a graph's narrowest step.")
        .values(",".join(_STEPS))
        .options([_option(step) for step in _STEPS])
        .current(_option("1m"))
    )
    return [source, tagged, cluster, step]


def _menu(here: str) -> list[builders.DashboardLink]:
    """Six hours say little about usage, and a month of every GPU is slow, so such a link leaves the range behind."""
    links = []
    for name, title in _MENU.items():
        url = Target(name).url(same_range=_timing(name) == _timing(here))
        link = builders.DashboardLink(title).type(model.DashboardLinkType.LINK).icon("dashboard").url(url)
        link.build().placement = None  # type: ignore[assignment]  # its default hides the links in a menu
        links.append(link)
    return links


def board(
    name: str,
    title: str,
    question: str,
    variables: Sequence[builders.QueryVariable | builders.TextBoxVariable],
    rows: Sequence[str | Sequence[Panel | tuple[Panel, int]]],
) -> str:
    """A row is a heading, or panels. Those that are not given a width share what is left of the 24 columns."""
    start, refresh = _timing(name)
    made = (
        builders.Dashboard(title)
        .uid(Target(name).uid)
        .description(question)
        .tags([TAG])
        .time(start, "now")
        .refresh(refresh)
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )
    for link in _menu(name):
        made.link(link)
    for row in rows:
        if isinstance(row, str):
            made.with_row(builders.Row(row).id(panel_id(row)))
            continue
        sized = [one if isinstance(one, tuple) else (one, 0) for one in row]
        widths = [width for _, width in sized]
        for panel, width in sized:
            span = width or (_WIDTH - sum(widths)) // widths.count(0)
            made.with_panel(panel.id(panel_id(panel.build().title or "")).span(span))
    own = json.dumps([made.build(), *(one.build() for one in variables)], cls=JSONEncoder)
    made.variables([*_common_variables(), *_long_term_variables(own), *variables])
    return json.dumps(made.build(), cls=JSONEncoder, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
