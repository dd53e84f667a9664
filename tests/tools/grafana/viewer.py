"""Stands in for Grafana: fills in variables and macros, asks InfluxDB, and shapes the answer as Grafana does."""

import json
import re
from pathlib import Path

import yaml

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


def ask(database, query):
    assert "$" not in query.replace("$/", ""), query
    server = database.server
    reply = server.http.post(f"{server.url}/query", data={"q": query, "db": database.name, "epoch": "ms"}, timeout=120)
    assert reply.status_code == 200, (reply.text, query)
    (result,) = reply.json()["results"]
    assert "error" not in result, (result, query)
    return result.get("series", [])


def _escaped(value):
    return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)


class Viewer:
    """One dashboard, from half a minute before the first round to the minute `until`."""

    def __init__(self, database, dashboard, until, *, since=-0.5, **chosen):
        self._database = database
        self._from, self._to = at(since) * 1000, at(until) * 1000
        self._values = {"__to": str(self._to)}
        self._all = {}
        self.options = {}
        for variable in DASHBOARDS[dashboard]["templating"]["list"]:
            self._settle(variable, chosen.get(variable["name"], variable.get("current", {}).get("value", "")))

    def _settle(self, variable, value):
        name = variable["name"]
        if variable["type"] == "query":
            rows = [row for one in ask(self._database, self.expand(variable["query"])) for row in one["values"]]
            found = sorted({row[-1] for row in rows if re.search(variable.get("regex", "//")[1:-1], row[-1])})
            self.options[name] = options = found + [option["value"] for option in variable.get("staticOptions", [])]
            if value == "$__all" and variable["includeAll"]:
                self._all[name] = variable["allValue"]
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
        query = VARIABLE.sub(self._format, query)
        query = query.replace("$timeFilter", f"time >= {self._from}ms and time <= {self._to}ms")
        return query.replace("$__interval_ms", str(minutes * 60_000)).replace("$__interval", f"{minutes}m")

    def _series(self, panel, minutes=1):
        (target,) = panel["targets"]
        return ask(self._database, self.expand(target["query"], minutes))

    def figure(self, panel):
        """None for no data."""
        values = [value for one in self._series(panel) for row in one["values"] for value in row[1:]]
        assert len(values) <= 1, values
        return values[0] if values else None

    def lines(self, panel, minutes):
        """By legend entry and then by the minute at which a bucket starts, its value."""
        found = {}
        for one in self._series(panel, minutes):
            for place, column in enumerate(one["columns"][1:], 1):
                name = panel["targets"][0]["alias"].replace("$col", column)
                for tag, value in one.get("tags", {}).items():
                    name = name.replace(f"$tag_{tag}", value)
                assert name not in found
                found[name] = {(row[0] // 1000 - at(0)) // 60: row[place] for row in one["values"]}
        return found

    def rows(self, panel):
        """The titles, and then the rows as the panel sorts them."""
        (organize,) = (step["options"] for step in panel["transformations"])
        rows = []
        for one in self._series(panel):
            assert "tags" not in one
            rows += [dict(zip(["Time", *one["columns"][1:]], row, strict=True)) for row in one["values"]]
        order = sorted(organize["indexByName"], key=organize["indexByName"].get)
        shown = {organize["renameByName"].get(key, key): key for key in order if key not in organize["excludeByName"]}
        rows.sort(key=lambda row: str(row[order[0]]))
        for by in reversed(panel["options"]["sortBy"]):
            rows.sort(key=lambda row, key=shown[by["displayName"]]: row[key], reverse=by["desc"])
        assert all(set(row) == set(order) for row in rows)
        return [tuple(shown), *(tuple(row[key] for key in shown.values()) for row in rows)]
