"""Raw and long-term points each have their own spool and retry state, so that neither waits for or evicts the other."""

import os
from pathlib import Path
from typing import NamedTuple


class Tier(NamedTuple):
    folder: str  # in `state_dir`
    state_file: str
    prefix: str  # in messages
    free_share: float  # of `min_free`


RAW = Tier("spool", "delivery", "", 1)
# Its lower floor leaves room for job records on a disk that raw points have filled down to `min_free`.
LONG_TERM = Tier("spool-long-term", "delivery-long-term", "long-term ", 0.5)


def tiers_in(state_dir: Path) -> list[Tier]:
    """The long-term spool exists only where such a point has been written."""
    return [RAW, LONG_TERM] if os.path.isdir(state_dir / LONG_TERM.folder) else [RAW]
