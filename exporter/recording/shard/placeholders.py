"""Fills `{name}` in a shard's command and in the merge command. Other braces, and `${name}`, are left alone."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from exporter.recording.shard.plan import Plan

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


def names(words: Sequence[str]) -> set[str]:
    return {name for word in words for name in _PLACEHOLDER.findall(word)}


def fill(word: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word)


def parse_merge(text: str) -> list[str]:
    """Raises ValueError."""
    if not (words := shlex.split(text)):
        raise ValueError("the command is empty")
    for word in shlex.split(text, posix=False):  # with their quotes
        if re.match(r"[0-9]?>|[<|;&]", word):
            raise ValueError(f"it runs without a shell, so {word[:20]!r} would not work: put the command in a script")
    return words


def merge_command(words: Sequence[str], plan: Plan, out: Path) -> list[str]:
    """A word with {shards} is repeated for each shard. With no placeholder, all three are appended."""
    if not names(words) & {"shards", "out", "target"}:
        words = [*words, "{shards}", "{out}", *(["{target}"] if plan.target is not None else [])]
    values = {"out": str(out), "target": str(plan.target)}
    return [
        fill(word, values | {"shards": str(shard.folder(out))})
        for word in words
        for shard in (plan.shards if "shards" in names([word]) else plan.shards[:1])
    ]
