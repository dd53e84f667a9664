"""Asks sacct for runs. Every window holds its start but not its end."""

import secrets
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.times import HOUR
from exporter.sources.slurm.accounting.records import Listing, Run
from exporter.sources.slurm.accounting.sacct_rows import COLUMNS, count_runs, parse_runs
from exporter.sources.slurm.clients import Clients

# Without a list of states, sacct leaves out the jobs that were cancelled before they were eligible.
_ENDED = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
_IDS_PER_QUERY = 2000
_END_OF_TIME = 2**31 - 1


class WindowTooWide(Failure):
    """slurmdbd's MaxQueryTimeRange is shorter than the window."""


def sacct_command(delimiter: str, columns: Sequence[str]) -> list[str]:
    return ["sacct", "--local", "-aDnp", "--noconvert", f"--delimiter={delimiter}", "-o", ",".join(columns)]


class Sacct:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def ended(self, start: int, end: int, deadline: Deadline) -> Listing:
        """sacct cuts steps to the window, so a run that began before it still needs `with_usage`."""
        size, runs = self._confirmed(start, end, deadline, "-s", _ENDED)
        return Listing(size, lambda: [run for run in runs() if _ends_in(run, start, end)])

    def listed(self, start: int, end: int, deadline: Deadline, *, whole: bool) -> list[Run]:
        """The runs that ran or ended in the window, without usage.

        Without `whole` it is one query. That lacks the runs that are suspended just now, since to ask for that state
        reads slurmdbd's whole table, and an empty answer proves nothing.
        """
        ask = self._confirmed if whole else self._ask
        runs = ask(start, end, deadline, "-X", "-s", _ENDED if whole else f"R,{_ENDED}").runs()
        found = {run.key: run for run in runs if _ends_in(run, start, end) or _spans(run, end)}
        if whole:
            found = {run.key: run for run in self.spanning(end, deadline)} | found
        return list(found.values())

    def spanning(self, moment: int, deadline: Deadline) -> list[Run]:
        """The runs that began before `moment` and had not ended by then, without usage."""
        return [run for run in self._list(moment - 1, moment, deadline, "-X") if _spans(run, moment)]

    def with_usage(self, runs: Sequence[Run], deadline: Deadline) -> list[Run]:
        """These ended runs, with the usage of all their steps."""
        found: dict[tuple[int, int], Run] = {}
        for some, ids in _batches([run for run in runs if run.start is not None]):
            start, end = min(run.start or 0 for run in some), max(run.end or 0 for run in some) + 1
            # The states let the database use its index. An id also brings its array, and older jobs with that id.
            found |= {run.key: run for run in self._list(start, end, deadline, "-s", _ENDED, "-j", ids)}
        return [whole if (whole := found.get(run.key)) and whole.end == run.end else run for run in runs]

    def suspensions(
        self, runs: Sequence[Run], start: int, end: int, deadline: Deadline
    ) -> dict[tuple[int, int, int], int]:
        """The seconds for which each run was suspended in each hour of the window, by its key and the hour."""
        paused = [run for run in runs if run.suspended and run.start is not None]
        # sacct counts a suspension only once it is over. One that is not began when the run had used up its time.
        waiting = [run for run in paused if run.state == "suspended"]
        earlier = self._suspended(waiting, min((run.start or 0 for run in waiting), default=0), _END_OF_TIME, deadline)
        stopped = {run.key: (run.start or 0) + run.elapsed + earlier.get(run.key, 0) for run in waiting}
        found = {}
        for hour, until in pairwise([*range(start, end, HOUR), end]):
            present = [run for run in paused if (run.start or 0) < until and (run.end or until) > hour]
            inside = {run.key for run in present if (run.start or 0) >= hour and (run.end or _END_OF_TIME) <= until}
            over = self._suspended([run for run in present if run.key not in inside], hour, until, deadline)
            for run in present:
                seconds = run.suspended if run.key in inside else over.get(run.key, 0)
                found[*run.key, hour] = seconds + max(until - max(stopped.get(run.key, until), hour), 0)
        return found

    def _suspended(self, runs: Sequence[Run], start: int, end: int, deadline: Deadline) -> dict[tuple[int, int], int]:
        return {
            run.key: run.suspended
            for _, ids in _batches(runs)
            for run in self._list(start, end, deadline, "-X", "--truncate", "-j", ids)
        }

    def _list(self, start: int, end: int, deadline: Deadline, *options: str) -> list[Run]:
        return self._confirmed(start, end, deadline, *options).runs()

    def _confirmed(self, start: int, end: int, deadline: Deadline, *options: str) -> Listing:
        """When a query of slurmdbd's fails, sacct prints nothing and exits with 0."""
        found = self._ask(start, end, deadline, *options)
        return found if found.size else self._ask(start, end, deadline, *options)

    def _ask(self, start: int, end: int, deadline: Deadline, *options: str) -> Listing:
        delimiter = f"|{secrets.token_hex(6)}"
        command = sacct_command(delimiter, COLUMNS)
        command += ["-S", f"uts{max(start, 1)}", "-E", f"uts{end}", *options]  # 0 would mean today
        try:
            data = self._clients.run("sacct", command, deadline)
        except Failure as failure:
            raise WindowTooWide(str(failure)) if "Too wide of a date range" in str(failure) else failure from None
        return Listing(count_runs(data, delimiter), partial(parse_runs, data, delimiter, self._clients.gpu_gres))


def _ends_in(run: Run, start: int, end: int) -> bool:
    return run.end is not None and start <= run.end < end


def _spans(run: Run, moment: int) -> bool:
    return run.start is not None and run.start < moment and (run.end is None or run.end >= moment)


def _batches(runs: Sequence[Run]) -> Iterator[tuple[Sequence[Run], str]]:
    for at in range(0, len(runs), _IDS_PER_QUERY):
        some = runs[at : at + _IDS_PER_QUERY]
        yield some, ",".join(map(str, sorted({run.id for run in some})))
