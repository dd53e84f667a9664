import json
from types import SimpleNamespace

import pytest

from exporter.collectors.room.collector import RoomCollector
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.sensors.records import SensorReading
from tests.support.program import eventually, one, parse, select
from tests.support.standins.netatmo import STATIONS, device


def command_room(name, script):
    return f'[[room]]\nname = "{name}"\nsource = "command"\ncommand = {json.dumps(["sh", "-c", script])}\n'


def test_the_classic_line_has_the_readings_own_time_and_a_float(netatmo, program):
    measured = netatmo.account.devices[STATIONS][0]["modules"][0]["dashboard_data"]["time_utc"]
    program.configure(netatmo.config("hall 1", "Cold aisle"))
    done = program.run("--once")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"room_temperature,room=hall\\ 1 value=18.0 {measured}000000000" in done.stdout.splitlines()
    assert f"room_humidity,room=hall\\ 1 value=45.0 {measured}000000000" in done.stdout.splitlines()
    [health] = select(parse(done.stdout), "room_sensor", room="hall 1", source="netatmo")
    assert health.fields == {"ok": 1, "age": health.time / 10**9 - measured, "battery": 80}


def test_a_stale_reading_keeps_its_old_time_and_is_a_failure(netatmo, program):
    station = device("Indoor", 21.5, age=86400)
    netatmo.account.devices[STATIONS] = [station]
    program.configure(netatmo.config())
    done = program.run("--once")
    lines = parse(done.stdout)
    assert [line.time / 10**9 for line in select(lines, "room_temperature")] == [station["dashboard_data"]["time_utc"]]
    assert (done.returncode, one(lines, "room_sensor")["ok"]) == (1, 0)
    assert "has sent nothing" in done.stderr


def test_a_failing_sensor_gives_health_and_no_values_and_costs_no_other(program):
    scripts = {"good": "echo 21.5", "sentinel": "echo 85 40", "broken": "exit 1"}
    program.configure("".join(command_room(*room) for room in scripts.items()))
    done = program.run("--once")
    lines = parse(done.stdout)
    assert done.returncode == 1
    assert [line.tags for line in select(lines, "room_temperature")] == [{"room": "good"}]
    assert not select(lines, "room_humidity")
    for room in scripts:
        health = one(lines, "room_sensor", room=room, source="command")
        assert health["ok"] == one(lines, "exporter_collector", collector="room", room=room)["ok"] == (room == "good")
        assert ("error" in health) == (f"room {room}: " in done.stderr) == (room != "good")


def test_a_slow_sensor_delays_no_other(program):
    slow = command_room("slow", "sleep 600") + 'timeout = "10m"\n'
    program.configure('interval = "1s"\n' + slow + command_room("quick", "echo 21.5"))
    daemon = program.start()
    eventually(lambda: len(select(parse(daemon.stdout), "room_temperature", room="quick")) >= 3)
    assert not select(parse(daemon.stdout), "room_sensor", room="slow")
    assert daemon.stop() == 0


def test_an_unexpected_error_is_a_failed_sensor_too():
    def read(_deadline):
        raise RuntimeError("can't start new thread")

    points = RoomCollector("hall", "netatmo", SimpleNamespace(read=read)).collect(Round(60, Deadline(1)))
    health = next(points).fields
    assert (health["ok"], "can't start new thread" in health["error"]) == (0, True)
    with pytest.raises(Failure):
        next(points)


def test_a_reading_taken_during_the_round_has_no_negative_age():
    thermometer = SimpleNamespace(read=lambda _deadline: SensorReading("", 21, time=62))
    *_, health = RoomCollector("hall", "http", thermometer).collect(Round(60, Deadline(1)))
    assert health.fields["age"] == 0
