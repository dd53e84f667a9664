"""What `monitor` and `shard` do, from the first sample to the bundle's lines."""

import logging
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from exporter.core.errors import ConfigError, Failure, as_failure
from exporter.recording.record import options, passthrough
from exporter.recording.record.host import Tree
from exporter.recording.record.options import Options
from exporter.recording.record.recorder import Recorder, folder_anywhere
from exporter.recording.record.signals import Signals, endings, heeded
from exporter.recording.report import wording
from exporter.recording.shard import plan
from exporter.recording.shard.run import NOTICES, Job, Shards, places
from exporter.recording.storage import manifest, runs
from exporter.recording.storage.manifest import Manifest

log = logging.getLogger(__name__)


def _say(text: str, descriptor: int = 2) -> None:
    """A reader that has gone, as `head` does, is no reason to fail."""
    data = text.encode(errors="surrogateescape") + b"\n"
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def start(asked: Options, root: Path) -> None:
    """Until INT or TERM."""
    with Signals(endings()) as signals, closing(Recorder(asked)) as recorder:
        if recorder.no_gpu:
            if "cpu" not in asked.backends or isinstance(recorder.no_gpu, ConfigError):
                raise recorder.no_gpu
            log.warning("%s; recording the host alone", recorder.no_gpu)
        try:
            folder = runs.create(root)
        except OSError as error:
            raise Failure(f"cannot record in {root} ({error.strerror}): set RESOURCE_MONITOR_DATA_ROOT") from None
        recorder.say = _say
        recorder.start(folder)
        _say(f"RUN_ID: {folder.name}\nData dir: {folder}", 1)
        signals.wait()
        recorder.stop()


def finalize(root: Path, run_id: str | None) -> None:
    folder = runs.find(root, run_id)
    _bundle(folder, manifest.load(folder))


def _bundle(folder: Path, run: Manifest | None, *, new_line: bool = False) -> None:
    from exporter.recording.report import bundle, terminal  # late, to keep numpy and rich out of a long run's memory

    made, analysis = bundle.make(folder, run)
    _say(f"\n{terminal.summary_table(analysis)}\n")
    _say(f"Report generated: {made / bundle.REPORT}\nArchive path: {made}")
    lines = [f"{prefix}_MONITOR_BUNDLE_DIR={shlex.quote(str(made))}" for prefix in ("GPU", "RESOURCE")]
    _say("\n" * new_line + "\n".join(lines), 1)


def _conclude(recorder: Recorder, status: int) -> None:
    """The status stays the command's, whatever becomes of its bundle."""
    recorder.run.exit_status = status
    recorder.stop()
    if recorder.folder:
        try:
            _bundle(recorder.folder, recorder.run, new_line=True)  # the command's last line may lack its end
        except Exception as error:
            log.error("%s", as_failure(error))


def run(asked: Options, root: Path, command: Sequence[str]) -> int:
    tree = Tree()
    with (
        Signals([signal.SIGCHLD, *heeded(*passthrough.PASSED)]) as signals,
        closing(Recorder(asked, tree=tree, command=manifest.command_line(command))) as recorder,
    ):
        if recorder.no_gpu:
            log.warning("%s; the command runs all the same", recorder.no_gpu)
        recorder.say = _say
        recorder.start(folder_anywhere(root))
        env = passthrough.environment() | options.exported(asked, root)
        # A driver can take seconds to open, and whoever gave up meanwhile does not want the command begun.
        if early := [number for number in signals.wait(0) if number in passthrough.PASSED]:
            status = -early[0]
        else:
            status = passthrough.run(command, env, signals, tree)
        _conclude(recorder, status)
    return status


def shard(job: Job, asked: plan.Plan, watched: Options, root: Path, *, resume: bool) -> int:
    from exporter.recording.shard import progress

    tree = Tree()
    with (
        Signals([signal.SIGCHLD, *endings(), *heeded(signal.SIGQUIT, *NOTICES)]) as signals,
        closing(Recorder(watched, tree=tree, command=asked.command)) as recorder,
    ):
        free = places(recorder)
        asked.divide(len(free))
        with plan.claimed(job.out) as lock:
            shards = Shards(job, plan.continued(job.out, asked, resume=resume), recorder, tree, signals)
            recorder.start(folder_anywhere(root))
            with progress.shown(shards, _say) as show:
                shards.run(free, lock, show)
            status = shards.conclude()
        _conclude(recorder, status)
    return status


def exit_with(status: int) -> NoReturn:
    """After Ctrl-C a shell leaves its loop or script only if its child died of the signal."""
    if status == -signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        os._exit(wording.shell_status(status))  # Python would make it 120, for a warning that nobody took
    sys.exit(wording.shell_status(status))
