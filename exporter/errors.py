"""Errors that are shown to a person as they are: each names the cause and, where there is one, the mend."""

import logging


class Failure(Exception):
    """A source, a child or delivery failed: exit status 1."""


class Timeout(Failure):
    """A deadline passed."""


class Stuck(Failure):
    """An earlier attempt has not ended, so no second one starts."""


class ProcessLimit(Failure):
    """No thread can be started just now."""

    def __init__(self) -> None:
        super().__init__("cannot start a thread: raise the process limit (TasksMax, ulimit -u), or free some memory")


class ConfigError(Failure):
    """Bad usage or config: exit status 2."""


def printable(text: str) -> str:
    """Without what a terminal would act on."""
    return "".join(char if char.isprintable() else "?" for char in text)


def excerpt(text: str | bytes, limit: int = 300) -> str:
    """Another program's words, as one short printable line for a message."""
    start = text[: limit * 8]
    if isinstance(start, bytes):
        start = start.decode(errors="replace")
    line = printable(" ".join(start.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def as_failure(error: Exception) -> Failure:
    """For a loop that must outlive any fault. The copy holds no frames, and so none of their data."""
    if isinstance(error, Failure):
        return (ConfigError if isinstance(error, ConfigError) else Failure)(str(error))
    logging.getLogger(__name__).debug("unexpected error", exc_info=error)
    return Failure(
        f"unexpected {type(error).__name__}: {excerpt(str(error))}; please report it, with the log of --verbose"
    )
