"""One recording: its folder, samplers and manifest. Once started, it never fails the work being recorded."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.recording.record.cards import CardReader, GpuSample
from exporter.recording.record.host import HostReader, ProcessTree
from exporter.recording.record.options import Options
from exporter.recording.record.sampler import STOP_SECONDS, Sampler
from exporter.recording.storage import columns, manifest, runs
from exporter.recording.storage.files import LineFile, save_json
from exporter.recording.storage.manifest import Gpu, Manifest
from exporter.sources.devices.records import DeviceReading

log = logging.getLogger(__name__)


def _clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # never stepped, and counts a suspension


def folder_with_fallback(root: Path) -> Path | None:
    """A run's folder under `root`, or else in a temporary folder, so that the command can still run."""
    try:
        return runs.create(root)
    except OSError as error:
        problem = f"cannot record in {root} ({error.strerror})"
    with suppress(OSError):
        folder = runs.create(Path(tempfile.mkdtemp(prefix="gpu_monitor_data_")))
        log.warning("%s: using %s; set RESOURCE_MONITOR_DATA_ROOT to a writable folder", problem, folder.parent)
        return folder
    log.warning("%s: continuing without a recording; set RESOURCE_MONITOR_DATA_ROOT to a writable folder", problem)
    return None


class Recorder:
    def __init__(self, options: Options, *, tree: ProcessTree | None = None, command: str | None = None) -> None:
        """Reads the GPUs once. If there are none, `no_gpu` says why, and the rest is recorded without them."""
        self.options = options
        self.no_gpu: Failure | None = None
        self.latest: dict[int | None, DeviceReading] = {}
        self.print_lines: Callable[[str], None] = lambda _lines: None  # gets the log lines, in a sampler's thread
        source = "ascend" if "npu" in options.backends else "auto"
        self.cards = CardReader(options.gpus, source) if "gpu" in options.backends else None
        self._tree = tree
        self._samplers: list[Sampler] = []
        self._log_due: dict[str, float] = {}
        self._saving = threading.Lock()
        self._first = GpuSample([], [])
        self._command = command
        self._warned = False
        self._stopping = False
        if self.cards:
            try:
                self._first = self.cards.read()
            except BaseException as error:
                self.cards.close()
                if not isinstance(error, Failure):
                    raise
                self.no_gpu, self.cards = error, None

    @property
    def elapsed(self) -> float:
        return _clock() - self._zero

    def start(self, folder: Path | None) -> None:
        """With no folder it only keeps time."""
        self.folder = folder
        self._zero, started = _clock(), time.time()
        host, job, session = runs.origin()
        self.run = Manifest(
            started=started,
            utc_offset=time.localtime(started).tm_gmtoff,
            interval=self.options.interval,
            host=manifest.printable(host),
            slurm_job=job and manifest.printable(job),
            session=session,
            command=self._command,
            notes=[f"No GPU was recorded: {self.no_gpu}."] if self.no_gpu else [],
        )
        if not folder:
            return
        self._files = {
            "GPU": LineFile(folder / columns.GPU_FILE, columns.GPU_HEADER),
            "CPU": LineFile(folder / columns.CPU_FILE, columns.CPU_HEADER),
            "errors": LineFile(folder / "errors.log"),
        }
        self.save()
        if "gpu" in self.options.backends:
            self._write_gpus(self._first, started, 0)
        if self.cards:
            self._samplers.append(Sampler(self.options.interval, partial(self._sample_gpus, self.cards)))
        if "cpu" in self.options.backends:
            cpu = HostReader(self.options.interval, self._tree)
            sampler = Sampler(self.options.interval, lambda: self._write("CPU", [cpu.row(time.time(), self.elapsed)]))
            sampler.attempt()
            self._samplers.append(sampler)
        for sampler in self._samplers:
            sampler.start()

    def _sample_gpus(self, cards: CardReader) -> None:
        soon = Deadline(1)
        read = cards.try_read()
        if self._stopping and not read.cards and not soon.passed:  # a job's stop signal kills the reader's child too
            read = cards.try_read()
        self._write_gpus(read, time.time(), self.elapsed)

    def _write(self, kind: str, rows: list[str]) -> None:
        self._files[kind].append(rows)
        every = self.options.log_interval
        if every and rows and self.elapsed >= self._log_due.get(kind, every):
            self._log_due[kind] = (self.elapsed // every + 1) * every
            self.print_lines("\n".join(f"[{kind}] {row}" for row in rows))

    def _write_gpus(self, read: GpuSample, epoch: float, elapsed: float) -> None:
        if self.cards and self.cards.slots and not self.run.gpus:
            cards = {slot.card.index or 0: slot.card for slot in self.cards.slots}
            self.run.gpus = [Gpu(index, card.uuid, card.model) for index, card in sorted(cards.items())]
            if any(slot.instance for slot in self.cards.slots):
                self.run.notes.append("Under MIG, power, energy and temperature are those of the whole card.")
            self.save()
        self.latest = {card.index: card for card in read.cards}
        self._write("GPU", [columns.gpu_row(card, epoch, elapsed) for card in read.cards])
        if read.problems:
            when = columns.timestamps(epoch).partition(",")[0]
            self._files["errors"].append([f"{when} {problem}" for problem in read.problems])
            if not self._warned:
                self._warned = True
                self.run.notes.append(f"Some reads failed; errors.log has them all. The first: {read.problems[0]}")
                self.save()
                log.warning("%s (further failures go to %s)", read.problems[0], self._files["errors"].path)

    def save(self) -> None:
        if self.folder:
            with self._saving, suppress(OSError):  # the CSV writers report a full disk
                save_json(self.folder / manifest.NAME, self.run)

    def stop(self) -> None:
        """Take a last sample, so that the energy is complete and even the shortest run has two."""
        duration, self._stopping = round(self.elapsed, 3), True
        if self.folder and not os.path.isdir(self.folder):  # as after `git clean`
            self.run.notes.append("The recording's folder was removed meanwhile, and with it the earlier samples.")
            with suppress(OSError):
                self.folder.mkdir(parents=True)
        for sampler in self._samplers:
            if sampler.stop(STOP_SECONDS):
                sampler.attempt()
        self.run.duration = duration
        self.save()
        self.close()

    def close(self) -> None:
        if self.cards:
            self.cards.close()
