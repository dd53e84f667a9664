import os
import shutil

import pytest

from exporter.sources.sensors.inlet import inlets
from exporter.sources.sensors.records import SensorReading
from tests.support.program import one, parse
from tests.support.servers.ipmi import FAHRENHEIT, PASSWORD, USERNAME, VOLTS, IpmiSim, Sensor

SENSORS = [
    Sensor("PSU1 Inlet Temp", 33),
    Sensor("Inlet Temp", 21),
    Sensor("Temp", 55),
    Sensor("Temp", 57),
    Sensor("Rear | top", 77, FAHRENHEIT),
    Sensor("Empty", None),
    Sensor("Zero", 0),
    Sensor("CPU Margin", -35),
    Sensor("12V", 12, VOLTS),
]


@pytest.fixture(scope="module")
def bmc(tmp_path_factory):
    with IpmiSim(tmp_path_factory.mktemp("ipmi"), SENSORS) as server:
        yield server


@pytest.fixture
def room(bmc, room_of, monkeypatch):
    for name, value in bmc.env.items():
        monkeypatch.setenv(name, value)
    return room_of(source="ipmi", host="127.0.0.1", port=bmc.port, username=USERNAME, password=PASSWORD, cipher_suite=3)


@pytest.fixture
def local(room_of, fake_program, monkeypatch):
    """A host whose own ipmitool runs this script."""

    def make(script):
        monkeypatch.setenv("PATH", str(fake_program("ipmitool", script)))
        return room_of(source="ipmi")

    return make


@pytest.mark.server
def test_the_command_reads_the_inlet_without_being_told_its_name(room, program):
    program.configure(room.text())
    done = program.run("--once", env={"IPMITOOL_PASSWORD": "the administrator's own"})
    lines = parse(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert one(lines, "room_temperature", room="hall") == {"value": 21}
    assert one(lines, "room_sensor", source="ipmi") == {"ok": 1}


@pytest.mark.server
def test_each_temperature_is_listed_under_a_name_that_picks_it(room):
    plausible = {"PSU1 Inlet Temp": 33, "Inlet Temp": 21, "Temp/03h": 55, "Temp/04h": 57, "Rear | top": 25}
    assert room.offers() == plausible | {"Empty": None, "Zero": None, "CPU Margin": None}
    assert {name: room.read(sensor=name).celsius for name in plausible} == plausible


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        ("Empty", "gives no temperature (Disabled)"),
        ("Zero", "stands for no reading"),
        ("CPU Margin", "is a margin"),
        ("Temp", 'set sensor to one of "Temp/03h", "Temp/04h"'),
        ("Inlet", 'set sensor to one of "Inlet Temp", '),
    ],
)
@pytest.mark.server
def test_faults(room, sensor, fault):
    assert fault in room.fault(sensor=sensor)


@pytest.mark.server
def test_a_wrong_password(room):
    fault = room.fault(password="mistaken")
    assert "check host, username, password" in fault
    assert "mistaken" not in fault


@pytest.mark.server
def test_the_password_is_in_no_argument(room, fake_program, monkeypatch, tmp_path):
    script = f'echo "$@" > {tmp_path}/seen; exec {shutil.which("ipmitool")} "$@"'
    monkeypatch.setenv("PATH", f"{fake_program('ipmitool', script)}:{os.environ['PATH']}")
    assert room.read().celsius == 21
    assert PASSWORD not in (tmp_path / "seen").read_text()
    assert "-L USER" in (tmp_path / "seen").read_text()


def test_local_rows_with_a_crossed_threshold_and_a_discrete_value(local):
    room = local("""[ "$1 $2" = "-I open" ] || exit 2
        echo 'Ambient Temp     | 0Eh | ucr |  7.1 | 47.50 degrees C'
        echo 'Temp Interface   | 76h | ok  |  7.1 | 0x01'
        echo 'Exhaust Temp     | 05h | ns  |  7.1 | No Reading'
        echo 'Last Temp        | 06h | ns  |  7.1 | 30 degrees C'
        exit 1""")
    assert room.offers() == {"Ambient Temp": 47.5, "Temp Interface": None, "Exhaust Temp": None, "Last Temp": None}
    assert room.read().celsius == 47.5


def test_a_processor_is_never_taken_for_the_inlet(local):
    room = local("echo 'CPU Temp         | 01h | ok  |  3.1 | 40 degrees C'")
    assert 'set sensor to one of "CPU Temp"' in room.fault()


def test_a_device_that_needs_root(local):
    room = local("echo 'Could not open device at /dev/ipmi0 or /dev/ipmi/0 or /dev/ipmidev/0' >&2; exit 1")
    assert "let this user read and write /dev/ipmi0" in room.fault()


def test_a_slow_bmc(local):
    room = local(f"exec {shutil.which('sleep')} 600")
    assert "did not answer within 0.3 s" in room.fault(timeout=0.3)


@pytest.mark.server
def test_without_ipmitool(room, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install the package ipmitool" in room.fault()


@pytest.mark.parametrize(
    "name",
    [
        *("Inlet Temp", "01-Inlet Ambient", "Ambient Temp", "System Board Inlet Temp", "INLET_AIR_TEMP", "Inlet"),
        *("SysInletTemp", "AIR_INLET_TEMP", "MB_Air_Inlet", "Front Panel Temp", "Inlet_T", "Temp_Inlet"),
        *("Inlet Temperatur", "System Inlet Tem"),  # IPMI has 16 characters for a name
    ],
)
def test_the_names_of_inlets(name):
    others = ["32-P/S 1 Inlet", "PSU1 Inlet Temp", "CPU Inlet", "Exhaust Temp", "System Temp", "Inlet Margin"]
    others += ["Psu0InletTemp2", "S0_CPUInlet", "CXL_INLET_TEMP_C", "R_PCIe_Inlet_T", "MB Temp"]
    assert inlets([SensorReading(one) for one in [*others, name]]) == [SensorReading(name)]


def test_the_chassis_inlet_wins_over_the_boards(local):
    room = local("""
        echo 'MB Inlet Temp    | 01h | ok  |  7.1 | 28 degrees C'
        echo 'Inlet Temp       | 02h | ok  |  7.1 | 21 degrees C'""")
    assert room.read().celsius == 21


@pytest.mark.parametrize("sensor", [None, "Inlet Temp"])
def test_a_list_that_broke_off_before_the_sensor_blames_ipmitool(local, sensor):
    room = local("""
        echo 'MB Inlet Temp    | 01h | ok  |  7.1 | 28 degrees C'
        echo 'Get SDR 0002 command failed: Timeout' >&2; exit 1""")
    assert "ipmitool failed (Get SDR 0002 command failed: Timeout)" in room.fault(sensor=sensor)
