"""Errors that are shown to a person as they are: each names the cause and, where there is one, the mend."""


class Failure(Exception):
    """A source, a child or delivery failed: exit status 1."""


class Timeout(Failure):
    """A deadline passed."""


class Stuck(Failure):
    """An earlier attempt has not ended, so no second one starts."""


class ConfigError(Failure):
    """Bad usage or config: exit status 2."""


def excerpt(text: str | bytes, limit: int = 300) -> str:
    """Another program's words, as one short printable line for a message."""
    start = text[: limit * 8]
    if isinstance(start, bytes):
        start = start.decode(errors="replace")
    line = "".join(char if char.isprintable() else "?" for char in " ".join(start.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"
