from typing import NamedTuple

import pytest

from exporter.core.points import encode
from tests.support.servers.influxdb import Database
from tests.tools.grafana import scenario
from tests.tools.grafana.replies import at

CLUSTER = "zbox (a/b)"


class Site(NamedTuple):
    database: Database
    cluster: str  # the tag's value, empty for none
    clusters: list[str]  # all values in the database


def _decoys(points):
    """Another cluster: the same series a second later with other numbers, and one round of series of its own."""
    for point in points:
        fields = {
            key: value if value is None or isinstance(value, str) else value * 3 + 1
            for key, value in point.fields.items()
        }
        yield point._replace(time=point.time + 1, fields=fields)
    for point in points[:400]:
        yield point._replace(tags=tuple(tag and f"a-{tag}" for tag in point.tags))


@pytest.fixture(scope="session")
def scripted_points(tmp_path_factory):
    return list(scenario.points(tmp_path_factory.mktemp("scenario")))


@pytest.fixture(
    scope="session",
    params=[(None, []), (CLUSTER, [None, f"{CLUSTER}2"]), (None, [CLUSTER])],
    ids=["untagged", "tagged among others", "untagged among others"],
)
def site(request, influxdb, scripted_points):
    cluster, others = request.param
    database = influxdb.new_database()
    database.write(encode(scripted_points, cluster))
    for other in others:
        database.write(encode(_decoys(scripted_points), other))
    yield Site(database, cluster or "", sorted(filter(None, [cluster, *others])))
    influxdb.query(f"DROP DATABASE {database.name}")


@pytest.fixture
def power_saving(database):
    """Five GPU nodes with exporters of their own. All but `awake` stop after minute 9, and Slurm is read until 24."""
    later = {"awake": "idle", "stopped": "idle", "asleep": "asleep", "down": "down", "woken": "asleep"}
    lines = []
    for minute in range(30):
        for node, state in later.items():
            state = "idle" if minute < 10 or (node == "woken" and minute > 12) else state
            fields = f'state="{state}",in_service={int(state != "down")}i,gpus_total=4i'
            lines += [f"slurm_node,node={node} {fields} {at(minute) * 10**9}"] * (minute < 25)
            lines += [f'gpu_node,node={node} state="ok",ok=1i {at(minute) * 10**9}'] * (minute < 10 or node == "awake")
    database.write(lines)
    return database
