"""What Grafana would accept in silence: the committed files against each other and against the declarations."""

import itertools
import json
import re

import pytest
import yaml

from exporter.agent.rollups.all_hosts import AGGREGATES, field_name
from exporter.agent.rollups.job_index import INDEX
from exporter.reports.usage.jobs import OUTCOMES
from exporter.store.rollup import hourly
from tests.benchmarks.grafana_data import OF_ONE_NODE, PER_GPU
from tests.tools.grafana.viewer import DASHBOARDS, FOLDER, PANELS, RULES, VARIABLE
from tools.metrics_reference import declared

UNITS = {"locale", "short", "percent", "percentunit", "celsius", "humidity", "bytes", "watt", "kwatth", "s"}
UNITS |= {"rothz", "none", "time:YYYY-MM-DD HH:mm"}
# The functions that InfluxDB 3 has too.
FUNCTIONS = {"abs", "count", "cumulative_sum", "first", "last", "max", "mean", "min", "sum", "time", "fill", "now"}
FUNCTIONS |= {"percentile"}
ON_TIME_RANGE_CHANGE = 2
SOURCE = re.compile(r'FROM (?:\$\{(\w+):raw\})?"(\w+)"')  # the variable that names its place, and a measurement

dashboards = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=list(DASHBOARDS))
panels = pytest.mark.parametrize("key", PANELS, ids=": ".join)


def _variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def _queries():
    for (name, title), panel in PANELS.items():
        yield pytest.param(panel["targets"][0]["query"], id=f"{name}: {title}")
    variables = (one for dashboard in DASHBOARDS.values() for one in _variables(dashboard).values())
    for query, name in {one["query"]: one["name"] for one in variables if one["query"].startswith("SELECT")}.items():
        yield pytest.param(query, id=name)
    for title, rule in RULES.items():
        for step in (step for step in rule["data"] if "query" in step["model"]):
            yield pytest.param(step["model"]["query"], id=f"{title}: {step['refId']}")


def _names(place, name):
    """The fields and tags of a measurement in that place. None if the exporter does not write it there."""
    one = declared().get(name)
    if place == "rollups" and name == INDEX.name:
        return {*INDEX.fields, "cluster"}
    if not one or one.long_term != (place == "long_term"):
        return None
    if place == "rollups" and not one.event:
        of_all_hosts = (field_name(*pair) for pair in AGGREGATES.get(name, ((), ()))[1])
        return {*hourly(one).fields, *hourly(one).tags, *of_all_hosts, "cluster"} if one.rollup else None
    return {*one.fields, *one.tags, "cluster"}


def _of_union(parts, statement):
    """The names that all subqueries have, unless each has one column of its own and the statement uses them all."""
    common, names = set.intersection(*parts), set.union(*parts)
    split = all(len(part - common) == 1 for part in parts) and all(f'"{name}"' in statement for name in names - common)
    return names if split else common


def undeclared(query):
    """The names that a statement uses and that its source lacks. InfluxDB gives no error for those."""
    found, subqueries = set(), {}

    def check(statement):
        if source := SOURCE.search(statement):
            if not (known := _names(*source.groups()) or set()):
                found.add(source[2])
        else:
            source = re.search(r"FROM (#\d+(, #\d+)*)", statement)
            known = _of_union([subqueries[name] for name in source[1].split(", ")], statement)
        used = re.sub(r'AS "[^"]+"', "", statement.replace(source[0], ""))
        found.update(set(re.findall(r'"([^"]+)"', used)) - known)
        columns = re.findall(r'"([^"]+)"(?:,(?! \d+\))| $)', statement[: source.start()])
        return {*columns, *re.findall(r'"([^"]+)"', statement.partition("GROUP BY")[2])}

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


def test_the_check_of_names_finds_a_column_that_one_part_of_a_union_lacks():
    load, power = (f'(SELECT sum("{name}") AS "{name}" FROM "slurm_node")' for name in ("load", "power"))
    assert undeclared(f'SELECT sum("load") AS "a" FROM {load}, {power}') == {"load"}
    assert undeclared(f'SELECT sum("load") / sum("power") AS "a" FROM {load}, {power}') == set()


def test_the_check_of_names_can_fail():
    inner = '(SELECT last("failed") AS "n", "typo" FROM "slurm_node" GROUP BY "node")'
    assert undeclared(f'SELECT "n", "node", "state" FROM {inner}') == {"typo", "state"}
    assert undeclared('SELECT "value" FROM "node"') == {"node", "value"}


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ('SELECT "max_load" FROM "slurm_node"', {"max_load"}),
        ('SELECT "max_load", "typo" FROM ${rollups:raw}"slurm_node"', {"typo"}),
        ('SELECT "idle" FROM ${rollups:raw}"gpu_jobs_all" GROUP BY "reporter"', {"reporter"}),
        ('SELECT "samples" FROM ${rollups:raw}"gpu_card_attention"', {"gpu_card_attention", "samples"}),
        ('SELECT "cpus" FROM "slurm_job"', {"slurm_job", "cpus"}),
        ('SELECT "load" FROM ${long_term:raw}"slurm_node"', {"slurm_node", "load"}),
    ],
)
def test_the_check_of_names_knows_what_each_place_holds(query, names):
    assert undeclared(query) == names


def test_the_bookmarks_of_0_1_0_still_work():
    own = {
        "overview": "",
        "queue": "scope partition user",
        "nodes": "node",
        "gpus": "node",
        "room": "room",
        "health": "host",
    }
    for name, variables in own.items():
        assert DASHBOARDS[name]["uid"] == f"cluster-exporter-{name}"
        assert set(_variables(DASHBOARDS[name])) >= {"datasource", "cluster", "step", *variables.split()}


def test_the_dashboards_and_their_panels_have_names_of_their_own():
    assert len({one["title"] for one in DASHBOARDS.values()}) == len(DASHBOARDS)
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
    assert "stat" in {panel["type"] for panel in dashboard["panels"] if panel["gridPos"]["y"] == 0}


@dashboards
def test_it_imports_as_it_is(dashboard):
    assert not dashboard.keys() & {"id", "__inputs", "__requires"}
    assert _variables(dashboard)["datasource"]["query"] == "influxdb"
    sources = re.findall(r'"datasource": (\{.*?\}\}?"\}|\S+)', json.dumps(dashboard))
    assert set(sources) == {'{"type": "influxdb", "uid": "${datasource}"}'}


@dashboards
def test_variables_are_defined_before_they_are_used_and_all_are_used(dashboard):
    defined = {"datasource"}
    used = set(re.findall(r"\$\{?([a-z]\w+)", json.dumps(dashboard["panels"])))
    for name, variable in _variables(dashboard).items():
        needed = set(re.findall(r"\$\{([a-z]\w+)", json.dumps(variable)))
        assert needed <= defined
        defined.add(name)
        used |= needed
    assert {name for name in used if not name.startswith("tag_")} - {"col", "timeFilter"} == defined


@dashboards
def test_variables(dashboard):
    for variable in _variables(dashboard).values():
        assert not re.search(r"\$(?!/)", VARIABLE.sub("", variable["query"]))
        if variable.get("hide"):
            assert variable["skipUrlSync"]
            assert (variable["refresh"] == ON_TIME_RANGE_CHANGE) == ("${__" in variable["query"])
        if variable["name"] not in ("tagged", "cluster"):
            assert len(SOURCE.findall(variable["query"])) == variable["query"].count('"cluster" =~ ')


@panels
def test_panel(key):
    panel = PANELS[key]
    (target,) = panel["targets"]
    query = target["query"]
    assert panel["type"] in ("stat", "table", "timeseries")
    assert panel["description"].endswith(".")
    assert target["rawQuery"]
    assert target["resultFormat"] == ("table" if panel.get("transformations") else "time_series")
    assert len(SOURCE.findall(query)) == query.count('"cluster" =~ ') > 0
    # The data source's own guess at how to escape a variable differs from release to release.
    assert not re.search(r"\$(?!/|timeFilter)", VARIABLE.sub("", query))
    if panel["type"] == "timeseries":
        # A step under an hour would leave gaps between the rollups.
        hours = "".join(f"${{{cut}_step:raw}}" for cut in set(re.findall(r"(\w+)_until:raw", query)))
        assert query.endswith(" fill(null)")
        assert panel["interval"] == ("1h" if key[0] == "usage" else f"{hours}$step")
        assert 300_000 < panel["fieldConfig"]["defaults"]["custom"]["spanNulls"] <= 900_000
        assert panel["options"]["legend"]["calcs"]
        if panel["fieldConfig"]["defaults"]["unit"] == "celsius":
            assert panel["fieldConfig"]["defaults"]["custom"]["thresholdsStyle"]["mode"] == "dashed"
    if panel["type"] != "table":
        assert panel["fieldConfig"]["defaults"]["unit"] in UNITS


def test_no_panel_reads_a_series_for_each_gpu_or_the_rollups_of_each_host():
    """Such a panel would be slow, and the benchmark would not show it, since its data lacks those points."""
    of_all_hosts = set()
    for key, panel in PANELS.items():
        for statement in panel["targets"][0]["query"].split("SELECT "):
            if (source := SOURCE.search(statement)) and not re.search('"(node|host)" =~', statement):
                place, name = source.groups()
                if name in (OF_ONE_NODE if place == "rollups" else PER_GPU):
                    of_all_hosts.add((key, "all_" in statement))
    assert of_all_hosts == {(("health", "Failed rounds"), True)}


@panels
def test_overrides_name_columns(key):
    panel = PANELS[key]
    renamed = [
        name for step in panel.get("transformations", ()) for name in step["options"].get("renameByName", {}).values()
    ]
    states = OUTCOMES if panel["targets"][0]["alias"] == "$tag_state" else ()
    for override in panel["fieldConfig"]["overrides"]:
        if override["matcher"]["id"] == "byName" and (name := override["matcher"]["options"]) not in {
            *renamed,
            *states,
        }:
            assert re.search(f'"{name}"(,| FROM)', panel["targets"][0]["query"])
        assert {one["id"]: one["value"] for one in override["properties"]}.get("unit", "short") in UNITS


def _panel_ids(uid):
    return {panel["id"] for panel in DASHBOARDS[uid.removeprefix("cluster-exporter-")]["panels"]}


@dashboards
def test_links_lead_to_dashboards_panels_and_variables_that_exist(dashboard):
    urls = re.findall(r'"url": "/d/([\w-]+)\?([^"]+)"', json.dumps(dashboard))
    assert len(urls) == json.dumps(dashboard).count('"url": ') >= 6
    assert not any(link["includeVars"] for link in dashboard["links"]), "it would carry a CPU node to the GPUs"
    for uid, query in urls:
        assert set(map(int, re.findall(r"viewPanel=(\d+)", query))) <= _panel_ids(uid)
        variables = {*re.findall(r"var-(\w+)=", query), *re.findall(r"(\w+):queryparam", query)}
        assert {"cluster"} <= variables <= set(_variables(DASHBOARDS[uid.removeprefix("cluster-exporter-")]))


def _job_columns():
    """Each table's columns that hold a job id, whatever their title."""
    for key, panel in PANELS.items():
        selected = panel["targets"][0]["query"].partition(" FROM ")[0] if panel["type"] == "table" else ""
        for title in re.findall(r'"job(?:_id)?"\)? AS "([^"]+)"|"(job|job_id|Job|Job id)"(?:,|$)', selected):
            yield key, "".join(title)


def test_every_job_id_in_a_table_links_to_the_job_dashboard():
    columns = list(_job_columns())
    assert {name for (name, _), _ in columns} >= {"usage", "job", "gpus", "gpu-node"}
    wanted = {"var-job=${__value.raw:percentencode}", "${__url_time_range}"}
    wanted |= {"${datasource:queryparam}", "${cluster:queryparam}"}
    for key, title in columns:
        urls = [
            link["url"].partition("?")
            for override in PANELS[key]["fieldConfig"]["overrides"]
            for one in override["properties"]
            if (override["matcher"]["options"], one["id"]) == (title, "links")
            for link in one["value"]
        ]
        assert [(path, wanted - set(query.split("&"))) for path, _, query in urls] == [
            ("/d/cluster-exporter-job", set())
        ], key


@dashboards
def test_the_menu_keeps_the_time_range_only_between_dashboards_that_open_on_the_same(dashboard):
    assert "Usage" in [link["title"] for link in dashboard["links"]]
    for link in dashboard["links"]:
        target = DASHBOARDS[re.match(r"/d/cluster-exporter-([\w-]+)", link["url"])[1]]
        assert ("__url_time_range" in link["url"]) == (target["time"] == dashboard["time"])


@pytest.mark.parametrize("key", [key for key, panel in PANELS.items() if panel["type"] == "stat"], ids=": ".join)
def test_a_figure_that_can_turn_red_or_orange_has_a_link(key):
    defaults = PANELS[key]["fieldConfig"]["defaults"]
    assert defaults.get("links") or not re.search('"(red|orange)"', json.dumps(defaults))
    assert PANELS[key].get("links") or defaults["mappings"][0]["options"]["result"]["color"] != "red"


def test_a_node_that_is_out_of_service_is_never_green():
    panel = PANELS["nodes", "Out of service, by state"]
    colours = {
        one["matcher"]["options"]: one["properties"][0]["value"]["fixedColor"]
        for one in panel["fieldConfig"]["overrides"]
    }
    assert list(colours) == re.findall(r'AS "([^"]+)"', panel["targets"][0]["query"].partition(" FROM ")[0])
    assert (colours["down"], "green" in " ".join(colours.values())) == ("red", False)


@pytest.mark.parametrize("title", RULES)
def test_rule(title):
    rule = RULES[title]
    assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])
    assert [other["uid"] for other in RULES.values()].count(rule["uid"]) == 1
    known = set()
    for step in rule["data"]:
        if query := step["model"].get("query"):
            assert step["datasourceUid"] == "cluster-exporter"
            assert step["relativeTimeRange"]["from"] > step["relativeTimeRange"]["to"]
            labels = re.findall(r'"(\w+)"', query.rpartition("GROUP BY")[2])
            assert {"cluster", *re.findall(r"\.Labels\.(\w+)", rule["annotations"]["summary"])} <= set(labels)
        else:
            assert step["datasourceUid"] == "__expr__"
            assert set(re.findall("[A-Z]", step["model"]["expression"])) <= known
        known.add(step["refId"])
    assert set(re.findall(r"\.Values\.(\w+)", rule["annotations"]["summary"])) <= known
    assert (rule["condition"], step["model"]["conditions"][0]["evaluator"]["type"]) == (step["refId"], "gt")
    assert "$" not in json.dumps(rule | {"data": None}), "Grafana would take it for an environment variable"
    assert rule["panelId"] in _panel_ids(rule["dashboardUid"])
    assert rule["annotations"]["__panelId__"] == str(rule["panelId"])
    assert rule["annotations"]["__dashboardUid__"] == rule["dashboardUid"]


@pytest.mark.parametrize(("kind", "secret", "others"), [("password", "PASSWORD", {"USER"}), ("token", "TOKEN", set())])
def test_data_source(kind, secret, others):
    (source,) = yaml.safe_load((FOLDER / f"provisioning/datasources/influxdb-{kind}.yaml").read_text())["datasources"]
    assert {_variables(one)["datasource"]["current"]["value"] for one in DASHBOARDS.values()} == {source["uid"]}
    assert re.findall(r"\$INFLUXDB_(\w+)", json.dumps(source.pop("secureJsonData"))) == [secret]
    assert set(re.findall(r"\$INFLUXDB_(\w+)", json.dumps(source))) == {"URL", "DATABASE", *others}
