"""The reports give the same from raw points, from rollups beside them, and from rollups alone. On a real InfluxDB."""

import json
import random
from collections import Counter
from datetime import datetime
from itertools import combinations, product

import pytest

from exporter.core.deadline import Deadline
from exporter.core.times import DAY, HOUR, hour_start
from exporter.reports.waste.ranking import figures_by, rank
from exporter.store.store import Window
from tests.collectors.gpu_jobs.scene import HUNG, STOPPED, T0, WORKING, Scene, gres, record
from tests.reports.usage.test_report import jobs, usage
from tests.support.long_term import Places, rounds, since

STEP = 300
MIDNIGHTS = [int(datetime(2023, 11, day).timestamp()) for day in (16, 17, 18)]
START, END = MIDNIGHTS[0] - 8 * HOUR + 20, MIDNIGHTS[2] + 4 * HOUR
HOURS = hour_start(START), hour_start(END)
NODES = ("g1", "g2")
# g2 is down over one midnight, and falls silent for good in the middle of a job.
SILENT = (MIDNIGHTS[1] - 2 * HOUR, MIDNIGHTS[1] + 3 * HOUR), (MIDNIGHTS[2] - 5 * HOUR, END)
SPREAD = Window(MIDNIGHTS[0] + 3 * HOUR, MIDNIGHTS[0] + 17 * HOUR)  # a job on GPU 0 of both nodes, which hangs
HANGS_AT = SPREAD.start + 5 * HOUR


def node_lines(folder, node, view="node"):
    """Its exporter's rounds, with jobs of 20 minutes to 30 hours that work or idle by turns."""
    scene, chance = Scene(folder / node / view, 3, node=node, view=view), random.Random(node)
    number, held = 1000 * int(node[1]), {}
    for at in range(START, END, STEP):
        for idx in (1, 2):
            if idx in held and held[idx][1] <= at:
                scene.end(held.pop(idx)[0])
            if idx not in held and chance.random() < 0.3:
                user, number = chance.randrange(3), number + 1
                held[idx] = number, at + chance.choice([1200, 2 * HOUR, 7 * HOUR, 30 * HOUR])
                scene.start(number, gres(idx), at=at - 7, user=f"user{user}", account=f"account{user // 2}")
            if chance.random() < 0.1:
                scene.set(idx, **chance.choice([WORKING, STOPPED]), memory_used=chance.randrange(2**34))
        if SPREAD.holds(at) and 1 not in scene.jobs:
            scene.start(1, gres(0), at=int(SPREAD.start))
            scene.replies[1] = record(1, dict.fromkeys(NODES, gres(0)), start=int(SPREAD.start))
        elif at >= SPREAD.end and 1 in scene.jobs:
            scene.end(1)
        scene.set(0, **HUNG if at >= HANGS_AT else WORKING)
        if node == "g1" or view == "head" or not any(start <= at < end for start, end in SILENT):
            yield from scene.lines(at - T0)


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return [*rounds(START, END, STEP), *(line for node in NODES for line in node_lines(folder, node))]


@pytest.fixture(scope="module")
def stages(influxdb, lines):
    """The same history: with all its raw points and all but the last hours rolled up, with some, and with none."""
    made = {name: Places(influxdb.new_database()) for name in ("whole", "recent", "none")}
    for name, places in made.items():
        places.write(lines)
        places.roll_up(HOURS[0], HOURS[1] - 2 * HOUR * (name != "none"))
    made["recent"].expire(keep=since(lines, MIDNIGHTS[1] + 5 * HOUR + 1234))
    made["none"].expire()
    yield made
    for places in made.values():
        influxdb.query(f"DROP DATABASE {places.database.name}")


def answers(store, window):
    asked = [("job", None, "idle"), ("job", 3, "idle"), ("job", 1, "stalled"), ("user", None, "idle")]
    found = {}
    for by, top, sort in asked:
        ranking = rank(store, window, by, STEP, Deadline(60), sort=sort, top=top)
        found[by, top, "total"] = ranking.total
        for (place, row), (at, column) in product(enumerate(ranking.rows), enumerate(ranking.columns)):
            found[by, top, place, column] = row[at]
    for name, figures in figures_by(store, window, "account", Deadline(60)).items():
        found |= {(name, column): figure for column, figure in figures.items()}
    return found


def differences(found, expected):
    assert expected["job", None, "total"] > 1
    both = {key: (found.get(key), expected.get(key)) for key in found | expected}
    return {key: pair for key, pair in both.items() if pair[0] != pytest.approx(pair[1], abs=2e-6)}


def assert_same(places, whole, window):
    with whole.raw_store() as raw, places.store() as store:
        assert differences(answers(store, window), answers(raw, window)) == {}


def windows(*times):
    pairs = list(combinations(times, 2))
    names = [f"{(start - MIDNIGHTS[0]) / HOUR:.1f}h to {(end - MIDNIGHTS[0]) / HOUR:.1f}h" for start, end in pairs]
    return pytest.mark.parametrize("window", [Window(*pair) for pair in pairs], ids=names)


@windows(START - DAY, HANGS_AT + 4321, MIDNIGHTS[1], MIDNIGHTS[2] - 4 * HOUR - 7, END + 100)
def test_rollups_beside_raw_points_change_no_figure_in_any_window(stages, window):
    assert_same(stages["whole"], stages["whole"], window)


@windows(START - DAY, *MIDNIGHTS, END + DAY)
def test_whole_days_need_no_raw_points(stages, window):
    assert_same(stages["none"], stages["whole"], window)


@windows(MIDNIGHTS[0], MIDNIGHTS[1] + 9 * HOUR + 55, END + 100)
def test_a_window_may_reach_from_expired_points_into_raw_ones(stages, window):
    assert_same(stages["recent"], stages["whole"], window)


def test_the_hang_is_found_in_rollups_alone(stages):
    with stages["none"].store() as store:
        ranking = rank(store, Window(*MIDNIGHTS[:2]), "job", STEP, Deadline(60), sort="stalled", top=1)
    assert ranking.stalled == [("1", pytest.approx(2 * (SPREAD.end - HANGS_AT) / HOUR, abs=2 * 2 * STEP / HOUR))]


def test_a_period_that_an_expired_hour_cuts_is_shared_by_time(stages):
    """So the two sides add up, though neither is exact."""
    with stages["none"].store() as store, stages["whole"].raw_store() as raw:
        sides = Window(MIDNIGHTS[0], HANGS_AT + 99), Window(HANGS_AT + 99, MIDNIGHTS[1])
        total = Counter()
        for side in sides:
            total.update(figures_by(store, side, "partition", Deadline(60))["gpu"])
        assert total == pytest.approx(figures_by(raw, Window(*MIDNIGHTS[:2]), "partition", Deadline(60))["gpu"])


def test_the_coverage_is_known_without_raw_points(stages):
    with stages["none"].store() as store:
        found = rank(store, Window(START - DAY, MIDNIGHTS[2]), "user", STEP, Deadline(60)).coverage
    assert found == pytest.approx((START, DAY), abs=STEP)


@pytest.mark.parametrize("case", ["two views", "hidden users"])
def test_histories_whose_hours_cannot_simply_be_added(places, lines, tmp_path, case):
    if case == "two views":
        places.write([*lines, *node_lines(tmp_path, "g2", "head")])
    else:  # from some time on
        late = set(since(lines, MIDNIGHTS[0] + 11 * HOUR))
        places.write(line.replace(',user="user1"', "") if line in late else line for line in lines)
    places.roll_up(*HOURS)
    window = Window(MIDNIGHTS[0], MIDNIGHTS[2])
    with places.raw_store() as raw:
        expected = answers(raw, window)
    places.expire()
    with places.store() as store:
        assert differences(answers(store, window), expected) == {}


def test_the_monthly_report_is_the_same_once_all_raw_points_are_dropped(program, places, lines):
    """They were stored without the long-term section, and are rolled up afterwards."""
    month = int(datetime(2023, 11, 1).timestamp()), int(datetime(2023, 12, 1).timestamp())
    for account in ("account0", "account1", "physics"):
        places.write([*usage(*month, 5, account, gpus=2), *jobs(*month, 7 * HOUR, account)])
    places.write(lines)

    def reports(config):
        program.configure(config)
        done = [program.run("report", "--month", "2023-11", "--format", form) for form in ("json", "table", "html")]
        return [(one.returncode, one.stdout, one.stderr) for one in done]

    before = reports(places.database.config)
    rows = json.loads(before[0][1])
    assert [(row["cpu_hours"], row["jobs"], row["idle_gpu_hours"] is None) for row in rows] == [(3600, 103, False)] * 3
    places.roll_up(*month)
    places.expire()
    assert places.database.query("SELECT * FROM /./") == []
    assert reports(places.config) == before
