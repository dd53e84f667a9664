"""The spool's lines of `check`."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from exporter.cli.check.finding import Finding
from exporter.core.errors import Failure
from exporter.core.wording import count
from exporter.outputs.influxdb.spool.batch import pack
from exporter.outputs.influxdb.spool.segments import folders
from exporter.outputs.influxdb.status import combined, read_statuses
from exporter.outputs.influxdb.tiers import RAW
from exporter.sources.influxdb.settings import SpoolSettings

_WEEKEND_HOURS = 64


def check_spool(settings: SpoolSettings, state_dir: Path, rounds: Iterable[tuple[list[str], float]]) -> list[Finding]:
    """How long an outage the spool covers, given each collector's lines of one round and its interval."""
    folder = folders(state_dir).backlog
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        hint = "run as the exporter's user, make it writable, or set state_dir"
        return [Finding("spool", "failed", f"this user cannot write in {nearest}, so an outage loses points: {hint}")]
    try:
        statuses = read_statuses(state_dir)
    except Failure as failure:
        return [Finding("spool", "failed", str(failure))]
    room = min(settings.max_size, shutil.disk_usage(nearest).free + statuses[RAW].backlog_bytes - settings.min_free)
    if room <= 0:
        hint = "free some space, or set state_dir"
        return [Finding("spool", "failed", f"the disk of {folder} has less than spool.min_free left: {hint}")]
    text, short = f"{folder} can hold {room / 2**20:,.1f} MiB", False
    rate = sum(len(pack([line.encode() for line in lines]).packed) / interval for lines, interval in rounds if lines)
    if rate:
        hours = room / rate / 3600
        short = hours < _WEEKEND_HOURS
        text += f", which covers an outage of about {hours:,.{1 if hours < 10 else 0}f} hours"
        if short:
            text += ": to cover a weekend, " + ("raise spool.max_size" if room == settings.max_size else "free space")
    findings = [Finding("spool", "warning" if short else "ok", text)]
    if refused := combined(statuses).set_aside_points:
        text = f"InfluxDB refused {count(refused, 'point')}: see `cluster-exporter spool`"
        findings.append(Finding("spool", "warning", text))
    return findings
