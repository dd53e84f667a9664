"""The steps from what a server has to what the config needs. None of them shortens or deletes anything."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError
from exporter.core.wording import span
from exporter.sources.influxdb.server import identify
from exporter.sources.influxdb.settings import InfluxSettings, same_place
from exporter.sources.influxdb.writer import Login, connect, credentials
from exporter.store.setup.contracts import EXPIRES_EARLY, LONG_TERM, RAW, UNLIMITED, Admin, Place, Retention, Step
from exporter.store.setup.influxdb1 import InfluxDB1
from exporter.store.setup.influxdb3 import InfluxDB3

_NO_ROLLUPS = (
    "this config makes no rollups, and raw points that expire without them are lost.\n"
    "Unless another exporter of this cluster makes them, set rollups = true under [influxdb.long_term]"
)


def open_admin(settings: InfluxSettings, login: Login) -> Admin:
    with closing(connect(settings)) as client:
        server = identify(client, credentials(*login), Deadline(settings.timeout))
    if server.is_v3:
        return InfluxDB3(settings, login, server)
    if server.is_v1 or not settings.bucket:
        return InfluxDB1(settings, login, server)
    from exporter.store.setup.influxdb2 import InfluxDB2

    return InfluxDB2(settings, login, server)


def shared_place(admin: Admin, settings: InfluxSettings) -> str | None:
    """The error, if the two places of the config are one on this server."""
    if (long_term := settings.long_term_target) and (name := admin.name(long_term)) == admin.name(settings):
        return same_place(name)
    return None


def steps(admin: Admin, settings: InfluxSettings, folder: Path, *, rollups: bool) -> Iterator[Step]:
    """Each is worked out when it is asked for, so it sees what the earlier ones have done.

    `rollups`: the exporter of this config makes them.
    """
    admin.verify()
    if problem := shared_place(admin, settings):
        raise ConfigError(f"influxdb.long_term: {problem}")
    long_term = settings.long_term_target
    places = [(settings, RAW), (long_term, LONG_TERM)] if long_term else [(settings, UNLIMITED)]
    notes = []
    for target, wanted in places:
        if not (place := admin.find(target)):
            yield admin.create(target, wanted)
            continue
        kept = f"for {span(place.seconds)}" if place.seconds else "for ever"
        yield Step("exists", admin.name(target) + f", which keeps points {kept}" * (place.seconds is not None))
        if advice := _advice(place, wanted):
            notes.append(Step("note", f"{admin.name(target)} {advice}:\n{admin.change_command(target, wanted)}"))
    yield from admin.access(folder)
    yield from notes
    if long_term and not rollups:
        yield Step("note", _NO_ROLLUPS)


def _advice(place: Place, wanted: Retention) -> str | None:
    if wanted is RAW and place.seconds == 0:
        return (
            "is left as it is.\nTo let raw points expire, first run `cluster-exporter rollup` for each cluster in it.\n"
            f"Once that has succeeded, this deletes all in it that is older than {RAW.days} days"
        )
    if wanted is RAW and place.expires_early:
        return EXPIRES_EARLY
    if wanted is LONG_TERM and place.seconds:
        return "drops job records and rollups in time. To keep them for ever, run"
    if wanted is LONG_TERM and place.has_short_shards:
        return "has short shards, whose indexes outweigh the rollups. To lengthen the coming ones, run"
    return None
