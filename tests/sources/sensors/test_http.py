import base64
import json
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.errors import Failure
from exporter.sources.sensors.naming import with_unique_names
from exporter.sources.sensors.paths import Document
from exporter.sources.sensors.settings import HttpSettings
from tests.support.standins.site import Site


@pytest.fixture
def device_room(serve, room_of):
    return lambda body, status=200: room_of(source="http", url=serve(lambda _: (status, body)).url)


@pytest.mark.parametrize(
    ("body", "keys", "celsius"),
    [
        ({"a": [{"t": 21.5}]}, {"path": "a.0.t"}, 21.5),
        ({"a": [{"t": 21.5}]}, {"path": "$.a[0].t"}, 21.5),
        ([20, 21], {"path": "1"}, 21),
        ({"t": " 21,5"}, {"path": "t"}, 21.5),
        ({"t": 71.6}, {"path": "t", "unit": "F"}, 22),
        ({"t": 29515}, {"path": "t", "unit": "K", "scale": 0.01}, 22),
        ({"T": 20, "t": 21}, {"path": "t"}, 21),
        ({"sensor.hall[1]": 0}, {"path": "sensor.hall[1]"}, 0),
        (b'\xef\xbb\xbf{"t": 20, "h": NaN}', {"path": "t"}, 20),
        (b'{"t": 20, "unit": "\xb0C"}', {"path": "t"}, 20),
        (b"21.5\r\n", {}, 21.5),
        ("21.5", {}, 21.5),
    ],
)
def test_temperatures(device_room, body, keys, celsius):
    assert device_room(body).read(**keys).celsius == celsius


@pytest.mark.parametrize("value", [None, True, "", "nan", "1_0", "21 C", float("nan"), float("inf"), 10**400, -127, 85])
def test_values_that_are_no_temperature(device_room, value):
    assert device_room({"t": value}).fault(path="t").startswith('sensor "t" ')


def test_sentinels_in_other_units(device_room):
    assert "reads -127 °C" in device_room({"t": -196.6}).fault(path="t", unit="F")
    assert "stands for no reading" in device_room({"t": -127}).fault(path="t", scale=0.1)
    assert "stands for no reading" in device_room({"t": -1}).fault(path="t", scale=0.1, no_reading=[-1])


@pytest.mark.parametrize(("value", "humidity"), [("45", 45), (100, 100), (0, None), (101, None), (None, None)])
def test_a_bad_humidity_costs_no_temperature(device_room, value, humidity):
    assert device_room({"t": 20, "h": value}).read(path="t", humidity_path="h")[1:3] == (20, humidity)


def test_a_list_item_goes_by_its_name_too(device_room):
    room = device_room({"probes": [{"name": "Rack 2", "t": 24, "h": 30}, {"id": "28ff", "t": 19}]})
    assert room.read(path="probes.Rack 2.t", humidity_path="probes.Rack 2.h")[1:3] == (24, 30)
    assert room.read(path="probes.1.t").celsius == room.offers()["probes.28ff.t"] == 19
    assert 'set path to one of "probes.Rack 2.t"' in room.fault(path="probes.Rack 1.t")


def test_the_only_number_in_json_is_not_taken_unasked(device_room):
    assert 'set path to one of "error"' in device_room({"error": 22}).fault()


@pytest.mark.parametrize(
    "spell", [int, str, lambda at: at * 1000, lambda at: datetime.fromtimestamp(at, UTC).isoformat()]
)
def test_a_reading_keeps_its_own_time(device_room, spell):
    moment = int(time.time()) - 100
    assert device_room({"t": 20, "at": spell(moment)}).read(path="t", time_path="at").time == moment


def test_stale_and_undated_readings(device_room):
    room = device_room({"t": 20, "old": time.time() - 7200, "ahead": time.time() + 7200, "odd": "noon"})
    assert "s ago" in room.fault(path="t", time_path="old")
    assert "s from now" in room.fault(path="t", time_path="ahead")
    assert "check time_path" in room.fault(path="t", time_path="odd")
    assert room.read(path="t", time_path="old", max_age="3h").celsius == 20


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (200, b"<!doctype html><title>Log in</title>21", "login page"),
        (200, b'{"t": 2', "cut short"),
        (200, b"[" * 100_000, "cut short"),
        (200, b"[" * 50 + b"1" + b"]" * 50, "nested more than"),
        (200, [1] * 10_001, "more than 10,000 values"),
        (200, b" " * 5_000_000, "larger than"),
        (302, {"t": 20}, "redirects are not followed"),
        (401, {"t": 20}, "refuses the login"),
        (500, {"t": 20}, "HTTP 500"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_replies_without_a_reading(device_room, status, body, fault):
    assert fault in device_room(body, status).fault(path="t")


def test_logins_and_the_query_are_sent(serve, room_of):
    site = serve(lambda _: (200, 20))
    room = room_of(source="http", url=f"{site.url}/now?probe=2")
    room.read(token="abc")
    room.read(username="monitor", password="päss")
    basic = base64.b64encode("monitor:päss".encode()).decode()
    assert [request.headers["Authorization"] for request in site.requests] == ["Bearer abc", f"Basic {basic}"]
    assert (site.requests[0].path, site.requests[0].form) == ("/now", {"probe": "2"})


_WORDS = st.sampled_from(["t", "T", "name", "id", "0", "", "a.b"]) | st.text(max_size=3)
_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
)


@given(_JSON, _WORDS)
def test_any_reply_gives_a_plausible_temperature_or_a_reason(other, path):
    settings = HttpSettings(name="hall", source="http", url="http://127.0.0.1", path=path or None, time_path="id")
    answer = Document(json.dumps({"known": 21.5, "other": other}).encode(), settings, "the reply")
    readings = with_unique_names(answer.sensors)
    assert (readings[0].name, readings[0].celsius) == ("known", 21.5)
    with suppress(Failure):
        readings.append(Document(json.dumps(other).encode(), settings, "the reply").reading())
    assert all(reading.problem if reading.celsius is None else -50 <= reading.celsius <= 80 for reading in readings)


def test_the_ends_of_the_plausible_range(device_room):
    assert list(device_room([-50.1, -50, 80, 80.1]).offers().values()) == [None, -50, 80, None]


def test_tls_is_verified_unless_the_room_says_otherwise(room_of, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Site(lambda _: (200, 20), authority.issue_cert("127.0.0.1"))) as site:
        room = room_of(source="http", url=site.url)
        assert "is not trusted" in room.fault()
        assert room.read(ca_file=tmp_path / "ca.pem").celsius == room.read(verify_tls=False).celsius == 20
