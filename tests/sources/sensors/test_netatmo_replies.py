import json
import time
from email.utils import formatdate

import pytest

from exporter.core.errors import Failure
from exporter.sources.sensors.naming import pick, with_unique_names
from exporter.sources.sensors.netatmo.replies import AccessExpired, parse_devices, parse_error
from tests.support.standins.netatmo import device


def parsed(*devices, now=None):
    return parse_devices(json.dumps({"time_server": now or time.time(), "body": {"devices": devices}}).encode())


def offered(*devices):
    return {reading.name: reading.celsius for reading in with_unique_names(parsed(*devices))}


def test_a_lost_device_hides_no_other():
    lost = {"_id": "1", "module_name": "Lost", "reachable": False, "modules": [device("Its module", 17)]}
    mute = {"_id": "2", "module_name": "Mute", "reachable": True, "modules": None}
    devices = [lost, mute, None, device("Blank", None), device("Good", 21, 40)]
    assert offered(*devices) == {"Lost": None, "Its module": 17, "Mute": None, "Blank": None, "Good": 21}
    assert "is not reachable" in pick(parsed(*devices), "Lost", "module").problem


def test_wind_and_rain_gauges_are_left_out():
    gauges = [device("Wind", None, kind="NAModule2"), device("Rain", None, kind="NAModule3")]
    assert pick(parsed(device("Indoor", 21, modules=gauges)), None, "module").celsius == 21


def test_missing_and_shared_names():
    devices = [
        device("Indoor", 1, station_name="Hall"),
        device("Indoor", 2, _id="70:ee:50:00:00:0a"),
        device(None, 3, station_name="Cellar"),
        device(None, 4, station_name="Kitchen", _id="70:ee:50:00:00:0b"),
        device("Kitchen", 5),
    ]
    names = {"Hall": 1, "70:ee:50:00:00:0a": 2, "Cellar": 3, "70:ee:50:00:00:0b": 4, "Kitchen": 5}
    assert offered(*devices) == names
    assert {name: pick(parsed(*devices), name.upper(), "module").celsius for name in names} == names
    with pytest.raises(Failure, match='several sensors are named "Indoor": set module to one of "Hall", "70:'):
        pick(parsed(*devices), "Indoor", "module")


def test_a_module_that_moved_to_another_station():
    ghost, moved = {"_id": "m", "reachable": False}, device("Outdoor", 6.4, _id="m")
    for first, second in ((ghost, moved), (moved, ghost)):
        readings = parsed(device("A", 20, modules=[first]), device("B", 20, modules=[second]))
        assert pick(readings, "m", "module").celsius == 6.4


def test_staleness_is_measured_by_netatmos_clock():
    station = device("Indoor", 21, age=2 * 86400)
    parse_temperature = station["dashboard_data"]["time_utc"]
    assert parsed(station, now=parse_temperature + 600)[0].problem is None
    assert "sent nothing for 120 minutes" in parsed(station, now=parse_temperature + 7200)[0].problem


def test_without_netatmos_clock_an_old_reading_is_stale_by_ours():
    body = {"body": {"devices": [device("Old", 21, age=86400), device("New", 21)]}}
    assert [bool(reading.problem) for reading in parse_devices(json.dumps(body).encode())] == [True, False]


def test_a_reading_from_the_future_is_not_stored():
    [reading] = parsed(device("Indoor", 21, age=-86400))
    assert (reading.celsius, "in the future" in reading.problem) == (None, True)


def test_an_account_without_devices():
    with pytest.raises(Failure, match="no temperature sensor"):
        pick(parsed(), "Indoor", "module")


@pytest.mark.parametrize("body", [b"<html>Log in</html>", b"", b"[]", b'{"body": {"devices": 1}}'])
def test_a_reply_from_something_else(body):
    with pytest.raises(Failure, match="not Netatmo's"):
        parse_devices(body)


def test_refusals_without_a_code():
    assert isinstance(parse_error(401, b""), AccessExpired)
    assert [parse_error(429, b"", after).pause for after in (None, "90", "86400")] == [30, 90, 3600]


def test_retry_after_may_be_a_date():
    assert parse_error(429, b"", formatdate(time.time() + 1800, usegmt=True)).pause == pytest.approx(1800, abs=60)


@pytest.mark.parametrize(("header", "pause"), [("90.0", 90), ("soon", 30), ("", 30), ("-5", 30), ("9" * 5000, 30)])
def test_an_unusual_retry_after(header, pause):
    assert parse_error(429, b"", header).pause == pause
