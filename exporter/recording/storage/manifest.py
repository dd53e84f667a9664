"""run.json: a recording's metadata. Its version is that of the whole folder."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from exporter.recording.storage.files import load_json

VERSION = 1
NAME = "run.json"

_Epoch = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


class Gpu(msgspec.Struct):
    index: int
    uuid: str
    model: str | None = None


class Span(msgspec.Struct):
    """One shard's time on its GPU, in seconds since the recording began."""

    shard: int
    gpu: str
    seeds: str
    start: float
    end: float | None = None
    outcome: str | None = None


class Request(msgspec.Struct, kw_only=True):
    """What the command's Slurm job holds. None is not known."""

    nodes: int | None = None
    tasks: int | None = None
    cpus: int | None = None  # on all nodes
    memory_mb: int | None = None  # on this node
    gpus: int | None = None  # on this node; in a step, the step's
    started: int | None = None
    time_limit: int | None = None  # seconds
    on_node: bool = False  # salloc's shell may run on a login node
    in_step: bool = False  # srun started the command
    partial: bool = False  # the command is one task, step or component of several, or was typed in a job's shell

    @property
    def is_local(self) -> bool:
        """Whether all that the job holds is on this host, and may be for this command alone."""
        return self.on_node and self.nodes == 1 and not self.partial


class JobUsage(msgspec.Struct, kw_only=True):
    """What the command, and the rest of its job on this node, used."""

    started: float  # when the job's oldest process did
    cpu_seconds: float = 0  # the command's
    cpus_peak: float | None = None  # the command's, between two samples
    other_cpu_seconds: float = 0  # the rest of the job's, without our own
    memory_peak_mb: int | None = None  # of all the job's processes
    launcher: bool = False  # the command ran a program such as srun, whose work is out of sight


class Manifest(msgspec.Struct, kw_only=True):
    version: int = VERSION
    started: _Epoch
    utc_offset: Annotated[int, msgspec.Meta(gt=-86400, lt=86400)] = 0  # seconds, where and when it began
    duration: _Epoch | None = None  # None while recording, and after a kill
    interval: Annotated[float, msgspec.Meta(gt=0)]
    host: str
    slurm_job: str | None = None
    session: int | None = None
    command: str | None = None
    exit_status: int | None = None  # negative: the signal that ended the command
    state: str | None = None  # sacct's word for how it ended; only `monitor run` has this and the next two
    request: Request | None = None
    job_usage: JobUsage | None = None
    gpus: list[Gpu] = []
    shards: list[Span] = []
    notes: list[str] = []


def load(folder: Path) -> Manifest | None:
    return load_json(folder / NAME, Manifest, VERSION, "remove it to make the report from the CSV files alone")


def printable(text: str) -> str:
    """Text from a command line, with bytes that are not UTF-8 and control characters escaped."""
    text = os.fsencode(text).decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def command_line(words: Sequence[str]) -> str:
    return printable(shlex.join(words))
