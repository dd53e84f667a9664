"""One line of what `check` found."""

from typing import Literal, NamedTuple

Verdict = Literal["ok", "warning", "failed"]


class Finding(NamedTuple):
    subject: str
    verdict: Verdict
    text: str  # what was found, or the cause and the fix; it may have several lines
    bad_config: bool = False
