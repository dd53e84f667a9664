"""The settings of each kind of `[[room]]`. Every run imports them, so they stand apart from the code that reads."""

import re
from pathlib import Path
from typing import Annotated, Literal

from exporter.core.config.keys import BadKey, Key, Polled, Seconds, Secret, check_url

CaFile = Annotated[
    Path | None, Key("The CA that signed the server's certificate. Default: the system's.", '"/etc/ssl/site-ca.pem"')
]
VerifyTls = Annotated[bool, Key("False accepts any certificate, such as a device's self-signed one.")]
Inlet = Annotated[str | None, Key("A name that `check` lists. Default: the only inlet sensor.", '"Inlet Temp"')]


def _check_host(host: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", host, re.ASCII):
        raise BadKey("host", "must be a host name or an IP address alone: the port has a key of its own")


def _check_needs(settings: object, **needs: str) -> None:
    for key, needed in needs.items():
        if getattr(settings, key) and not getattr(settings, needed):
            raise BadKey(needed, f"missing: {key} needs it")


class Room(Polled, kw_only=True, frozen=True):
    name: Annotated[str, Key("The `room` tag.", '"machine_room"')]

    @property
    def sensor_key(self) -> str:
        """The key that takes the name of a sensor."""
        return "sensor"


class ScaledSettings(Room, kw_only=True, frozen=True):
    """For a device of which we do not know the units."""

    unit: Annotated[Literal["C", "F", "K"], Key("The unit of the scaled value.")] = "C"
    scale: Annotated[float, Key("The value is multiplied by this: 0.1 for tenths of a degree.", least=1e-9)] = 1
    humidity_scale: Annotated[float, Key("The humidity is multiplied by this to give percent.", least=1e-9)] = 1
    no_reading: Annotated[tuple[float, ...], Key("Values that mean a fault, before scaling.", "[-1, 0]")] = ()


class DocumentSettings(ScaledSettings, kw_only=True, frozen=True):
    """For a device that answers with JSON, or with a bare temperature and perhaps a humidity."""

    path: Annotated[
        str | None, Key("The JSON path of the temperature. Leave it out for a bare number.", '"sensors.0.temp"')
    ] = None
    humidity_path: Annotated[str | None, Key("The path of the relative humidity.", '"sensors.0.humidity"')] = None
    time_path: Annotated[
        str | None, Key("The path of the reading's time: ISO 8601, or epoch seconds or milliseconds.", '"updated"')
    ] = None
    max_age: Annotated[Seconds, Key("With `time_path`: an older reading is a fault.", least=1)] = 900

    sensor_key = "path"


class NetatmoSettings(Room, kw_only=True, frozen=True):
    source: Annotated[Literal["netatmo"], Key("A Netatmo weather station, one of its modules, or a Home Coach.")]
    client_id: Annotated[Secret, Key("The client ID of your app at dev.netatmo.com.")]
    client_secret: Annotated[Secret, Key("The client secret of that app.")]
    refresh_token: Annotated[
        Secret, Key("A token from the app's token generator. It works once; later ones are kept in `state_dir`.")
    ]
    module: Annotated[
        str | None, Key("The `module_name` or `_id` of a station or module. Default: the only one.", '"Indoor"')
    ] = None
    url: Annotated[str, Key("The base URL of the API.")] = "https://api.netatmo.com"
    proxy: Annotated[str | None, Key("An HTTP proxy that reaches the API.", '"http://proxy.example.org:3128"')] = None
    ca_file: CaFile = None

    sensor_key = "module"

    def __post_init__(self) -> None:
        check_url("url", self.url)
        if self.proxy:
            check_url("proxy", self.proxy)


class SnmpSettings(ScaledSettings, kw_only=True, frozen=True):
    source: Annotated[Literal["snmp"], Key("A PDU's probe or any other SNMP agent, through Net-SNMP's clients.")]
    host: Annotated[str, Key("The agent's name or address.", '"pdu1.example.org"')]
    port: Annotated[int, Key("Its UDP port.", least=1, most=65535)] = 161
    preset: Annotated[Literal["apc", "geist"] | None, Key("The vendor, which sets the OIDs and units.", '"apc"')] = None
    sensor: Annotated[
        str | None, Key("With `preset`: a name that `check` lists. Default: the only one.", '"Rack 1"')
    ] = None
    oid: Annotated[
        str | None, Key("Instead of `preset`: the temperature's numeric OID.", '"1.3.6.1.2.1.99.1.1.1.4.1"')
    ] = None
    humidity_oid: Annotated[str | None, Key("With `oid`: the humidity's OID.", '"1.3.6.1.2.1.99.1.1.1.4.2"')] = None
    community: Annotated[Secret | None, Key("The community, for SNMP v2c.")] = None
    username: Annotated[str | None, Key("The user, for SNMP v3.", '"monitor"')] = None
    auth_protocol: Annotated[
        Literal["MD5", "SHA", "SHA-224", "SHA-256", "SHA-384", "SHA-512"], Key("The v3 authentication protocol.")
    ] = "SHA"
    auth_password: Annotated[Secret | None, Key("The v3 authentication password. Default: no authentication.")] = None
    privacy_protocol: Annotated[Literal["DES", "AES", "AES-192", "AES-256"], Key("The v3 encryption protocol.")] = "AES"
    privacy_password: Annotated[Secret | None, Key("The v3 encryption password. Default: no encryption.")] = None

    def __post_init__(self) -> None:
        _check_host(self.host)
        if bool(self.community) == bool(self.username):
            raise BadKey("community", "give either community, for SNMP v2c, or username, for v3")
        if bool(self.preset) == bool(self.oid):
            raise BadKey("preset", 'give either preset ("apc" or "geist") or oid')
        _check_needs(self, privacy_password="auth_password", auth_password="username", sensor="preset")
        for key, unset in {"humidity_oid": None, "unit": "C", "scale": 1, "humidity_scale": 1}.items():
            if self.preset and getattr(self, key) != unset:
                raise BadKey(key, "goes with oid: remove it, as a preset knows the device's OIDs and units")
        for key in ("oid", "humidity_oid"):
            if (oid := getattr(self, key)) and not re.fullmatch(r"\.?[012](\.(0|[1-9][0-9]{0,9})){2,127}", oid):
                raise BadKey(key, 'must be numeric, such as "1.3.6.1.4.1.318.1": `snmptranslate -On` converts a name')

    @property
    def sensor_key(self) -> str:
        return "sensor" if self.preset else "oid"


class IpmiSettings(Room, kw_only=True, frozen=True):
    source: Annotated[Literal["ipmi"], Key("A server's inlet sensor, through ipmitool.")]
    sensor: Inlet = None
    host: Annotated[str | None, Key("The BMC's name or address. Default: this host's own.", '"node1-bmc"')] = None
    port: Annotated[int, Key("Its UDP port.", least=1, most=65535)] = 623
    username: Annotated[str | None, Key("With `host`: the user. The privilege USER is enough.", '"monitor"')] = None
    password: Annotated[Secret | None, Key("That user's password.")] = None
    cipher_suite: Annotated[
        int | None, Key("The cipher suite. Without it ipmitool asks, which takes 10 s on some BMCs.", "17", 0, 17)
    ] = None

    def __post_init__(self) -> None:
        if self.host:
            _check_host(self.host)
        _check_needs(self, host="password", password="host", username="host")


class RedfishSettings(Room, kw_only=True, frozen=True):
    source: Annotated[Literal["redfish"], Key("A server's inlet sensor, through its BMC's Redfish service.")]
    url: Annotated[str, Key("The BMC's URL.", '"https://node1-bmc"')]
    username: Annotated[str | None, Key("The user. A read-only account is enough.", '"monitor"')] = None
    password: Annotated[Secret | None, Key("That user's password.")] = None
    sensor: Inlet = None
    chassis: Annotated[str | None, Key("Ask only this chassis. Default: all.", '"System.Embedded.1"')] = None
    ca_file: CaFile = None
    verify_tls: VerifyTls = True

    def __post_init__(self) -> None:
        check_url("url", self.url)
        _check_needs(self, username="password", password="username")


class SysfsSettings(Room, kw_only=True, frozen=True):
    source: Annotated[Literal["sysfs"], Key("A 1-wire probe or a hwmon chip of this host.")]
    sensor: Annotated[
        str | None, Key("A probe's id, or `chip/label`. Default: the only 1-wire probe.", '"28-0316a2790eff"')
    ] = None
    directory: Annotated[Path, Key("Where sysfs is mounted.", '"/host/sys"')] = Path("/sys")


class HttpSettings(DocumentSettings, kw_only=True, frozen=True):
    source: Annotated[Literal["http"], Key("A device or service that answers a GET with JSON or a number.")]
    url: Annotated[str, Key("The URL to request.", '"http://thermometer.example.org/status.json"')]
    username: Annotated[str | None, Key("The user, for basic authentication.", '"monitor"')] = None
    password: Annotated[Secret | None, Key("That user's password.")] = None
    token: Annotated[Secret | None, Key("A bearer token, instead of a user and password.")] = None
    ca_file: CaFile = None
    verify_tls: VerifyTls = True

    def __post_init__(self) -> None:
        check_url("url", self.url)
        _check_needs(self, username="password", password="username")
        if self.token and self.username:
            raise BadKey("token", "username is given too: keep one of them")


class CommandSettings(DocumentSettings, kw_only=True, frozen=True):
    source: Annotated[Literal["command"], Key("A program that prints JSON, or a temperature and perhaps a humidity.")]
    command: Annotated[
        tuple[str, ...], Key("The program and its arguments. No shell is used.", '["/usr/local/bin/probe", "1"]')
    ]

    def __post_init__(self) -> None:
        if not self.command or not self.command[0]:
            raise BadKey("command", 'is empty: name the program, such as ["/usr/local/bin/probe"]')


RoomSettings = (
    NetatmoSettings | SnmpSettings | IpmiSettings | RedfishSettings | SysfsSettings | HttpSettings | CommandSettings
)
