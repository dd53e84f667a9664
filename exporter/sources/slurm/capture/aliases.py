"""Aliases for the users, accounts, groups and reservations of one capture."""

import re
from collections import defaultdict

from exporter.sources.slurm.formats import reason_phrase

_WORD_START = re.compile(r"(?<![^\W_])")


class Aliases:
    def __init__(self) -> None:
        self._given: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._of_any_kind: dict[str, str] = {}
        self._lengths: set[int] = set()

    def of(self, kind: str, name: str) -> str:
        """The same name always gets the same alias. `root` and Slurm's words for nobody and everybody stay."""
        if name in ("", "root", "(null)", "N/A", "ALL"):
            return name
        given = self._given[kind]
        self._lengths.add(len(name))
        self._of_any_kind[name] = given.setdefault(name, f"{kind}{len(given) + 1}")
        return given[name]

    def of_list(self, kind: str, names: str) -> str:
        """Of `a,b`, where `-a` excludes one."""
        return ",".join("-" * name.startswith("-") + self.of(kind, name.removeprefix("-")) for name in names.split(","))

    def within(self, text: str) -> str:
        """Free text, with the names that were seen so far replaced. The longest that fits wins."""
        lengths = sorted(self._lengths, reverse=True)
        parts, done = [], 0
        for start in (found.start() for found in _WORD_START.finditer(text)):
            for end in (start + length for length in lengths if start >= done):
                if end <= len(text) and text[start:end] in self._of_any_kind and not text[end : end + 1].isalnum():
                    parts += [text[done:start], self._of_any_kind[text[start:end]]]
                    done = end
        return "".join(parts) + text[done:]

    def job_reason(self, text: str) -> str:
        """Slurm's sentences list accounts, groups and QOS that nothing else names, so only what we read is kept."""
        return reason_phrase(text) or self.within(text)


def mask_letters(text: str) -> str:
    """Text that cannot be parsed may contain any name, so all its letters are masked."""
    return re.sub(r"[^\W\d]", "x", text)
