"""How far accounting has been read, and how much to ask for next."""

from msgspec import Struct

from exporter.core.state import State, StateFile
from exporter.core.times import DAY, HOUR

_MOST_RUNS = 10_000  # sacct and slurmdbd each take about 9 kB for a run
_FEW_RUNS = 100


class Cursor(Struct):
    until: int  # every run that ended before this is stored
    recent: list[tuple[int, int, int]] = []  # the key and the end of the last runs


def cursor_file(state: State, *, required: bool = False) -> StateFile[Cursor]:
    return state.file("accounting", Cursor, required=required)


class QuerySpan:
    """From an hour to a day, or a week where little happened: by the number of runs and by what slurmdbd allows."""

    def __init__(self) -> None:
        self.seconds = HOUR
        self._longest = 7 * DAY

    def answered(self, runs: int) -> None:
        longest = self._longest if runs <= _FEW_RUNS else min(self._longest, DAY)
        hours = min(2 * self.seconds, longest, self.seconds * _MOST_RUNS // max(runs, 1)) // HOUR
        self.seconds = max(hours, 1) * HOUR

    def shorten(self) -> bool:
        """After a refusal. False if it is as short as it can be."""
        shorter = self.seconds > HOUR
        self.seconds = self._longest = max(self.seconds // HOUR // 2, 1) * HOUR
        return shorter
