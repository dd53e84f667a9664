from typing import get_args, get_type_hints

import pytest

from exporter.core.errors import ConfigError
from exporter.sources.sensors.registry import THERMOMETERS
from exporter.sources.sensors.settings import RoomSettings

SNMP = {"source": "snmp", "host": "127.0.0.1", "community": "public", "preset": "apc"}
V3 = SNMP | {"community": None, "username": "monitor"}
NETATMO = {"source": "netatmo", "client_id": "a", "client_secret": "b", "refresh_token": "c"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "snpm"}, 'did you mean "snmp"'),
        (NETATMO | {"url": "127.0.0.1"}, "url: must be a URL"),
        (SNMP | {"host": "-c"}, "host: must be a host name"),
        (SNMP | {"host": "127.0.0.1:161"}, "the port has a key of its own"),
        (SNMP | {"port": 65536}, "port: is too large: make it 65535 or less"),
        (SNMP | {"community": None}, "give either community"),
        (SNMP | {"username": "monitor"}, "give either community"),
        (SNMP | {"preset": None}, "give either preset"),
        (SNMP | {"scale": 0.1}, "scale: goes with oid"),
        (SNMP | {"preset": None, "oid": "PowerNet-MIB::temp.1"}, "oid: must be numeric"),
        (SNMP | {"preset": None, "oid": "1.3.6", "scale": 0}, "scale: is too small"),
        (V3 | {"privacy_password": "secret"}, "auth_password: missing"),
        ({"source": "ipmi", "host": "127.0.0.1"}, "password: missing"),
        ({"source": "ipmi", "password": "secret"}, "host: missing"),
        ({"source": "redfish", "url": "https://127.0.0.1", "username": "monitor"}, "password: missing"),
        ({"source": "http", "url": "http://user:secret@127.0.0.1"}, "must not hold a user"),
        ({"source": "command", "command": "probe 1"}, "command: must be a list"),
        ({"source": "command", "command": []}, "command: is empty"),
    ],
)
def test_a_mistake_names_its_key(room_of, keys, message):
    with pytest.raises(ConfigError, match=message):
        room_of(**keys).settings()


@pytest.mark.parametrize("host", ["pdu-1.example.org", "192.0.2.1", "::1", "fe80::1%eth0"])
def test_hosts(room_of, host):
    assert room_of(**SNMP).settings(host=host).host == host


def test_the_config_offers_exactly_the_registered_kinds():
    sources = [get_args(get_type_hints(settings)["source"])[0] for settings in get_args(RoomSettings)]
    assert sorted(sources) == sorted(THERMOMETERS)
