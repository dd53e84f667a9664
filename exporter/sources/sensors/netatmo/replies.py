"""Parses what Netatmo answers. Replies hold an e-mail address and a location, so they are never quoted or kept."""

import time
from typing import Any

from exporter.core.errors import Failure, excerpt
from exporter.sources.sensors.documents import decode, dig, objects, text
from exporter.sources.sensors.records import SensorReading, number, parse_humidity, parse_temperature

STALE_SECONDS = 3600  # devices report every ten minutes
LONG_PAUSE_SECONDS = 3600

_WITHOUT_THERMOMETER = ("NAModule2", "NAModule3")  # wind and rain
_LAST_TIME = 2**32


class ApiError(Failure):
    """An error reply, and the minimum wait before the next request."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


class AccessExpired(ApiError):
    """The access token must be refreshed."""


class ScopeMissing(ApiError):
    """The token does not cover this kind of device."""


def _retry_seconds(header: str | None) -> float:
    from urllib3 import Retry, exceptions  # slow to import, and the demo needs only parse_devices

    try:
        return Retry().parse_retry_after((header or "").partition(".")[0])  # it refuses a fraction of a second
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def parse_error(status: int, body: bytes, retry_after: str | None = None) -> ApiError:
    error = dig(decode(body), "error")
    code = dig(error, "code")
    if error == "invalid_grant":
        return ApiError(
            "Netatmo refuses the refresh token: make a new one at dev.netatmo.com and put it in the config. "
            "A token works only once, so only one state_dir and no other program may use it",
            LONG_PAUSE_SECONDS,
        )
    if error == "invalid_client":
        return ApiError("Netatmo refuses client_id or client_secret: check them at dev.netatmo.com", LONG_PAUSE_SECONDS)
    if code in (2, 3) or status == 401:
        return AccessExpired("Netatmo refuses a new access token: check the app at dev.netatmo.com")
    if code == 13:
        return ScopeMissing("the Netatmo token lacks a scope: make one with read_station and read_homecoach")
    if code == 26:
        return ApiError("Netatmo's quota for this user or app is used up: waiting an hour", LONG_PAUSE_SECONDS)
    detail = error if isinstance(error, str) else text(error, "message")
    pause = min(_retry_seconds(retry_after) or (30 if status == 429 else 0), LONG_PAUSE_SECONDS)
    return ApiError(f"Netatmo answered HTTP {status}" + (f" ({excerpt(detail, 100)})" if detail else ""), pause)


def parse_devices(body: bytes) -> list[SensorReading]:
    """The thermometers in a reply to getstationsdata or gethomecoachsdata."""
    reply = decode(body)
    if not isinstance(dig(reply, "body", "devices"), list):
        raise Failure("the reply is not Netatmo's list of devices: check url and proxy")
    now = number(dig(reply, "time_server")) or time.time()  # its own clock, as ours may be wrong
    found: dict[str, SensorReading] = {}
    for station in objects(reply, "body", "devices"):
        for device in (station, *objects(station, "modules")):
            identity = text(device, "_id") or text(device, "module_name")
            # A module that was moved stays on its old station's list, unreachable.
            known = identity in found and not found[identity].problem
            if not known and device.get("type") not in _WITHOUT_THERMOMETER:
                found[identity] = _reading(device, now)._replace(
                    name=text(device, "module_name"),
                    aliases=(text(device, "station_name") or text(device, "name"), identity),
                    battery=number(device.get("battery_percent")),
                )
    return list(found.values())


def _reading(device: dict[str, Any], now: float) -> SensorReading:
    data = device.get("dashboard_data")
    moment = number(dig(data, "time_utc"))
    if moment is None or not 0 < moment < _LAST_TIME:
        state = "is not reachable" if device.get("reachable") is False else "has sent no reading"
        return SensorReading("", problem=f"{state}: check its power and its radio or Wi-Fi link")
    minutes = abs(now - moment) // 60
    if moment - now > STALE_SECONDS:
        return SensorReading(
            "", problem=f"is dated {minutes:.0f} minutes in the future: check its clock and this host's"
        )
    humidity = parse_humidity(dig(data, "Humidity"))
    reading = parse_temperature("", dig(data, "Temperature"))._replace(time=moment, humidity=humidity)
    if now - moment > STALE_SECONDS:
        return reading._replace(problem=f"has sent nothing for {minutes:.0f} minutes: check its power and its link")
    return reading
