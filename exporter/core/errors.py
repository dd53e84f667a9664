"""Errors that are shown to a person as they are: each names the cause and, where there is one, the fix."""

import json
import logging
from urllib.parse import quote, quote_plus

_MIN_SECRET_CHARS = 4  # a shorter one would mask ordinary words
_MAX_SPELLINGS = 1000  # tokens rotate
_hidden: dict[str, None] = {}  # the secrets in use as servers may spell them, oldest first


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


def hide(secret: str) -> str:
    """Keep `secret` out of every later excerpt, as a server may echo it in an error. Returns it."""
    if len(secret) >= _MIN_SECRET_CHARS and secret not in _hidden:
        in_json = json.dumps(secret)[1:-1]
        in_url = secret.encode(errors="replace")
        spellings = secret, in_json, in_json.replace("/", "\\/"), quote(in_url), quote_plus(in_url)
        _hidden.update(dict.fromkeys(spellings))
        for old in list(_hidden)[:-_MAX_SPELLINGS]:
            _hidden.pop(old, None)
    return secret


def excerpt(text: str | bytes, limit: int = 300) -> str:
    """Another program's words, as one short printable line for a message, without our secrets."""
    secrets = sorted(_hidden.copy(), key=len, reverse=True)
    start = text[: limit * 8 + max(map(len, secrets), default=0)]
    if isinstance(start, bytes):
        start = start.decode(errors="replace")
    for secret in secrets:
        start = start.replace(secret, "***")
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
