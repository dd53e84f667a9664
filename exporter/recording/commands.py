"""The `monitor` and `shard` commands: record, run the user's command, and write the bundle."""

import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from exporter.core.errors import ConfigError, Failure, as_failure
from exporter.recording.record import options, passthrough, request
from exporter.recording.record.host import ProcessTree
from exporter.recording.record.job import JobWatcher
from exporter.recording.record.options import Options
from exporter.recording.record.recorder import Recorder, folder_with_fallback
from exporter.recording.record.signals import Signals, not_ignored, stop_signals
from exporter.recording.record.state import end_state
from exporter.recording.report import formatting
from exporter.recording.shard import invocation, plan
from exporter.recording.shard.run import Job, ShardRunner, usable_gpus
from exporter.recording.storage import manifest, runs
from exporter.recording.storage.destination import Destination
from exporter.recording.storage.manifest import Manifest

if TYPE_CHECKING:
    from exporter.recording.analysis.devices import Analysis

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
    _print(_bundle_lines(_bundle(folder, manifest.load(folder))[0]), 1)


def _bundle(folder: Path, run: Manifest | None) -> tuple[Path, "Analysis"]:
    from exporter.recording.report import bundle, terminal  # imported late, to keep numpy out of a long run's memory

    bundle_folder, analysis = bundle.make(folder, run)
    _print(f"\n{terminal.summary_table(analysis)}\n")
    _print(f"Report generated: {bundle_folder / bundle.REPORT}\nArchive path: {bundle_folder}")
    return bundle_folder, analysis


def _bundle_lines(folder: Path) -> str:
    return "\n".join(f"{prefix}_MONITOR_BUNDLE_DIR={shlex.quote(str(folder))}" for prefix in ("GPU", "RESOURCE"))


@contextmanager
def _logging_errors() -> Iterator[None]:
    """A failure after the command must not change its exit status."""
    try:
        yield
    except Exception as error:
        log.error("%s", as_failure(error))


def _finish(recorder: Recorder, status: int, *, bundle_lines: bool = True, json: Destination | None = None) -> None:
    """Stop, and write the bundle and the JSON summary."""
    recorder.run.exit_status = status
    recorder.stop()
    folder = analysis = None
    if recorder.folder:
        with _logging_errors():
            folder, analysis = _bundle(recorder.folder, recorder.run)
            if bundle_lines:
                _print(f"\n{_bundle_lines(folder)}", 1)  # the command's last line may lack a newline
    if json:
        with _logging_errors():
            from exporter.recording.report import json_summary

            summary = json_summary.text(analysis or _without_bundle(recorder), folder)
            json.write("\n" * json.is_stdout + summary)


def _without_bundle(recorder: Recorder) -> "Analysis":
    from exporter.recording.analysis.devices import Analysis, analyse

    if recorder.folder:
        return analyse(recorder.folder, recorder.run)
    return Analysis("", recorder.run, recorder.run.duration or 0, [], ["Nothing could be recorded."])


def run(settings: Options, root: Path, command: Sequence[str], *, json: Destination | None, keep_stdout: bool) -> int:
    tree = ProcessTree()
    with (
        Signals([signal.SIGCHLD, *not_ignored(*passthrough.FORWARDED)]) as signals,
        closing(Recorder(settings, tree=tree, command=manifest.command_line(command))) as recorder,
    ):
        if recorder.no_gpu:
            log.warning("%s; running the command without GPU metrics", recorder.no_gpu)
        recorder.print_lines = _print
        recorder.start(folder_with_fallback(root))
        held = recorder.run.request = request.from_environment(os.environ)
        watcher = None
        if held and held.is_local:
            watcher = JobWatcher(os.environ["SLURM_JOB_ID"], held, tree, settings.interval)
            watcher.start()
        env = passthrough.environment() | options.to_environment(settings, root)
        # A driver can take seconds to open, and a signal during that time cancels the command.
        if early := [number for number in signals.wait(0) if number in passthrough.FORWARDED]:
            status = -early[0]
        else:
            status = passthrough.run(command, env, signals, tree, release_stdout=keep_stdout)
        recorder.run.job_usage = watcher.stop() if watcher else None
        signals.wait(0)  # Slurm may have signalled the command before us
        recorder.run.state = end_state(status, signals.received, held, time.time())
        _finish(recorder, status, bundle_lines=not keep_stdout and not (json and json.is_stdout), json=json)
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
