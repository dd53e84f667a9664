"""Stand-in names for the users, accounts, groups and reservations of one capture."""

import re
from collections import defaultdict

from exporter.slurm.words import known_sentence


class Aliases:
    def __init__(self) -> None:
        self._given: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def of(self, kind: str, name: str) -> str:
        """The same name always gets the same alias. `root` and Slurm's words for nobody and everybody stay."""
        if name in ("", "root", "(null)", "N/A", "ALL"):
            return name
        given = self._given[kind]
        return given.setdefault(name, f"{kind}{len(given) + 1}")

    def of_list(self, kind: str, names: str) -> str:
        """Of `a,b`, where `-a` excludes one."""
        return ",".join("-" * name.startswith("-") + self.of(kind, name.removeprefix("-")) for name in names.split(","))

    def within(self, text: str) -> str:
        """Free text, with the names that were seen so far replaced."""

        aliases = {name: alias for given in self._given.values() for name, alias in given.items()}
        present = sorted((name for name in aliases if name in text), key=len, reverse=True)
        if not present:
            return text
        names = "|".join(map(re.escape, present))
        return re.sub(rf"(?<![^\W_])(?:{names})(?![^\W_])", lambda found: aliases[found[0]], text)

    def job_reason(self, text: str) -> str:
        """Slurm's sentences list accounts, groups and QOS that nothing else names, so only what we read is kept."""
        return known_sentence(text) or self.within(text)


def shape_of(text: str) -> str:
    """What cannot be read may hold any name, so only its shape is kept."""
    return re.sub(r"[^\W\d]", "x", text)
