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
