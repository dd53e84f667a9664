"""Stands in for Grafana's page, without a browser: fills in variables, and transforms the answers as panels ask."""

import json
import re
from pathlib import Path

import yaml

from tests.tools.grafana import backend
from tests.tools.grafana.replies import at

FOLDER = Path(__file__).parents[3] / "config/grafana"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("dashboards/*.json"))}
PANELS = {
    (name, panel["title"]): panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
(_GROUP,) = yaml.safe_load((FOLDER / "provisioning/alerting/cluster-exporter.yaml").read_text())["groups"]
RULES = {rule["title"]: rule for rule in _GROUP["rules"]}
VARIABLE = re.compile(r"\$\{(\w+):(\w+)\}")
# From a limit in minutes to the step that Grafana takes below it.
_STEPS = {1.5: 1, 3.5: 2, 7.5: 5, 12.5: 10, 17.5: 15, 25: 20, 45: 30, 90: 60, 150: 120, 270: 180, 540: 360, 1440: 720}
_STEPS |= {7 * 1440: 1440, 21 * 1440: 7 * 1440, 42 * 1440: 30 * 1440}


def _escaped(value):
    return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)


def _transformed(rows, step):
    options = step["options"]
    if step["id"] == "groupBy":
        (key,) = (name for name, use in options["fields"].items() if use["operation"] == "groupby")
        lowest = [name for name, use in options["fields"].items() if use["aggregations"] == ["min"]]
        groups = {row[key]: [other for other in rows if other[key] == row[key]] for row in rows}
        return [
            {key: value} | {f"{name} (min)": min(row[name] for row in group) for name in lowest}
            for value, group in groups.items()
        ]
    if step["id"] == "filterByValue":
        (test,) = options["filters"]
        assert (options["type"], test["config"]["id"]) == ("include", "equal")
        return [row for row in rows if row[test["fieldName"]] == test["config"]["options"]["value"]]
    assert all(row.keys() == options["indexByName"].keys() for row in rows)
    return [{title: row[key] for title, key in _columns(options).items()} for row in rows]


def _columns(organize):
    order = sorted(organize["indexByName"], key=organize["indexByName"].get)
    return {organize["renameByName"].get(key, key): key for key in order if key not in organize["excludeByName"]}


class Viewer:
    """One dashboard, from half a minute before the first round to the minute `until`. That is also `now` by default."""

    def __init__(self, database, dashboard, until, *, since=-0.5, now=None, **chosen):
        self._database = database
        self._from, self._to, self._now = at(since) * 1000, at(until) * 1000, at(until if now is None else now)
        self._values = {"__from": str(self._from), "__to": str(self._to)}
        self._values |= {name: f"${name}" for name in ("__interval", "__interval_ms")}
        self._all = {}
        self.options = {}
        for variable in (DASHBOARDS[dashboard] if isinstance(dashboard, str) else dashboard)["templating"]["list"]:
            self._settle(variable, chosen.get(variable["name"], variable.get("current", {}).get("value", "")))

    def names(self, query):
        return backend.names(self._database, query, self._now)

    def _settle(self, variable, value):
        name = variable["name"]
        if variable["type"] == "query":
            found = self.names(self.expand(variable["query"]))
            pattern, _, flags = variable.get("regex", "//")[1:].rpartition("/")
            found = [one for one in found if re.search(pattern, one)]
            if flags == "g":
                found = sorted({match for one in found for match in re.findall(pattern, one)})
            self.options[name] = options = found + [option["value"] for option in variable.get("staticOptions", [])]
            if value == "$__all" and variable["includeAll"]:
                self._all[name] = variable.get("allValue") or f"({'|'.join(map(_escaped, options))})"
            elif not (isinstance(value, list) or value in options):
                value = options[0] if options else ""
        self._values[name] = value

    def _format(self, match):
        name, form = match.groups()
        value = self._values[name]
        if name in self._all:
            return self._all[name]
        if form == "raw":
            return value
        assert form == "regex"
        return f"({'|'.join(map(_escaped, value))})" if isinstance(value, list) else _escaped(value)

    def expand(self, query, minutes=1):
        return backend.with_macros(VARIABLE.sub(self._format, query), self._from, self._to, minutes * 60_000)

    def step(self, panel):
        """The minutes of a step, as Grafana chooses it."""
        narrowest = VARIABLE.sub(self._format, panel.get("interval", "1m")).replace("$step", self._values["step"])
        number, unit = re.match(r"(\d+)(\w)", narrowest).groups()
        wanted = (self._to - self._from) / 60_000 / panel.get("maxDataPoints", 1000)
        rounded = next((step for limit, step in _STEPS.items() if wanted < limit), 365 * 1440)
        return max(rounded, int(number) * {"m": 1, "h": 60, "d": 1440}[unit])

    def series(self, panel, minutes=1):
        (target,) = panel["targets"]
        return backend.ask(self._database, self.expand(target["query"], minutes), self._now)

    def _table(self, panel):
        rows = []
        for one in self.series(panel):
            assert "tags" not in one
            rows += [dict(zip(["Time", *one["columns"][1:]], row, strict=True)) for row in one["values"]]
        for step in panel.get("transformations", ()):
            rows = _transformed(rows, step)
        return rows

    def figure(self, panel):
        """None for no data."""
        values = [list(row.values())[-1] for row in self._table(panel)]
        if values and panel["options"]["reduceOptions"]["calcs"] == ["sum"]:
            return sum(values)
        assert len(values) <= 1, values
        return values[0] if values else None

    def lines(self, panel, minutes):
        """By legend entry and then by the minute at which a bucket starts, its value."""
        found = {}
        for one in self.series(panel, minutes):
            for place, column in enumerate(one["columns"][1:], 1):
                name = backend.legend(panel["targets"][0]["alias"], column, one.get("tags", {}))
                assert name not in found
                found[name] = {(row[0] // 1000 - at(0)) // 60: row[place] for row in one["values"]}
        return found

    def rows(self, panel):
        """The titles, and then the rows as the panel sorts them."""
        rows = sorted(self._table(panel), key=lambda row: str(next(iter(row.values()))))
        for by in reversed(panel["options"]["sortBy"]):
            rows.sort(key=lambda row, title=by["displayName"]: row[title], reverse=by["desc"])
        return [tuple(_columns(panel["transformations"][-1]["options"])), *(tuple(row.values()) for row in rows)]
