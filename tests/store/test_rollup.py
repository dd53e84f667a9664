"""Hourly points from samples, by each field's kind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.points import Field, Kind, Measurement, Rollup
from exporter.store.influxql import Series
from exporter.store.rollup import hourly, roll_up
from tools.metrics_reference import declared

HOUR = 3600
T0 = 1_700_002_800
KINDS = {kind.value: Field(str if kind is Kind.TEXT else float, "", kind=kind) for kind in Kind}


def measurement(tags=(), fields=("gauge",), **more):
    return Measurement("m", "", tags=dict.fromkeys(tags, ""), fields={name: KINDS[name] for name in fields}, **more)


def series(rows, **tags):
    """Each row starts with its second after T0."""
    return Series(tags=tags, values=[[1000 * (T0 + second), *values] for second, *values in rows])


def rolled(one, *some):
    return [(point.time - T0, *point.tags, dict(point.fields)) for point in roll_up(one, some, 60)]


def test_each_kind():
    rows = [(60 * at, value, value, value, value, value, value, text) for at, value, text in
            ((0, 2, "a"), (1, 9, "b"), (2, 1, "c"))]  # fmt: skip
    wanted = {"gauge": 4, "max_gauge": 9, "mean": 4, "peak": 9, "counter": 1, "delta": 12, "state": 1, "text": "c"}
    assert rolled(measurement(fields=KINDS), series(rows)) == [(0, wanted | {"rollup_seconds": 180})]


def test_a_mean_is_weighed_by_time():
    """Half an hour at 100 with a sample each 10 s, and half an hour at 0 with one each 5 minutes."""
    rows = [*((at, 100) for at in range(0, 1800, 10)), *((at, 0) for at in range(1800, HOUR, 300))]
    assert rolled(measurement(), series(rows)) == [(0, {"gauge": 50, "max_gauge": 100, "rollup_seconds": HOUR})]


def test_the_sample_before_an_outage_does_not_fill_it():
    rows = [*((at, 10) for at in range(0, 600, 60)), *((at, 30) for at in range(3000, HOUR, 60))]
    assert rolled(measurement(), series(rows)) == [(0, {"gauge": 20, "max_gauge": 30, "rollup_seconds": 1200})]


def test_an_absent_value_is_not_zero_and_each_hour_stands_alone():
    rows = [(0, 8, None), (60, None, None), (120, 4, None), (HOUR, None, 3)]
    assert rolled(measurement(fields=("gauge", "delta")), series(rows)) == [
        (0, {"gauge": 6, "max_gauge": 8, "rollup_seconds": 180}),
        (HOUR, {"delta": 3, "rollup_seconds": 60}),
    ]


def test_samples_of_one_moment_count_alike():
    """A site's own script may have written them with a tag that we do not declare."""
    ((_, fields),) = rolled(measurement(), series([(0, 1), (0, 3)]))
    assert fields["gauge"] == 2


def test_the_parts_that_each_node_reports_are_added_up():
    """One node has 4 all the time, and the other has 2 for half an hour. They do not write at the same second."""
    one = measurement(["user", "reporter"], ("gauge", "delta"))
    first = series([(at, 4, 1) for at in range(0, HOUR, 60)], user="a", reporter="g1")
    second = series([(at + 7, 2, 10) for at in range(0, 1800, 60)], user="a", reporter="g2")
    assert rolled(one, first, second) == [(0, "a", {"gauge": 5, "max_gauge": 6, "delta": 360, "rollup_seconds": HOUR})]


def test_each_job_of_an_hour_has_its_own_point():
    one = measurement(fields=("text", "gauge"), rollup=Rollup(per="text"))
    rows = [(0, "7", 10), (60, "7", 20), (120, None, None), (180, "8", 90)]
    assert rolled(one, series(rows)) == [
        (60, {"text": "7", "gauge": 15, "max_gauge": 20, "rollup_seconds": 120}),
        (180, {"text": "8", "gauge": 90, "max_gauge": 90, "rollup_seconds": 60}),
    ]


@given(st.lists(st.floats(0, 1e12), min_size=2, max_size=60))
def test_a_nodes_mean_and_peak_are_within_a_thousandth(values):
    ((_, _, fields),) = rolled(
        measurement(["node"]), series([(60 * at, one) for at, one in enumerate(values)], node="n")
    )
    assert fields["gauge"] == pytest.approx(sum(values) / len(values), rel=0.001)
    assert fields["gauge"] <= fields["max_gauge"] == pytest.approx(max(values), rel=0.001)


def test_a_size_that_does_not_change_and_the_whole_clusters_figures_are_exact():
    size = Measurement("m", "", tags={"node": ""}, fields={"size": Field(int, "", "bytes")})
    assert rolled(size, series([(0, 10**12 + 1), (60, 10**12 + 1)], node="n"))[0][2]["size"] == 10**12 + 1
    ((_, fields),) = rolled(measurement(), series([(0, 30_001), (60, 30_005)]))
    assert (fields["gauge"], fields["max_gauge"]) == (30_003, 30_005)


def test_no_peak_takes_the_name_of_another_field():
    for one in declared().values():
        if one.rollup:
            names = one.rollup.fields or one.fields
            gauges = sum(one.fields[name].kind is Kind.GAUGE for name in names)
            assert len(hourly(one).fields) == len(names) + gauges - len(one.rollup.without_peak) + 1, one.name
