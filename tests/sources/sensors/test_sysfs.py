import os

import pytest

PROBE = "28-0316a2790eff"
BYTES = "72 01 4b 46 7f ff 0e 10 57"


@pytest.fixture
def sys(tmp_path):
    return tmp_path / "sys"


@pytest.fixture
def room(room_of, sys):
    return room_of(source="sysfs", directory=sys)


def fill(folder, **files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")
    return folder


def w1_slave(value, data=BYTES, crc="YES"):
    return f"{data} : crc={data[-2:]} {crc}\n{data} t={value}"


def probe(sys, name=PROBE, **files):
    return fill(sys / "bus/w1/devices" / name, **files)


def chip(sys, number, **files):
    return fill(sys / f"class/hwmon/hwmon{number}", **files)


@pytest.mark.parametrize(
    ("files", "celsius"),
    [
        ({"w1_slave": w1_slave(23125)}, 23.125),
        ({"w1_slave": w1_slave(-1250)}, -1.25),
        ({"w1_slave": w1_slave(0, "00 00 4b 46 7f ff 10 10 1f"), "temperature": 0}, 0),
        ({"temperature": 21500}, 21.5),
    ],
)
def test_the_only_probe_needs_no_name(room, sys, files, celsius):
    probe(sys, **files)
    probe(sys, "w1_bus_master1")
    chip(sys, 0, name="coretemp", temp1_input=45000)
    assert room.read().celsius == celsius


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"w1_slave": w1_slave(85000)}, "stands for no reading"),
        ({"w1_slave": w1_slave(127937)}, "stands for no reading"),
        ({"w1_slave": w1_slave(0, " ".join(["00"] * 9))}, "only zeros"),
        ({"w1_slave": w1_slave(23125, crc="NO")}, "damaged"),
        ({"w1_slave": ""}, "damaged"),
        ({"temperature": 85000}, "stands for no reading"),
        ({"temperature": 0}, "stands for no reading"),
        ({"temperature": ""}, "nothing instead of a number"),
        ({}, "cannot be read (No such file or directory)"),
    ],
)
def test_a_failing_probe(room, sys, files, fault):
    probe(sys, **files)
    assert fault in room.fault()


def test_a_chip_is_found_whatever_its_number(room, sys):
    chip(sys, 0, name="coretemp", temp1_input=45000, temp1_label="Core 0")
    folder = chip(sys, 1, name="nct6775", temp1_input=40000, temp2_input=22500, temp2_label="AUXTIN")
    assert room.read(sensor="nct6775/AUXTIN").celsius == 22.5
    folder.rename(folder.with_name("hwmon7"))
    assert room.read(sensor="nct6775/AUXTIN").celsius == room.read(sensor="nct6775/temp2").celsius == 22.5


def test_a_chip_is_never_the_default(room, sys):
    chip(sys, 0, name="coretemp", temp1_input=45000)
    assert 'set sensor to one of "coretemp/temp1"' in room.fault()


def test_chips_of_one_name_go_by_their_bus_address(room, sys):
    for number, address in enumerate(("1-0044", "1-0045")):
        folder = chip(sys, number, name="sht3x", temp1_input=20000 + 1000 * number, humidity1_input=41500)
        (folder / "device").symlink_to(fill(sys / "devices" / address))
    assert room.offers() == {"sht3x@1-0044/temp1": 20, "sht3x@1-0045/temp1": 21}
    assert room.read(sensor="sht3x@1-0045/temp1")[1:3] == (21, 41.5)


def test_one_failing_sensor_hides_no_other(room, sys):
    probe(sys, w1_slave=w1_slave(19000))
    folder = chip(sys, 0, name="lm90", temp1_input=24000, temp2_input=0, temp2_fault=1)
    (folder / "temp3_input").mkdir()
    chip(sys, 1, name="w1_slave_temp", temp1_input=19000)
    assert room.offers() == {PROBE: 19, "lm90/temp1": 24, "lm90/temp2": None, "lm90/temp3": None}


def test_a_hung_probe_is_abandoned_and_delays_no_other(room, sys):
    os.mkfifo(probe(sys) / "w1_slave")
    probe(sys, "28-00000000beef", w1_slave=w1_slave(19000))
    assert "did not answer within 0.3 s" in room.fault(sensor=PROBE, timeout=0.3)
    assert room.read(sensor="28-00000000beef").celsius == 19


def test_no_sensor_at_all(room):
    assert "has no 1-wire probe" in room.fault()


def test_a_fault_flag_that_cannot_be_read_is_not_a_clear_one(room, sys):
    folder = chip(sys, 0, name="lm90", temp1_input=24000, temp1_fault=0, temp2_input=0)
    (folder / "temp2_fault").mkdir()
    assert room.offers() == {"lm90/temp1": 24, "lm90/temp2": None}
