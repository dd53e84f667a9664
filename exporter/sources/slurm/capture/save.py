"""Saves one round's raw replies, without the names of users, accounts and jobs."""

import time
from contextlib import closing
from pathlib import Path

import msgspec

from exporter import __version__
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.sources.slurm.capture import anonymize_cli as cli
from exporter.sources.slurm.capture import anonymize_rest as rest
from exporter.sources.slurm.capture.aliases import Aliases
from exporter.sources.slurm.capture.replay import FORMAT, MANIFEST, Manifest
from exporter.sources.slurm.registry import open_source
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import ESSENTIAL, EXTRAS


def capture(settings: SlurmSettings, context: Context, folder: Path) -> list[str]:
    """Returns the errors of the optional queries. Nothing is parsed, so a reply that we misread is saved too."""
    if settings.source == "replay":
        raise ConfigError('cannot capture source = "replay": set slurm.source to "cli", "rest" or "pyslurm"')
    try:
        if folder.exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty: name a new folder")
    except OSError as error:
        raise ConfigError(f"cannot use {folder} ({error.strerror}): name a new folder") from None

    raw = {}
    failures = []
    now = int(time.time())
    transport = open_source(settings, context).transport
    with closing(transport), transport.ask(now, Deadline(settings.timeout)) as replies:
        for query in ESSENTIAL + EXTRAS:
            try:
                if (chunks := replies.read(query)) is not None:
                    raw[query] = b"".join(chunks)
            except Failure as failure:
                if query in ESSENTIAL:
                    raise
                failures.append(str(failure))

    aliases = Aliases()
    cleaned = (cli if settings.source == "cli" else rest).anonymize(raw, aliases)
    manifest = Manifest(FORMAT, settings.source, now, replies.asker and aliases.of("user", replies.asker), __version__)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for query, reply in cleaned.items():
            (folder / manifest.file_name(query)).write_bytes(reply)
        (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest) + b"\n")  # last: it marks the capture as complete
    except OSError as error:
        raise Failure(f"cannot write in {folder} ({error.strerror}): name another folder") from None
    return failures
