"""Every dashboard, drawn by Grafana's components in Chromium, on a real InfluxDB."""

import ast
import re
from typing import ClassVar, NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from exporter.core.points import encode
from exporter.demo import cluster, jobs
from tests.support.servers.influxdb import Database
from tests.tools.grafana.browser import pages
from tests.tools.grafana.long_term import announce, roll_up
from tests.tools.grafana.replies import MINUTES, at
from tests.tools.grafana.slurmdbd import MARKUP
from tests.tools.grafana.viewer import DASHBOARDS

pytestmark = pytest.mark.dashboards
dashboards = pytest.mark.parametrize("name", DASHBOARDS)

TUESDAY = cluster.monday(1_798_000_000) + cluster.DAY + 15 * cluster.HOUR
_LATELY = list(jobs.between(TUESDAY - 3 * cluster.HOUR, TUESDAY))
ENDED = next(
    str(job.id) for job in _LATELY if job.node in ("gpu1", "gpu2", "gpu3") and job.end < TUESDAY - 900
)  # on H100s
(HUNG,) = (str(job.id) for job in _LATELY if job.hung)
ONLY_SOME_CARDS = {"SM activity", "Tensor activity"}
SCREEN = 720  # what a laptop shows without scrolling
# The scenario's short names, as long as sites have them.
LONG = {
    r"GPU-g(\d)-(\d)": r"GPU-5d6e8f0a-b1c2-4d3e-9f4a-0b8c6d4e2a\1\2",
    r"\bg(\d)\b": r"gpu-a100-r12n0\1",
    r"\bc(\d)\b": r"cpu-highmem-00\1",
    r"\buser(\d)\b": r"research.staff\1",
    r"\bphysics\b": "particle_physics",
    r"\bbatch\b": "batch-extended",
    r"\bH100\b": r"NVIDIA\\ H100\\ 80GB\\ HBM3",
    r'\bjob="(\d)"': r'job="1234567\1_120"',
    r'job="10(\d)': r'job="1234560\1',
    r'job_name="sim"': 'job_name="align_star_sample_0042"',
    "disk swap": "NHC: check_fs_mount: /scratch is not mounted, and the automatic repair has failed twice",
    "timed out": "cannot reach https://influx.example.org:8086 (Connection refused): check the url, and that it runs",
    "no route to host": "ssh: connect to host port 22: No route to host; check that the node is up and on the network",
}


class Cluster(NamedTuple):
    database: Database
    now: int


@pytest.fixture(scope="module")
def grafana():
    with pages.started() as made:
        yield made


@pytest.fixture(scope="module")
def healthy(influxdb):
    database = influxdb.new_database()
    pages.write_demo(database, TUESDAY, hours=10)
    return Cluster(database, TUESDAY + 280)  # the next round from cron is almost due


@pytest.fixture(scope="module")
def troubled(influxdb, scripted_points):
    text = "\n".join(encode(point for point in scripted_points if point.time <= at(MINUTES[-1])))
    for short, long in LONG.items():
        text = re.sub(short, long, text)
    database = influxdb.new_database()
    database.write([text])
    return Cluster(database, at(MINUTES[-1] + 0.5))


@pytest.fixture(scope="module")
def empty(influxdb):
    return Cluster(influxdb.new_database(), TUESDAY)


@pytest.fixture(scope="module")
def expired(influxdb, scripted_points):
    """Of the scenario's first three hours, only the long-term points are left."""
    raw, place, rest = (influxdb.new_database() for _ in range(3))
    raw.write(encode(scripted_points))
    roll_up(raw, place, None, at(-60), at(180))
    place.write(encode(point for point in scripted_points if point.measurement.long_term))
    rest.write(encode(point for point in scripted_points if point.time >= at(180) and not point.measurement.long_term))
    announce(rest, place, None, at(216), (at(-60), at(180)), at(180))
    return Cluster(rest, at(216.5))


def drawn(grafana, site, name, job=""):
    """At both widths, and zoomed out into the future at both. The figures must stay as they are."""
    first = grafana.open(*site, f"job?var-job={job}" if name == "job" else name, 1280)
    wide = first.resized(1920)
    future = wide.zoomed_out()
    assert "to=now" not in grafana.browser.evaluate("location.search")
    for page in (first, wide, future, future.resized(1280)):
        assert page.faults == []
        assert len(page.panels) == sum(panel["type"] != "row" for panel in DASHBOARDS[name]["panels"])
        assert [title for title, panel in page.panels.items() if panel["empty"] != first.panels[title]["empty"]] == []
    totals = [panel["title"] for panel in DASHBOARDS[name]["panels"] if "time range" in panel.get("description", "")]
    assert future.figures | dict.fromkeys(totals) == first.figures | dict.fromkeys(totals)
    return first


def follow_links(grafana, site, page, followed):
    """One link of each kind, from each panel."""
    for link in page.links:
        address, chosen = urlsplit(link), parse_qs(urlsplit(link).query)
        source = next((panel for panel in page.panels.values() if link in panel["links"]), {})
        if (kind := (address.path, *chosen.get("viewPanel", ()), *sorted(chosen), source.get("title"))) in followed:
            continue
        followed.add(kind)
        target = grafana.open(*site, link)
        assert target.faults == [], link
        graphs = [panel for panel in target.panels.values() if panel["type"] == "timeseries"]
        if "viewPanel" in chosen:
            (panel,) = target.panels.values()
            assert not (panel["empty"] and source["colour"]), f"nothing explains {source['title']}"
        elif address.path.endswith("-job"):  # it may lack GPUs or a record, and the menu chooses none
            assert any(not panel["empty"] for panel in target.panels.values()) == ("var-job" in chosen), link
        else:
            assert graphs and {panel["title"] for panel in graphs if panel["empty"]} <= ONLY_SOME_CARDS, link
        if "var-node" in chosen:
            assert min(panel["top"] for panel in graphs) < SCREEN - 200, f"the graphs of {link} are out of view"


class TestHealthy:
    followed: ClassVar = set()

    @dashboards
    def test_it_is_drawn_with_nothing_red_and_its_links_lead_to_data(self, grafana, healthy, name):
        page = drawn(grafana, healthy, name, ENDED)
        assert [title for title, panel in page.panels.items() if panel["colour"] == "red"] == []
        assert [title for title, panel in page.panels.items() if panel["empty"] and panel["type"] == "timeseries"] == []
        assert "no data" not in page.figures.values()
        follow_links(grafana, healthy, page, self.followed)

    def test_rounds_from_cron_are_joined(self, grafana, healthy):
        assert grafana.open(*healthy, "overview").panels["Nodes"]["ink"] > 0.5

    def test_today_is_no_outage(self, grafana, healthy):
        assert grafana.open(*healthy, "overview?from=now/d&to=now/d").figures["Slurm"] == "up"

    def test_a_node_with_mig_shows_its_instances(self, grafana, healthy):
        page = grafana.open(*healthy, f"gpu-node?var-node={cluster.MIG_NODE}")
        assert (page.faults, cluster.MIG_PROFILE in page.panels["MIG instances"]["text"]) == ([], True)

    def test_a_node_without_readings_says_so_and_stays_chosen(self, grafana, healthy):
        page = grafana.open(*healthy, "gpu-node?var-node=c05").zoomed_out()
        assert "no such readings from this node" in page.panels["Utilization"]["text"]
        assert "var-node=c05" in grafana.browser.evaluate("location.search")

    def test_a_node_links_to_its_cards_only_if_it_has_some(self, grafana, healthy):
        assert grafana.open(*healthy, "node?var-node=c05").panels["GPUs held"]["links"] == []
        (link,) = grafana.open(*healthy, "node?var-node=gpu2").panels["GPUs held"]["links"]
        assert link.startswith("/d/cluster-exporter-gpu-node?var-node=gpu2&")

    def test_the_hung_job_is_two_clicks_from_the_figure_of_stalls(self, grafana, healthy):
        figure = grafana.open(*healthy, "gpus?from=now-3h&to=now").panels["Suspected stalls"]
        (table,) = grafana.open(*healthy, *figure["links"]).panels.values()
        (link,) = {link for link in table["links"] if "var-job" in link}
        chosen = parse_qs(urlsplit(link).query)
        assert (figure["text"], chosen["var-job"], chosen["from"]) == ("2", [HUNG], ["now-3h"])
        page = grafana.open(*healthy, link)
        assert (page.faults, page.panels["Suspected stall"]["colour"]) == ([], "orange")

    @pytest.mark.parametrize("typed", ["", ".*", f'{HUNG}$/ OR "job" =~ /^{HUNG}', "\\/' ${cluster}"])
    def test_what_is_no_job_id_gives_a_page_that_asks_for_one(self, grafana, healthy, typed):
        page = grafana.open(*healthy, f"job?var-job={quote(typed, safe='')}")
        assert (page.faults, [title for title, panel in page.panels.items() if not panel["empty"]]) == ([], [])
        assert "Type a job id above" in page.panels["Record"]["text"]


class TestTroubled:
    followed: ClassVar = set()

    @dashboards
    def test_it_is_drawn_and_each_red_figure_leads_to_its_cause(self, grafana, troubled, name):
        page = drawn(grafana, troubled, name, "12345672_120")
        assert [title for title, panel in page.panels.items() if panel["colour"] and not panel["links"]] == []
        follow_links(grafana, troubled, page, self.followed)

    def test_the_overview_shows_the_trouble(self, grafana, troubled):
        panels = grafana.open(*troubled, "overview").panels
        red = {title: panel["text"] for title, panel in panels.items() if panel["colour"] == "red"}
        assert red == {"Nodes failed": "1", "GPU problems": "2", "Hottest room": "35.0 °C", "Silent hosts": "2"}

    def test_the_silent_hosts_are_named(self, grafana, troubled):
        text = grafana.open(*troubled, "health").panels["Silent now"]["text"]
        assert re.findall(r"lab|head|gpu-a100-r12n0\d", text) == ["lab", "gpu-a100-r12n05"]

    def test_a_click_on_a_start_zooms_to_that_run(self, grafana, troubled):
        links = grafana.open(*troubled, "job?var-job=12345603").panels["Record"]["links"]
        (link,) = (link for link in links if "now" not in link)
        chosen = parse_qs(urlsplit(link).query)
        wanted = ["12345603_7"], [str(at(60) * 1000)], [str(at(90) * 1000)]
        assert (chosen["var-job"], chosen["from"], chosen["to"]) == wanted
        page = grafana.open(*troubled, link)
        assert (page.faults, "failed" in page.panels["Record"]["text"]) == ([], True)

    def test_usage_flags_the_hour_in_which_jobs_were_hidden(self, grafana, troubled):
        panels = grafana.open(*troubled, "usage").panels
        assert {title: panel["text"] for title, panel in panels.items() if panel["colour"]} == {"Hours incomplete": "1"}

    def test_usage_shows_job_names_as_text(self, grafana, troubled):
        text = grafana.open(*troubled, "usage").panels["Latest failed jobs"]["text"]
        assert MARKUP in text
        assert "1e3" in text

    def test_usage_keeps_the_chosen_accounts_in_the_link_to_failed_jobs(self, grafana, troubled):
        figure = grafana.open(*troubled, "usage?var-account=biology&var-account=climate").panels["Jobs failed"]
        text = grafana.open(*troubled, *figure["links"]).panels["Latest failed jobs"]["text"]
        assert (figure["text"], re.findall("biology|climate|physics", text)) == ("3", ["biology", "biology", "climate"])

    @pytest.mark.parametrize("since", ["now-6h", "now-10y"])
    def test_usage_has_the_same_totals_for_hours_and_for_years(self, grafana, troubled, since):
        """The scenario's 110 CPU-hours, and 2 in the hour before it."""
        page = grafana.open(*troubled, f"usage?from={since}&to=now")
        assert (page.faults, page.figures["CPU-hours"]) == ([], "112")
        assert re.findall(r"\d+", page.panels["CPU-hours by partition"]["text"]) == ["96", "16"]


class TestRollups:
    EXPIRED = f"from={at(0) * 1000}&to={at(180) * 1000}"

    def test_the_totals_come_from_rollups_once_the_range_reaches_them(self, grafana, expired):
        """Two of four GPUs are idle from minute 20. In three hours, less the outage, there are 170 rounds."""
        page = grafana.open(*expired, f"gpus?{self.EXPIRED}")
        assert (page.faults, page.figures["Idle share"]) == ([], "47%")
        assert not page.panels["Mean utilization"]["empty"]
        recent = grafana.open(*expired, "gpus?from=now-30m&to=now")
        wider = recent.zoomed_out().zoomed_out().zoomed_out()  # from minute 81, so with the hour from 120
        assert [float(one.figures["Idle GPU-hours"]) for one in (recent, wider)] == [1.0, 3.2]

    def test_job_records_and_readings_are_found(self, grafana, expired):
        assert grafana.open(*expired, "usage").figures["CPU-hours"] == "112"
        page = grafana.open(*expired, f"job?var-job=2&{self.EXPIRED}")
        assert (page.faults, page.panels["GPU memory"]["empty"]) == ([], False)


class TestEmpty:
    def test_usage_says_what_it_needs(self, grafana, empty):
        assert "needs [accounting]" in grafana.open(*empty, "usage").panels["Accounts"]["text"]

    @dashboards
    def test_it_is_drawn_and_nothing_looks_well(self, grafana, empty, name):
        page = drawn(grafana, empty, name)
        assert all(panel["empty"] for panel in page.panels.values())
        assert set(page.figures.values()) <= {"no data", "-", "silent", "none"}
        assert all(panel["links"] for panel in page.panels.values() if panel["colour"])


class TestTheChecks:
    @pytest.mark.parametrize(
        ("old", "new", "fault"),
        [
            ("'id': 'custom.wrapText', 'value': True", "'id': 'custom.wrapText', 'value': False", "is clipped"),
            ("'id': 'custom.width', 'value': 140", "'id': 'custom.width', 'value': 90", "is clipped"),
            ("'id': 'custom.width', 'value': 160", "'id': 'custom.width', 'value': 900", "beyond the right edge"),
            ("SELECT last(", "SELECT lats(", "a query failed"),
        ],
    )
    def test_they_notice_a_broken_dashboard(self, grafana, troubled, monkeypatch, old, new, fault):
        broken = ast.literal_eval(repr(DASHBOARDS["nodes"]).replace(old, new))
        monkeypatch.setitem(grafana.site.dashboards, broken["uid"], broken)
        assert fault in str(grafana.open(*troubled, "nodes").faults)
