from typing import NamedTuple

import pytest

from exporter.core.points import encode
from tests.support.servers.influxdb import Database
from tests.tools.grafana import scenario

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
