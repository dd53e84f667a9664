"""How `shard` was last run, so that `--resume` can repeat it. The environment is never stored: it holds secrets."""

import logging
import os
import shlex
import stat
import string
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec

from exporter.core.errors import ConfigError
from exporter.recording.shard import plan
from exporter.recording.shard.plan import Plan
from exporter.recording.shard.run import Job
from exporter.recording.storage import runs
from exporter.recording.storage.files import load_json, save_json
from exporter.recording.storage.manifest import command_line, printable

log = logging.getLogger(__name__)

_VERSION = 1
_NAME = ".resume.json"  # hidden, so that a merge command's DIR/* does not match it
_GIVE_AGAIN = "give the command again, after --"


class Invocation(msgspec.Struct, kw_only=True):
    """What `--resume` repeats when it is given no command."""

    version: int = _VERSION
    command: list[str]
    merge: list[str] = []
    folder: str | None = None
    stagger: float = 0
    timeout: float | None = None
    host: str | None = None  # on which `gpus` holds; None in a job
    gpus: str | None = None


def _encode(word: str) -> str:
    """Percent-encoded, since JSON cannot hold bytes that are not UTF-8."""
    return quote(os.fsencode(word), safe=" " + string.punctuation.replace("%", ""))


def _decode(word: str) -> str:
    return os.fsdecode(unquote_to_bytes(word))


def _host_outside_slurm() -> str | None:
    """The same ids mean other GPUs on another host, or in another job."""
    host, job, _ = runs.origin()
    return None if job else printable(host)


def save(job: Job, gpus: Sequence[str] | None) -> None:
    """For its owner alone, unlike shards.json, which a colleague needs to resume the run."""
    folder = None
    with suppress(FileNotFoundError):
        folder = _encode(str(Path.cwd()))
    last = Invocation(
        command=[_encode(word) for word in job.command],
        merge=[_encode(word) for word in job.merge or []],
        folder=folder,
        stagger=job.stagger,
        timeout=job.timeout,
        host=_host_outside_slurm(),
        gpus=",".join(gpus or ["all"]),
    )
    path = job.out / _NAME
    try:
        save_json(path, last, mode=0o600)
    except OSError as error:
        log.warning("cannot write %s (%s): --resume will need the command again", path, error.strerror)
        with suppress(OSError):
            path.unlink()  # it has the options of an earlier run


def _check_owner(path: Path) -> None:
    with suppress(FileNotFoundError):
        found = path.stat()
        if found.st_uid != os.geteuid():
            raise ConfigError(f"{path} belongs to another user, so its command is not run: {_GIVE_AGAIN}")
        if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise ConfigError(f"other users can write {path}, so its command is not run: {_GIVE_AGAIN}")


def recall(out: Path, earlier: Plan) -> Invocation:
    """The last invocation, decoded. Raises ConfigError rather than run a command that may not be the user's."""
    path = out / _NAME
    _check_owner(path)
    last = load_json(path, Invocation, _VERSION, _GIVE_AGAIN) or _from_command_line(out / plan.NAME, earlier.command)
    command, merge = [_decode(word) for word in last.command], [_decode(word) for word in last.merge]
    folder = last.folder and _decode(last.folder)
    if not command or command_line(command) != earlier.command or "\0" in "".join([*command, *merge, folder or ""]):
        raise ConfigError(f"the command in {path} is not the one in {plan.NAME}: {_GIVE_AGAIN}")
    return Invocation(
        command=command,
        merge=merge,
        folder=folder,
        stagger=last.stagger,
        timeout=last.timeout,
        gpus=last.gpus if last.host and last.host == _host_outside_slurm() else None,
    )


def _from_command_line(path: Path, line: str) -> Invocation:
    """Release 0.1.0 stored only the line that it shows, in which `\\n` may be a line break or two characters."""
    _check_owner(path)
    if "\\" not in line:
        with suppress(ValueError):
            words = shlex.split(line)
            log.warning("%s holds only the command: give --merge and the other options again if you need them", path)
            return Invocation(command=[_encode(word) for word in words])
    raise ConfigError(f"{path} does not hold the exact command: {_GIVE_AGAIN}")


def enter(folder: str) -> None:
    """Change to the folder to which the command's relative paths refer."""
    try:
        if not Path(folder).samefile("."):
            os.chdir(folder)
            os.environ["PWD"] = folder
            log.warning("running the command in %s, as before", printable(folder))
    except OSError as error:
        log.warning("cannot enter %s (%s): running the command here instead", printable(folder), error.strerror)
