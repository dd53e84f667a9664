"""How a command ended, in sacct's words."""

import signal
from collections.abc import Collection

from exporter.recording.record.passthrough import FORWARDED, STOP_SIGNALS
from exporter.recording.storage.manifest import Request

_LATE_SECONDS = 300  # Slurm checks the limits only now and then, and the command takes time to exit


def end_state(status: int, received: Collection[int], request: Request | None, now: float) -> str:
    """A command that was signalled may have saved its work and exited with 0, which does not make it complete."""
    signals = {*received, -status}
    if request and request.started and request.time_limit and signal.SIGTERM in signals:
        late = now - (request.started + request.time_limit)
        if 0 <= late <= _LATE_SECONDS:
            return "timeout"
    if signals.intersection(STOP_SIGNALS if status else FORWARDED):
        return "cancelled"
    return "failed" if status else "completed"
