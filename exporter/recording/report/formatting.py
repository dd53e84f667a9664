"""Formats durations, energy and exit statuses for both the terminal and the report."""

import signal

from exporter.recording.summary import Summary


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def watt_hours(energy: float | None, complete: bool) -> str:
    if energy is None:
        return "not known"
    decimals = 0 if energy >= 1000 else 1 if energy >= 100 else 2 if energy >= 10 else 3 if energy >= 0.1 else 4
    return f"{'' if complete else 'at least '}{energy:,.{decimals}f} Wh"


def total_energy(summary: Summary) -> str:
    return watt_hours(summary.energy_wh, summary.energy_complete)


def shell_status(status: int) -> int:
    """What a shell shows for a status that is negative when a signal ended the command."""
    return status if status >= 0 else 128 - status


def exit_status(status: int | None) -> str:
    if status is None:
        return "not known"
    if status >= 0:
        return str(status)
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    return f"{shell_status(status)} ({name})"
