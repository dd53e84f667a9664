"""Host lists in ClusterShell's syntax, such as `vesta[1-2],tasna[01-16]!tasna07`.

Its NodeSet is not used: it builds a range before its size can be asked, and folds names in quadratic time.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from ClusterShell.RangeSet import RangeSet, RangeSetException

from exporter.core.errors import excerpt

MAX_NODES = 100_000
_MAX_NAME_CHARS = 253
# ssh would take a name that starts with a dash for an option.
NODE_NAME = re.compile(rf"\w[\w.:-]{{0,{_MAX_NAME_CHARS - 1}}}", re.ASCII)

_TERM = re.compile(r"((?:[^,!&^\s\[]|\[[^\]]*\]?)+)")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")
_OPERATIONS = {
    "": set[str].update,
    "!": set[str].difference_update,
    "&": set[str].intersection_update,
    "^": set[str].symmetric_difference_update,
}
_HINT = 'write a host list such as "gpu[01-16],vesta1"'


class _Bracket(RangeSet):  # type: ignore[misc]
    """The ranges that ClusterShell reads between two brackets, left unexpanded."""

    def __init__(self, text: str) -> None:
        self.size = 0
        self._spans: list[tuple[range, int]] = []
        try:
            super().__init__(text or ",")  # to ClusterShell no text is no error
        except (RangeSetException, ValueError):
            raise _unreadable(f"[{text}]") from None

    def add_range(self, start: int, stop: int, step: int = 1, pad: int = 0) -> None:
        self.size += (stop - start + step - 1) // step
        self._spans.append((range(start, stop, step), min(pad, _MAX_NAME_CHARS + 1)))

    def numbers(self) -> list[str]:
        return [str(number).zfill(pad) for span, pad in self._spans for number in span]


def _unreadable(part: str) -> ValueError:
    return ValueError(f"cannot be read at {excerpt(part, 80)!r}: {_HINT}")


def _terms(text: str) -> Iterator[tuple[str, str]]:
    """Each term with the operator before it. Commas and spaces are the operator ""."""
    pieces = _TERM.split(text)
    for at in range(0, len(pieces), 2):
        gap, term = pieces[at], "".join(pieces[at + 1 : at + 2])
        operator = gap.strip() if re.search("[!&^]", gap) else ""
        if operator and not (at and term and operator in _OPERATIONS):
            raise _unreadable(gap + term)
        if at and gap.isspace() and term.startswith("["):  # "gpu [1-4]" would name the nodes gpu, 1, 2, 3 and 4
            raise _unreadable(pieces[at - 1] + gap + term)
        if term.count("[") > term.count("]"):
            raise _unreadable(term)
        if term:
            yield operator, term


def _names(term: str, limit: int) -> list[str]:
    parts = _BRACKET.split(term)
    brackets, size = {at: _Bracket(parts[at]) for at in range(1, len(parts), 2)}, 1
    for bracket in brackets.values():
        size = min(size * bracket.size, limit + 1)
    if size > limit:
        raise ValueError(f"names more than {MAX_NODES:,} nodes: check its ranges")
    choices = (brackets[at].numbers() if at in brackets else [part] for at, part in enumerate(parts))
    return [_checked("".join(pieces)) for pieces in product(*choices)]


def _checked(name: str) -> str:
    if not NODE_NAME.fullmatch(name):
        raise ValueError(f"{excerpt(name, 80)!r} is not a node's name: {_HINT}")
    return name


def _natural_order(name: str) -> tuple[list[str], list[tuple[int, str]]]:
    parts = re.split(r"(\d+)", name)
    return parts[::2], [(len(number), number) for number in parts[1::2]]


def expand(text: str) -> list[str]:
    """Each name once, sorted. Raises ValueError."""
    nodes: set[str] = set()
    limit = MAX_NODES
    for operator, term in _terms(text):
        names = _names(term, limit)
        limit -= len(names)
        _OPERATIONS[operator](nodes, names)
    return sorted(nodes, key=_natural_order) or [_checked("")]


def fold(names: Iterable[str]) -> str:
    """By each name's last number."""
    numbers = defaultdict(list)
    for name in names:
        before, number, after = match.groups() if (match := _LAST_NUMBER.fullmatch(name)) else (name, "", "")
        numbers[before, bool(number), after].append(number)
    return ",".join(
        f"{before}[{RangeSet(','.join(some))}]{after}" if len(some) > 1 else before + some[0] + after
        for (before, _, after), some in sorted(numbers.items())
    )
