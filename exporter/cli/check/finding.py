"""One line of what `check` found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    text: str  # what was found, or the cause and the fix; it may have several lines
    bad_config: bool = False
