"""Finds the temperature in what a URL or a command gave: JSON, or a bare temperature and perhaps a humidity."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeVar

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.text import decode_text
from exporter.sources.sensors.documents import decode
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.records import BaseThermometer, SensorReading, number, parse_humidity, parse_temperature
from exporter.sources.sensors.settings import DocumentSettings

_DISCONNECTED = -127  # what the Arduino library for 1-wire probes reports
_MAX_VALUES = 10_000
_MAX_DEPTH = 32
_MAX_STEP_CHARS = 200

_Path = tuple[str, ...]
S = TypeVar("S", bound=DocumentSettings)


def _leaves(node: Any, by_name: _Path = (), by_position: _Path = ()) -> Iterator[tuple[str, str, Any]]:
    """Each value with its two paths. List items also go by name or id, as positions shift when a probe is lost."""
    if len(by_position) > _MAX_DEPTH:
        raise Failure(f"the JSON is nested more than {_MAX_DEPTH} deep: ask for a smaller part")
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _leaves(value, (*by_name, _step(key)), (*by_position, _step(key)))
    elif isinstance(node, list):
        for at, item in enumerate(node):
            names = [item.get("name"), item.get("id")] if isinstance(item, dict) else []
            name = next((name for name in names if isinstance(name, str) and name and not name.isdigit()), str(at))
            yield from _leaves(item, (*by_name, _step(name)), (*by_position, str(at)))
    else:
        yield ".".join(by_name), ".".join(by_position), node


def _step(key: str) -> str:
    return key[:_MAX_STEP_CHARS].encode(errors="replace").decode()


def _dotted(path: str) -> str:
    """`$.a[0].b` and `.a[0].b` are `a.0.b`."""
    return re.sub(r"\[(\d+)\]", r".\1", path).removeprefix("$").removeprefix(".")


def _epoch(value: object) -> float | None:
    if (seconds := number(value)) is not None:
        return seconds / 1000 if seconds > 1e11 else seconds
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except (ValueError, OverflowError):
        return None


class Document:
    def __init__(self, body: bytes, settings: DocumentSettings, what: str) -> None:
        self._settings = settings
        self._values: dict[str, Any] = {}
        self.sensors: list[SensorReading] = []
        document = decode(body)
        self._bare = not isinstance(document, dict | list)
        if self._bare:
            self.sensors.append(self._bare_reading(document if isinstance(document, str) else decode_text(body), what))
            return
        for name, position, value in _leaves(document):
            if len(self.sensors) == _MAX_VALUES:
                raise Failure(f"{what} has more than {_MAX_VALUES:,} values: ask for a smaller part")
            self.sensors.append(self._parse(name, value)._replace(aliases=(position,)))
            self._values.setdefault(name, value)
            self._values[position] = value

    def reading(self) -> SensorReading:
        settings = self._settings
        if self._bare:
            return self.sensors[0]
        # Never by default: the only number in a reply may be an error code.
        reading = pick(self.sensors, settings.path and self._normalize(settings.path), "path", likely=[])
        if reading.problem:
            return reading
        if settings.humidity_path:
            humidity = self._values.get(self._normalize(settings.humidity_path))
            reading = reading._replace(humidity=parse_humidity(humidity, settings.humidity_scale))
        return self._with_time(reading, settings.time_path) if settings.time_path else reading

    def _normalize(self, path: str) -> str:
        return path if path in self._values else _dotted(path)

    def _parse(self, name: str, value: object) -> SensorReading:
        settings = self._settings
        sentinels = (_DISCONNECTED, *settings.no_reading)
        return parse_temperature(name, value, scale=settings.scale, unit=settings.unit, sentinels=sentinels)

    def _bare_reading(self, content: str, what: str) -> SensorReading:
        if content.lstrip().startswith("<"):
            raise Failure(f"{what} is a web page or XML, not JSON: if it is a login page, check the credentials")
        if self._settings.path and content.lstrip().startswith(("{", "[")):
            raise Failure(f"{what} is JSON that is cut short or damaged: check the device")
        for key in ("path", "humidity_path", "time_path"):
            if getattr(self._settings, key):
                raise Failure(f"{what} is not a JSON object or list: remove {key} if it is a bare number")
        words = content.split(maxsplit=2)
        if len(words) == 2 and "\n" not in content.strip() and number(words[1]) is not None:
            return self._parse("", words[0])._replace(humidity=parse_humidity(words[1], self._settings.humidity_scale))
        return self._parse("", content.strip())

    def _with_time(self, reading: SensorReading, path: str) -> SensorReading:
        moment = _epoch(self._values.get(self._normalize(path)))
        if moment is None:
            return SensorReading(reading.name, problem=f'has no time at "{excerpt(path)}": check time_path')
        age = time.time() - moment
        if abs(age) > self._settings.max_age:
            when = f"{age:.0f} s ago" if age > 0 else f"{-age:.0f} s from now"
            return SensorReading(
                reading.name, problem=f"is dated {when}: check the device and its clock, or raise max_age"
            )
        return reading._replace(time=moment)


class DocumentThermometer(BaseThermometer[S]):
    def read(self, deadline: Deadline) -> SensorReading:
        return self._fetch(deadline).reading()

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return self._fetch(deadline).sensors

    def _fetch(self, deadline: Deadline) -> Document:
        raise NotImplementedError
