"""A BMC's temperature sensors through Redfish: `Thermal`, or the newer `ThermalSubsystem`."""

from typing import Any, NamedTuple
from urllib.parse import unquote

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.http import Client
from exporter.sources.sensors.documents import MAX_BYTES, decode, dig, objects, text
from exporter.sources.sensors.inlet import inlets, named_inlets, server_reading
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.records import BaseThermometer, SensorReading
from exporter.sources.sensors.settings import RedfishSettings


class Sensor(NamedTuple):
    reading: SensorReading
    intake: bool  # marked as one
    repeats: bool = False  # a summary of a listed inlet


def _last_part(link: str) -> str:
    return unquote(link.rstrip("/").rpartition("/")[2])


def _sensors(chassis: str, entries: list[dict[str, Any]], name_key: str, value_key: str) -> list[Sensor]:
    found = []
    for at, entry in enumerate(entries):
        member = text(entry, "MemberId") or _last_part(text(entry, "DataSourceUri")) or str(at)
        name = text(entry, name_key) or member
        state = text(entry, "Status", "State")
        if state in ("", "Enabled"):
            reading = server_reading(name, entry.get(value_key))
        else:
            reading = SensorReading(name, problem=f"is in the state {excerpt(state, 40)}")
        aliases: tuple[str, ...] = (f"{chassis}/{name}", f"{chassis}/{name}/{member}")
        if name.startswith("temperature_"):  # OpenBMC's id, which its `Thermal` spells with spaces and no type
            spaced = name.removeprefix("temperature_").replace("_", " ")
            aliases += (spaced, f"{chassis}/{spaced}")
        found.append(Sensor(reading._replace(aliases=aliases), entry.get("PhysicalContext") in ("Intake", "Room")))
    return found


def parse_metrics(chassis: str, metrics: Any) -> list[Sensor]:
    found = _sensors(chassis, objects(metrics, "TemperatureReadingsCelsius"), "DeviceName", "Reading")
    for name in ("Intake", "Ambient"):
        summary = dig(metrics, "TemperatureSummaryCelsius", name)
        if isinstance(summary, dict) and all(sensor.reading.name != name for sensor in found):
            [sensor] = _sensors(chassis, [summary | {"Name": name}], "Name", "Reading")
            # The summary repeats a listed sensor, so it is the inlet only where the list has none.
            listed = any(other.intake or named_inlets([other.reading]) for other in found)
            found.append(sensor._replace(repeats=listed))
    return found


class Redfish(BaseThermometer[RedfishSettings]):
    def __init__(self, settings: RedfishSettings, context: Context) -> None:
        super().__init__(settings, context)
        base = settings.url.partition("/redfish/v1")[0]
        self._client = Client(base, ca_file=settings.ca_file, verify_tls=settings.verify_tls)

    def read(self, deadline: Deadline) -> SensorReading:
        found = self._list(deadline)
        own = [sensor for sensor in found if not sensor.repeats]
        likely = inlets([sensor.reading for sensor in own], [sensor.reading for sensor in own if sensor.intake])
        return pick([sensor.reading for sensor in found], self._settings.sensor, "sensor", likely)

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return [sensor.reading for sensor in self._list(deadline)]

    def close(self) -> None:
        self._client.close()

    def _list(self, deadline: Deadline) -> list[Sensor]:
        collection = self._get("/redfish/v1/Chassis", deadline)
        links = {_last_part(link := text(one, "@odata.id")): link for one in objects(collection, "Members")}
        if not links:
            raise Failure(f"{self._client.server} lists no Redfish chassis: check that url is the BMC's")
        if wanted := self._settings.chassis:
            if wanted not in links:
                raise Failure(f'there is no chassis "{wanted}": set chassis to one of {excerpt(", ".join(links))}')
            links = {wanted: links[wanted]}
        found, off = [], False
        for name, link in links.items():
            chassis = self._get(link, deadline)
            off |= dig(chassis, "PowerState") == "Off"
            found += self._of_chassis(name, chassis, deadline)
        if not found:
            cause = ": the server is powered off, so use one that stays on" if off else ""
            raise Failure(f"{self._client.server} lists no temperature sensor{cause}")
        return found

    def _of_chassis(self, name: str, chassis: Any, deadline: Deadline) -> list[Sensor]:
        def follow(document: Any, key: str) -> Any:
            return self._get(text(document, key, "@odata.id"), deadline)

        # The older form first: it takes one request, and says which sensors are absent.
        thermal = _sensors(name, objects(follow(chassis, "Thermal"), "Temperatures"), "Name", "ReadingCelsius")
        return thermal or parse_metrics(name, follow(follow(chassis, "ThermalSubsystem"), "ThermalMetrics"))

    def _get(self, link: str, deadline: Deadline) -> Any:
        """None if the link leads nowhere. The password goes to no other server."""
        if not link.startswith("/"):
            return None
        settings, server = self._settings, self._client.server
        auth = (settings.username, settings.password.reveal()) if settings.username and settings.password else None
        accept = {"Accept": "application/json"}
        reply = self._client.request("GET", link, deadline, headers=accept, auth=auth, limit=MAX_BYTES)
        if not link.endswith("/") and reply.headers.get("Location", "").endswith(f"{link}/"):
            return self._get(f"{link}/", deadline)  # HPE's iLO 4 insists on the slash
        if reply.status == 404:
            return None
        if reply.status in (401, 403):
            raise Failure(f"{server} refuses the login (HTTP {reply.status}): check username and password")
        if reply.status != 200:
            hint = ": check whether the url should start with https://" if reply.status // 100 == 3 else ""
            raise Failure(f"{server} answered HTTP {reply.status} for {excerpt(link, 100)}{hint}")
        if not isinstance(document := decode(reply.body), dict):
            raise Failure(f"the reply of {server} is not Redfish: check that url is the BMC's, and Redfish is on")
        return document
