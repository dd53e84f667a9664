"""What Grafana would accept in silence: the committed files against each other and against the declarations."""

import itertools
import json
import re

import pytest
import yaml

from tests.tools.grafana.viewer import DASHBOARDS, FOLDER, PANELS, RULES, VARIABLE
from tools.metrics_reference import declared

UNITS = {"locale", "short", "percent", "percentunit", "celsius", "humidity", "bytes", "watt", "kwatth", "s"}
UNITS |= {"dateTimeAsIso"}
# The functions that InfluxDB 3 has too.
FUNCTIONS = {"abs", "count", "first", "last", "max", "mean", "min", "sum", "time", "fill", "now"}

dashboards = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=list(DASHBOARDS))
panels = pytest.mark.parametrize("key", PANELS, ids=": ".join)


def _variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def _queries():
    for (name, title), panel in PANELS.items():
        yield pytest.param(panel["targets"][0]["query"], id=f"{name}: {title}")
    for title, rule in RULES.items():
        yield pytest.param(rule["data"][0]["model"]["query"], id=title)


def undeclared(query):
    """The names that a statement uses and that its source lacks. InfluxDB gives no error for those."""
    measurements, found, subqueries = declared(), set(), {}

    def check(statement):
        source = re.search(r'FROM ("\w+"|#\d+)', statement)[1]
        if source.startswith("#"):
            known = subqueries[source]
        elif measurement := measurements.get(source.strip('"')):
            known = {*measurement.fields, *measurement.tags, "cluster"}
        else:
            known = set()
            found.add(source.strip('"'))
        found.update(set(re.findall(r'"([^"]+)"', re.sub(r'(AS|FROM) "[^"]+"', "", statement))) - known)
        return set(re.findall(r'"([^"]+)"', statement.partition("GROUP BY")[2])) | set(
            re.findall(r'AS "([^"]+)"', statement)
        )

    while (start := query.rfind("(SELECT")) >= 0:
        depths = itertools.accumulate({"(": 1, ")": -1}.get(letter, 0) for letter in query[start:])
        end = start + list(depths).index(0)
        name = f"#{len(subqueries)}"
        subqueries[name] = check(query[start + 1 : end])
        query = query[:start] + name + query[end + 1 :]
    check(query)
    return found


@pytest.mark.parametrize("query", list(_queries()))
def test_a_query_uses_declared_names_and_what_every_influxdb_has(query):
    assert not undeclared(query)
    assert set(re.findall(r"(\w+)\(", query)) <= FUNCTIONS
    assert not re.search("SLIMIT|SOFFSET", query)


def test_the_check_of_names_can_fail():
    inner = '(SELECT last("failed") AS "n", "typo" FROM "slurm_node" GROUP BY "node")'
    assert undeclared(f'SELECT "n", "node", "state" FROM {inner}') == {"typo", "state"}
    assert undeclared('SELECT "value" FROM "node"') == {"node", "value"}


def test_there_are_six_dashboards_with_names_of_their_own():
    assert len({one["title"] for one in DASHBOARDS.values()}) == 6
    assert [one["uid"] for one in DASHBOARDS.values()] == [f"cluster-exporter-{name}" for name in DASHBOARDS]
    assert len(PANELS) == sum(panel["type"] != "row" for one in DASHBOARDS.values() for panel in one["panels"])


@dashboards
def test_layout(dashboard):
    ids = [panel["id"] for panel in dashboard["panels"]]
    assert len(set(ids)) == len(ids)
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in dashboard["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24))), "an overlap or a hole"
    assert {panel["type"] for panel in dashboard["panels"] if panel["gridPos"]["y"] == 0} == {"stat"}


@dashboards
def test_it_imports_as_it_is(dashboard):
    assert not dashboard.keys() & {"id", "__inputs", "__requires"}
    assert _variables(dashboard)["datasource"]["query"] == "influxdb"
    sources = re.findall(r'"datasource": (\{.*?\}\}?"\}|\S+)', json.dumps(dashboard))
    assert set(sources) == {'{"type": "influxdb", "uid": "${datasource}"}'}


@dashboards
def test_variables_are_defined_before_they_are_used_and_all_are_used(dashboard):
    defined = {"datasource"}
    for name, variable in _variables(dashboard).items():
        assert set(re.findall(r"\$\{(\w+)", json.dumps(variable))) <= defined
        defined.add(name)
    used = set(re.findall(r"\$\{?([a-z]\w+)", json.dumps(dashboard["panels"])))
    assert {name for name in used if not name.startswith("tag_")} - {"col", "timeFilter"} == defined


@panels
def test_panel(key):
    panel = PANELS[key]
    (target,) = panel["targets"]
    query = target["query"]
    assert panel["type"] in ("stat", "table", "timeseries")
    assert panel["description"].endswith(".")
    assert target["rawQuery"]
    assert target["resultFormat"] == ("table" if panel["type"] == "table" else "time_series")
    assert query.count('FROM "') == query.count('"cluster" =~ ')
    # The data source's own guess at how to escape a variable differs from release to release.
    assert not re.search(r"\$(?!/|timeFilter|__interval\))", VARIABLE.sub("", query))
    assert "/" not in query.partition("$__interval")[2], "between two slashes, Grafana may escape the macro"
    if panel["type"] == "timeseries":
        assert query.endswith("fill(null)")
        assert panel["interval"] == "$step"
        assert panel["fieldConfig"]["defaults"]["custom"]["spanNulls"] is not True
    if panel["type"] != "table":
        assert panel["fieldConfig"]["defaults"]["unit"] in UNITS


@panels
def test_overrides_name_columns_and_links_lead_somewhere(key):
    panel = PANELS[key]
    for override in panel["fieldConfig"]["overrides"]:
        if override["matcher"]["id"] == "byName":
            assert f'AS "{override["matcher"]["options"]}"' in panel["targets"][0]["query"]
        properties = {one["id"]: one["value"] for one in override["properties"]}
        assert properties.get("unit", "short") in UNITS
        for link in properties.get("links", []):
            name, variable = re.match(r"/d/cluster-exporter-(\w+)\?var-(\w+)=", link["url"]).groups()
            assert variable in _variables(DASHBOARDS[name])


@pytest.mark.parametrize("title", RULES)
def test_rule(title):
    rule = RULES[title]
    query, reduce, threshold = rule["data"]
    assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])
    assert [other["uid"] for other in RULES.values()].count(rule["uid"]) == 1
    assert [step["datasourceUid"] for step in rule["data"]] == ["cluster-exporter", "__expr__", "__expr__"]
    assert query["relativeTimeRange"]["from"] > query["relativeTimeRange"]["to"]
    assert (reduce["model"]["expression"], threshold["model"]["expression"]) == (query["refId"], reduce["refId"])
    assert rule["condition"] == threshold["refId"]
    assert threshold["model"]["conditions"][0]["evaluator"]["type"] == "gt"
    assert "$" not in json.dumps(rule), "Grafana would take it for an environment variable"
    labels = re.findall(r'"(\w+)"', query["model"]["query"].rpartition("GROUP BY")[2])
    assert {"cluster", *re.findall(r"\.Labels\.(\w+)", rule["annotations"]["summary"])} <= set(labels)


@pytest.mark.parametrize(("kind", "secret", "others"), [("password", "PASSWORD", {"USER"}), ("token", "TOKEN", set())])
def test_data_source(kind, secret, others):
    (source,) = yaml.safe_load((FOLDER / f"provisioning/datasources/influxdb-{kind}.yaml").read_text())["datasources"]
    assert {_variables(one)["datasource"]["current"]["value"] for one in DASHBOARDS.values()} == {source["uid"]}
    assert re.findall(r"\$INFLUXDB_(\w+)", json.dumps(source.pop("secureJsonData"))) == [secret]
    assert set(re.findall(r"\$INFLUXDB_(\w+)", json.dumps(source))) == {"URL", "DATABASE", *others}
