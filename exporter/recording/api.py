"""The public API: record what a block of code does to the machine."""

import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from exporter.core.errors import ConfigError, Failure
from exporter.recording.record.host import ProcessTree
from exporter.recording.record.options import Options, check_interval, parse_backends
from exporter.recording.record.recorder import Recorder
from exporter.recording.record.visibility import parse_ids
from exporter.recording.storage import runs
from exporter.recording.summary import Summary

log = logging.getLogger(__name__)


class Recording:
    """The result of `record`. It is filled in when the block ends, even if the block raises."""

    def __init__(self) -> None:
        self._summary: Summary | None = None
        self._missing = "the summary is ready when the `with` block has ended"
        self.bundle: Path | None = None
        """The folder with report.html and the CSV files, if `record` was given a root."""

    @property
    def summary(self) -> Summary:
        if self._summary is None:
            raise RuntimeError(self._missing)
        return self._summary


@contextmanager
def record(
    *,
    interval: float = 1,
    backend: str = "gpu",
    gpus: Iterable[int | str] | None = None,
    root: str | os.PathLike[str] | None = None,
) -> Iterator[Recording]:
    """Sample the machine while a block runs.

    `backend` is "gpu", "npu", "cpu" or "gpu,cpu". `gpus` are indices or UUIDs; the default is all of this job's.
    With `root`, the recording and its bundle are kept under that folder.

    Before the block, raises ValueError for a bad argument and OSError for a `root` that cannot be written.
    The block runs even if there is no GPU.
    """
    ids = None if gpus is None else parse_ids(gpus if isinstance(gpus, str) else ",".join(map(str, gpus)))
    options = Options(backends=parse_backends([backend]), gpus=ids, interval=check_interval(interval))
    tree = ProcessTree()
    tree.add(pid := os.getpid())
    with ExitStack() as stack:
        recorder = stack.enter_context(closing(Recorder(options, tree=tree)))
        if isinstance(recorder.no_gpu, ConfigError):
            raise ValueError(str(recorder.no_gpu))
        if recorder.no_gpu:
            log.warning("%s", recorder.no_gpu)
        parent = tempfile.mkdtemp() if root is None else root
        if root is None:
            stack.callback(shutil.rmtree, parent, ignore_errors=True)
        folder = runs.create(Path(parent).absolute())
        recording = Recording()
        recorder.start(folder)
        try:
            yield recording
        finally:
            if os.getpid() == pid:
                recorder.stop()
                _fill(recording, recorder, folder, keep=root is not None)
            else:
                stack.pop_all()  # a forked child is leaving the block, and the recording is its parent's


def _fill(recording: Recording, recorder: Recorder, folder: Path, *, keep: bool) -> None:
    """Never raises: that would hide the block's own exception, or lose its work."""
    with warnings.catch_warnings():  # importing numpy adds filters
        from exporter.recording.analysis import devices as analysis
        from exporter.recording.report import bundle

    if keep:
        try:
            recording.bundle, found = bundle.make(folder, recorder.run)
            recording._summary = found.summary
            return
        except Failure as failure:
            log.warning("%s", failure)
    try:
        recording._summary = analysis.analyse(folder, recorder.run).summary
    except Failure as failure:
        recording._missing = f"the summary could not be computed: {failure}"
