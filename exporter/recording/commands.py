"""The `monitor` and `shard` commands: record, run the user's command, and write the bundle."""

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
from exporter.recording.record.host import ProcessTree
from exporter.recording.record.options import Options
from exporter.recording.record.recorder import Recorder, folder_with_fallback
from exporter.recording.record.signals import Signals, not_ignored, stop_signals
from exporter.recording.report import formatting
from exporter.recording.shard import invocation, plan
from exporter.recording.shard.run import Job, ShardRunner, usable_gpus
from exporter.recording.storage import manifest, runs
from exporter.recording.storage.manifest import Manifest

log = logging.getLogger(__name__)


def _print(text: str, descriptor: int = 2) -> None:
    """Ignores write errors, because a reader such as `head` may have closed the pipe."""
    data = text.encode(errors="surrogateescape") + b"\n"
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def start(settings: Options, root: Path) -> None:
    """Record until INT or TERM."""
    with Signals(stop_signals()) as signals, closing(Recorder(settings)) as recorder:
        if recorder.no_gpu:
            if "cpu" not in settings.backends or isinstance(recorder.no_gpu, ConfigError):
                raise recorder.no_gpu
            log.warning("%s; recording only the host", recorder.no_gpu)
        try:
            folder = runs.create(root)
        except OSError as error:
            raise Failure(f"cannot record in {root} ({error.strerror}): change RESOURCE_MONITOR_DATA_ROOT") from None
        recorder.print_lines = _print
        recorder.start(folder)
        _print(f"RUN_ID: {folder.name}\nData dir: {folder}", 1)
        signals.wait()
        recorder.stop()


def finalize(root: Path, run_id: str | None) -> None:
    folder = runs.find(root, run_id)
    _bundle(folder, manifest.load(folder))


def _bundle(folder: Path, run: Manifest | None, *, new_line: bool = False) -> None:
    from exporter.recording.report import bundle, terminal  # imported late, to keep numpy out of a long run's memory

    bundle_folder, analysis = bundle.make(folder, run)
    _print(f"\n{terminal.summary_table(analysis)}\n")
    _print(f"Report generated: {bundle_folder / bundle.REPORT}\nArchive path: {bundle_folder}")
    lines = [f"{prefix}_MONITOR_BUNDLE_DIR={shlex.quote(str(bundle_folder))}" for prefix in ("GPU", "RESOURCE")]
    _print("\n" * new_line + "\n".join(lines), 1)


def _finish(recorder: Recorder, status: int) -> None:
    """Stop and write the bundle. A failure here must not change the command's exit status."""
    recorder.run.exit_status = status
    recorder.stop()
    if recorder.folder:
        try:
            _bundle(recorder.folder, recorder.run, new_line=True)  # the command's last line may lack a newline
        except Exception as error:
            log.error("%s", as_failure(error))


def run(settings: Options, root: Path, command: Sequence[str]) -> int:
    tree = ProcessTree()
    with (
        Signals([signal.SIGCHLD, *not_ignored(*passthrough.FORWARDED)]) as signals,
        closing(Recorder(settings, tree=tree, command=manifest.command_line(command))) as recorder,
    ):
        if recorder.no_gpu:
            log.warning("%s; running the command without GPU metrics", recorder.no_gpu)
        recorder.print_lines = _print
        recorder.start(folder_with_fallback(root))
        env = passthrough.environment() | options.to_environment(settings, root)
        # A driver can take seconds to open, and a signal during that time cancels the command.
        if early := [number for number in signals.wait(0) if number in passthrough.FORWARDED]:
            status = -early[0]
        else:
            status = passthrough.run(command, env, signals, tree)
        _finish(recorder, status)
    return status


def shard(job: Job, requested: plan.Plan, settings: Options, root: Path, *, resume: bool) -> int:
    from exporter.recording.shard import progress

    tree = ProcessTree()
    with (
        Signals([signal.SIGCHLD, *stop_signals(), *not_ignored(signal.SIGQUIT, *passthrough.USER_SIGNALS)]) as signals,
        closing(Recorder(settings, tree=tree, command=requested.command)) as recorder,
    ):
        gpus = usable_gpus(recorder)
        requested.divide(len(gpus))
        with plan.locked(job.out) as lock:
            shards = ShardRunner(job, plan.load_or_new(job.out, requested, resume=resume), recorder, tree, signals)
            invocation.save(job, settings.gpus)
            recorder.start(folder_with_fallback(root))
            with progress.display(shards, _print) as show:
                shards.run(gpus, lock, show)
            status = shards.finish()
        _finish(recorder, status)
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
        os._exit(formatting.shell_status(status))  # Python would make it 120, because a warning could not be written
    sys.exit(formatting.shell_status(status))
