"""A secret that a device repeats in its reply reaches neither the log nor a point."""

import os
import tomllib

import pytest

from tests.support.standins.netatmo import STATIONS, TOKEN

SECRET = "hunter2-hunter2"


@pytest.fixture
def assert_hidden(program):
    def check(room, secret=lambda: SECRET, **options):
        program.configure(room.text())
        for words in (["--once", "--verbose"], ["check"]):
            done = program.run(*words, **options)
            assert "echoed" in done.stdout + done.stderr
            assert secret() not in done.stdout + done.stderr

    return check


def test_http(serve, room_of, assert_hidden):
    site = serve(lambda _: (200, {"t": f"echoed {SECRET}", SECRET: 20}))
    assert_hidden(room_of(source="http", url=site.url, token=SECRET, path="t"))


def test_redfish(serve, room_of, assert_hidden):
    sensor = {"Name": "Inlet", "Status": {"State": f"echoed {SECRET}"}}
    link = {"@odata.id": "/redfish/v1/Chassis/1"}
    site = serve(lambda _: (200, {"Members": [link], "Thermal": link, "Temperatures": [sensor]}))
    assert_hidden(room_of(source="redfish", url=site.url, username="monitor", password=SECRET))


@pytest.mark.parametrize(
    ("program_name", "keys"),
    [
        ("ipmitool", {"source": "ipmi", "password": SECRET}),
        ("snmpget", {"source": "snmp", "community": SECRET, "oid": "1.3.6"}),
    ],
)
def test_a_client(room_of, fake_program, assert_hidden, program_name, keys):
    folder = fake_program(program_name, f"echo echoed {SECRET} >&2; exit 1")
    assert_hidden(room_of(host="127.0.0.1", **keys), env={"PATH": f"{folder}:{os.environ['PATH']}"})


@pytest.mark.parametrize("path", [TOKEN, STATIONS])
def test_netatmos_configured_and_rotated_tokens(netatmo, room_of, assert_hidden, path):
    def secret():
        return netatmo.account.refresh if path == TOKEN else netatmo.account.access

    def echo():
        netatmo.faults[path] = (400, {"error": f"echoed {secret()}"})

    if path == TOKEN:
        echo()
    netatmo.after_rotation = echo
    assert_hidden(room_of(**tomllib.loads(netatmo.config())["room"][0]), secret)
