import os
import shutil
import tempfile

import pytest

from exporter.sources.sensors.snmp.agent import parse_bindings
from tests.support.program import one, parse
from tests.support.servers.snmpd import Snmpd

APC = "1.3.6.1.4.1.318.1.1.26.10.2.2.1"
WATCHDOG, VERTIV = "1.3.6.1.4.1.21239.5.1", "1.3.6.1.4.1.21239.5.2"
OTHER = "1.3.6.1.4.1.8072.9999.1"
LONG_NAME = 'Kälte "A"\n.1.2 = INTEGER: 5, behind the third rack'
ODD = " s3 #\"cr\\et' é"
USERS = {
    "plain": (),
    "md5": ("MD5", "auth-secret"),
    "sha": ("SHA", "auth-secret", "AES", "priv-secret"),
    "des": ("SHA", "auth-secret", "DES", "priv-secret"),
    "strong": ("SHA-512", ODD, "AES-256", ODD[::-1]),
    "sha224": ("SHA-224", "auth-secret", "AES-192", "priv-secret"),
    "sha256": ("SHA-256", "auth-secret"),
    "sha384": ("SHA-384", "auth-secret"),
}


def row(entry, index, columns):
    return {f"{entry}.{column}.{index}": value for column, value in columns.items()}


VALUES = {
    **row(APC, 1, {3: "Rack 1", 6: 2, 7: 715, 8: 219, 10: 48}),
    **row(APC, 2, {3: "Empty", 7: -1, 8: -1, 10: -1}),
    **row(APC, 3, {3: "Cut", 6: 3, 8: 230, 10: 40}),
    **row(APC, 4, {3: "", 6: 2, 8: 195, 10: -1}),
    **row(APC, 5, {3: LONG_NAME, 6: 2, 8: 180}),
    f"{WATCHDOG}.1.7.0": 0,
    **row(f"{WATCHDOG}.2.1", 1, {3: "Watchdog 15", 4: 1, 5: 716, 6: 35}),
    **row(f"{WATCHDOG}.4.1", 1, {3: "Gone", 4: 0, 5: 700}),
    f"{VERTIV}.1.7.0": 1,
    **row(f"{VERTIV}.5.1", 1, {3: "Airflow", 4: 1, 5: 243, 6: 20, 7: 44}),
    **{f"{OTHER}.{index}": value for index, value in enumerate([21, 7025, "22.5", 455, "n/a", -1], 1)},
}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    users = [(name, *keys) for name, keys in USERS.items()]
    with Snmpd(tmp_path_factory.mktemp("snmpd"), VALUES, ("c0mmunity", ODD), users) as server:
        yield server


@pytest.fixture
def room(agent, room_of, monkeypatch):
    for name, value in agent.env.items():
        monkeypatch.setenv(name, value)
    return room_of(source="snmp", host="127.0.0.1", port=agent.port, community="c0mmunity")


def v3(user):
    keys = ("auth_protocol", "auth_password", "privacy_protocol", "privacy_password")
    return {"community": None, "username": user, "oid": f"{OTHER}.1"} | dict(zip(keys, USERS[user], strict=False))


@pytest.mark.server
def test_the_command_reads_an_apc_probe_from_the_celsius_column(room, program):
    program.configure(room.text(preset="apc", sensor="Rack 1"))
    done = program.run("--once")
    lines = parse(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert one(lines, "room_temperature", room="hall") == {"value": 21.9}
    assert one(lines, "room_humidity", room="hall") == {"value": 48}
    assert one(lines, "room_sensor", source="snmp") == {"ok": 1}


@pytest.mark.server
def test_apc_probes_are_listed_even_if_the_name_is_wrong(room):
    offered = {"Rack 1": 21.9, "Empty": None, "Cut": None, "probe 4": 19.5, LONG_NAME: 18}
    assert room.offers(preset="apc", sensor="Rak 1") == offered
    assert 'set sensor to one of "Rack 1", ' in room.fault(preset="apc", sensor="Rak 1")


@pytest.mark.server
def test_no_apc_probe_is_not_minus_a_tenth(room):
    assert "gives -1, which stands for no reading" in room.fault(preset="apc", sensor="Empty")
    assert "stands for no reading" in room.fault(preset="apc", sensor="Rack 1", no_reading=[219])
    assert room.read(preset="apc", sensor="probe 4").humidity is None


@pytest.mark.parametrize(("preset", "sensor"), [("apc", "Cut"), ("geist", "Gone")])
@pytest.mark.server
def test_the_last_value_of_a_lost_probe_is_not_used(room, preset, sensor):
    assert "unplugged" in room.fault(preset=preset, sensor=sensor)


@pytest.mark.server
def test_geist_reports_in_the_unit_that_it_is_set_to(room):
    assert room.read(preset="geist", sensor="Watchdog 15")[1:3] == (22, 35)
    assert room.read(preset="geist", sensor="Airflow")[1:3] == (24.3, 44)


@pytest.mark.server
def test_a_geist_that_hides_its_unit_is_read_as_celsius_however_hot(room, tmp_path):
    with Snmpd(tmp_path, row(f"{WATCHDOG}.4.1", 1, {3: "Hot aisle", 4: 1, 5: 480}), ["c0mmunity"]) as other:
        assert room.offers(preset="geist", port=other.port) == {"Hot aisle": 48}


@pytest.mark.server
def test_an_agent_of_another_make(room, tmp_path):
    with Snmpd(tmp_path, {f"{OTHER}.1": 1}, ["c0mmunity"]) as other:
        for preset in ("apc", "geist"):
            assert "lists no probe" in room.fault(preset=preset, port=other.port)


@pytest.mark.server
def test_any_oid(room):
    assert room.read(oid=f".{OTHER}.1")[1:3] == (21, None)
    assert room.read(oid=f"{OTHER}.2", scale=0.01, unit="F").celsius == 21.25
    assert room.read(oid=f"{OTHER}.3", humidity_oid=f"{OTHER}.4", humidity_scale=0.1)[1:3] == (22.5, 45.5)
    assert room.read(oid=f"{OTHER}.1", humidity_oid=f"{OTHER}.9")[1:3] == (21, None)


@pytest.mark.server
def test_oids_that_give_no_temperature(room):
    assert "does not exist" in room.fault(oid=f"{OTHER}.9")
    assert '"n/a" instead of a number' in room.fault(oid=f"{OTHER}.5")
    assert "no reading" in room.fault(oid=f"{OTHER}.6", scale=0.1, no_reading=[-1])
    assert "which is out of range" in room.fault(oid=f"{OTHER}.2")


@pytest.mark.server
def test_the_neighbours_of_a_wrong_oid_are_listed(room):
    assert room.offers(oid=f"{OTHER}.9")[f"{OTHER}.3"] == 22.5


@pytest.mark.server
def test_apcs_oid_given_by_hand_has_its_sentinel_too(room):
    assert "no reading" in room.fault(oid=f"{APC}.8.2", scale=0.1)
    assert room.read(oid=f"{APC}.8.1", scale=0.1).celsius == 21.9


@pytest.mark.parametrize("user", USERS)
@pytest.mark.server
def test_v3(room, user):
    assert room.read(**v3(user)).celsius == 21


@pytest.mark.server
def test_a_community_is_taken_literally(room):
    assert room.read(oid=f"{OTHER}.1", community=ODD).celsius == 21
    assert "one line" in room.fault(oid=f"{OTHER}.1", community="c0mmunity\ndefVersion 1")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"oid": f"{OTHER}.1", "community": "mistaken", "timeout": 8}, "No Response"),
        (v3("sha") | {"auth_password": "mistaken"}, "Authentication failure"),
        (v3("sha") | {"auth_password": "mistak"}, "min=8"),
        (v3("sha") | {"username": "nobody"}, "Unknown user name"),
    ],
)
@pytest.mark.server
def test_a_wrong_login_is_explained_and_not_quoted(room, keys, cause):
    fault = room.fault(**keys)
    assert cause in fault
    assert "mistak" not in fault


@pytest.mark.server
def test_secrets_are_in_no_argument_and_stay_in_no_file(room, fake_program, monkeypatch, tmp_path):
    seen, scratch = tmp_path / "seen", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script = f'echo "$@" mode $(stat -c %a "$SNMPCONFPATH") >> {seen}; exec {shutil.which("snmpget")} "$@"'
    monkeypatch.setenv("PATH", f"{fake_program('snmpget', script)}:{os.environ['PATH']}")
    assert room.read(**v3("sha")).celsius == room.read(oid=f"{OTHER}.1").celsius == 21
    assert seen.read_text().count("mode 700") == 2
    assert not any(secret in seen.read_text() for secret in ("secret", "c0mmunity"))
    assert not list(scratch.iterdir())


@pytest.mark.server
def test_without_the_clients(room, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install Net-SNMP's clients" in room.fault(preset="apc")


def test_other_types_of_value():
    output = ".1.1 = Gauge32: 215\n.1.2 = Opaque: Float: 21.500000\n.1.3 = No Such Object available at this OID\n"
    assert parse_bindings(output) == {"1.1": "215", "1.2": "21.500000"}
