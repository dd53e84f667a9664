"""`sample`: a row for each GPU and interval, as `nvidia-smi --format=csv` prints them."""

import os
import time
from datetime import datetime
from pathlib import Path

from exporter.core.errors import ConfigError, Failure
from exporter.recording.record.cards import CardReader, GpuSample
from exporter.recording.record.sampler import Sampler
from exporter.recording.record.signals import Signals, stop_signals
from exporter.recording.storage.columns import mebibytes
from exporter.recording.storage.files import LineFile
from exporter.sources.devices.records import DeviceReading

_HEADER = (
    "timestamp, index, name, utilization.gpu [%], utilization.memory [%], memory.used [MiB], memory.total [MiB], "
    "temperature.gpu, power.draw [W]"
)


def _now() -> str:
    return datetime.now().strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


def row(card: DeviceReading, timestamp: str, *, units: bool) -> str:
    def cell(value: float | None, unit: str = "", decimals: int = 0) -> str:
        return "[N/A]" if value is None else f"{value:.{decimals}f}{unit * units}"

    cells = (
        timestamp,
        cell(card.index),
        (card.model or "[N/A]").replace(",", " "),
        cell(card.utilization, " %"),
        cell(card.memory_utilization, " %"),
        cell(mebibytes(card.memory_used), " MiB"),
        cell(mebibytes(card.memory_total), " MiB"),
        cell(card.temperature),
        cell(card.power_draw, " W", 2),
    )
    return ", ".join(cells)


def _open(path: Path, *, units: bool) -> LineFile:
    """Append to an existing file of the same format, and refuse any other file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            header, first = file.readline(1024), file.readline(1024)
            if header and header.rstrip() != _HEADER.encode():
                raise ConfigError(f"{path} was not written by `sample`: name another file, or remove it")
            if first.endswith(b"\n") and any(unit in first for unit in (b" %", b" MiB", b" W")) != units:
                raise ConfigError(f"{path} was started {'with' if units else 'without'} --no-units: name another file")
            if header:
                file.seek(-1, os.SEEK_END)
                file.write(b"" if file.read(1) == b"\n" else b"\n")
            else:
                file.write(f"{_HEADER}\n".encode())
    except OSError as error:
        raise Failure(f"cannot write {path} ({error.strerror or 'not a regular file'}): name another file") from None
    return LineFile(path, _HEADER)


def sample(path: Path, interval: float, *, units: bool) -> None:
    """Sample until INT or TERM."""
    with Signals(stop_signals()) as signals:
        cards = CardReader(None)
        try:
            first = cards.read()
            rows = _open(path, units=units)
            errors = LineFile(path.with_name(f"{path.name.removesuffix('.csv')}.stderr.log"))

            def write(read: GpuSample) -> None:
                timestamp = _now()
                rows.append([row(card, timestamp, units=units) for card in read.cards])
                if read.problems:
                    errors.append([f"{timestamp} {problem}" for problem in read.problems])

            # Rows fall on the interval's boundaries, but the first is written at once if its boundary is far off.
            if first.problems or -time.time() % interval > 1:
                write(first)
            sampler = Sampler(interval, lambda: write(cards.try_read()))
            sampler.start()
            signals.wait()
            sampler.stop(timeout=1)
        finally:
            cards.close()
