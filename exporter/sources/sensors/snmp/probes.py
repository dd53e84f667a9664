"""Where an agent keeps its temperatures: APC's and Geist's tables, or an OID from the config."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.records import BaseThermometer, SensorReading, Unit, parse_humidity, parse_temperature
from exporter.sources.sensors.settings import SnmpSettings
from exporter.sources.sensors.snmp.agent import query


class Table(NamedTuple):
    """A table with a row for each probe, its name in column 3 and tenths of a degree in column `temperature`."""

    entry: str
    label: str  # with the row's index, names a probe that has no name of its own
    temperature: int
    humidity: int | None
    status: int
    working: str  # the status of a probe that is plugged in and answers
    sentinels: tuple[float, ...] = ()


# PowerNet-MIB's rPDU2SensorTempHumidityStatusTable. Column 7 is in Fahrenheit.
_APC = Table("1.3.6.1.4.1.318.1.1.26.10.2.2.1", "probe", 8, 10, status=6, working="2", sentinels=(-1,))

# GEIST-V4-MIB (Watchdog) and VERTIV-V5-MIB (PDUs) number their tables alike: label, temperature and humidity.
_GEIST_FAMILIES = ("1.3.6.1.4.1.21239.5.1", "1.3.6.1.4.1.21239.5.2")
_GEIST_TABLES = {
    2: ("internal", 5, 6),
    4: ("temp", 5, None),
    5: ("airflow", 5, 7),
    6: ("dewpoint", 5, 6),
    8: ("t3hd", 6, 7),
    9: ("thd", 5, 6),
}
_GEIST_UNITS: dict[str, Unit] = {"0": "F", "1": "C"}


class Snmp(BaseThermometer[SnmpSettings]):
    def read(self, deadline: Deadline) -> SensorReading:
        settings = self._settings
        if settings.preset:
            return pick(self.sensors(deadline), settings.sensor, "sensor")
        oid = (settings.oid or "").lstrip(".")
        humidity_oid = (settings.humidity_oid or oid).lstrip(".")
        values = self._query("snmpget", list({oid, humidity_oid}), deadline)
        if oid not in values:
            return SensorReading(oid, problem="does not exist: `cluster-exporter check` lists the OIDs near it")
        humidity = parse_humidity(values.get(humidity_oid), settings.humidity_scale) if settings.humidity_oid else None
        return self._parse(oid, values[oid])._replace(humidity=humidity)

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        preset = self._settings.preset
        if not preset:
            values = self._query("snmpbulkwalk", [(self._settings.oid or "").lstrip(".").rpartition(".")[0]], deadline)
            return [self._parse(oid, value) for oid, value in values.items()]
        if found := list(self._rows(_APC, "C", deadline) if preset == "apc" else self._geist(deadline)):
            return found
        raise Failure(f'{self._settings.host} lists no probe of preset "{preset}": plug one in, or give its oid')

    def _query(self, program: str, oids: list[str], deadline: Deadline) -> dict[str, str]:
        return query(program, oids, self._settings, self._context.children, deadline)

    def _parse(self, oid: str, value: str) -> SensorReading:
        settings = self._settings
        sentinels = settings.no_reading + (_APC.sentinels if oid.startswith(f"{_APC.entry}.") else ())
        return parse_temperature(oid, value, scale=settings.scale, unit=settings.unit, sentinels=sentinels)

    def _geist(self, deadline: Deadline) -> Iterator[SensorReading]:
        # Its temperatures are in the unit chosen for its web page.
        units = self._query("snmpget", [f"{family}.1.7.0" for family in _GEIST_FAMILIES], deadline)
        for family in _GEIST_FAMILIES:
            unit = _GEIST_UNITS.get(units.get(f"{family}.1.7.0", ""))
            if unit or not units:
                for number, columns in _GEIST_TABLES.items():
                    table = Table(f"{family}.{number}.1", *columns, status=4, working="1")
                    yield from self._rows(table, unit or "C", deadline)

    def _rows(self, table: Table, unit: Unit, deadline: Deadline) -> Iterator[SensorReading]:
        rows: dict[str, dict[int | None, str]] = {}
        for oid, value in self._query("snmpbulkwalk", [table.entry], deadline).items():
            column, _, index = oid.removeprefix(f"{table.entry}.").partition(".")
            rows.setdefault(index, {})[int(column)] = value
        for index, row in rows.items():
            name = row.get(3, "")
            if row.get(table.status, table.working) == table.working:
                sentinels = table.sentinels + self._settings.no_reading
                reading = parse_temperature(name, row.get(table.temperature), scale=0.1, unit=unit, sentinels=sentinels)
                reading = reading._replace(humidity=parse_humidity(row.get(table.humidity)))
            else:
                reading = SensorReading(name, problem="is unplugged or does not answer: check its cable")
            yield reading._replace(aliases=(f"{table.label} {index}",))
