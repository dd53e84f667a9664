"""The lines of `check` about how long points are kept, and whether the two places are two."""

from contextlib import closing, suppress

from exporter.cli.check.finding import Finding
from exporter.core.errors import Failure
from exporter.core.wording import span
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Login
from exporter.store.setup.contracts import EXPIRES_EARLY, LONG_TERM, RAW, Place
from exporter.store.setup.plan import open_admin, shared_place


def check_retention(settings: InfluxSettings, *, keeps_records: bool) -> tuple[list[Finding], Place | None]:
    """Also gives the raw points' place. It finds nothing where the server does not tell, as to a login that writes.

    `keeps_records`: this config collects finished jobs, or the jobs on GPUs.
    """
    login = Login(settings.read_username, settings.read_password, settings.read_token)
    if not any(login):
        login = Login(settings.username, settings.password, settings.token)
    findings, raw = [], None
    with suppress(Failure), closing(open_admin(settings, login)) as admin:
        if problem := shared_place(admin, settings):
            return [Finding("influxdb long-term", "failed", problem, bad_config=True)], None
        raw = admin.find(settings)
        if target := settings.long_term_target:
            if raw and raw.expires_early:
                text = f"{admin.name(settings)} {EXPIRES_EARLY}:\n{admin.change_command(settings, RAW)}"
                findings.append(Finding("retention", "warning", text))
            if (place := admin.find(target)) and place.seconds:
                text = f"{admin.name(target)} drops job records and rollups after {span(place.seconds)}. To keep them:"
                findings.append(Finding("retention", "warning", f"{text}\n{admin.change_command(target, LONG_TERM)}"))
        elif raw and raw.seconds and keeps_records:
            text = (
                f"{admin.name(settings)} drops points after {span(raw.seconds)}, and with them what `report`, `job` "
                "and `waste` know of past jobs: add [influxdb.long_term], and run `cluster-exporter setup`"
            )
            findings.append(Finding("retention", "warning", text))
    return findings, raw
