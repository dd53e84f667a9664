"""Adds up the usage periods of each run of a job, from summaries or from their rollups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from sys import intern

from exporter.core.deadline import Deadline
from exporter.reports.rows import HIDDEN, NONE
from exporter.reports.waste.outer import OuterUsage
from exporter.reports.waste.periods import UsagePeriod
from exporter.reports.waste.query import GroupUsage, read_usage
from exporter.reports.waste.rolled import InnerHours, inner_hours, listed, owner_of, periods_of
from exporter.reports.waste.stalls import Stalls
from exporter.reports.waste.sums import UsageSums
from exporter.store.influxql import Series
from exporter.store.store import Store, Window


class Run(UsageSums):
    """A job from one start to its end or its requeueing. Without `job`, it has only sums of its owner's runs."""

    job: str
    start: int
    account: str
    partition: str
    user: str = HIDDEN
    gpus: int = 0
    end: float = 0
    nodes: tuple[str, ...] = ()

    def add(self, node: str, period: UsagePeriod) -> None:
        if node not in self.nodes:
            self.nodes += (node,)
        if period.user and self.user == HIDDEN:
            self.user = intern(period.user)
        self.gpus = max(self.gpus, period.job_gpus)
        self.end = max(self.end, period.until)
        self.add_period(period)

    def add_run(self, other: "Run") -> None:
        self.nodes += tuple(node for node in other.nodes if node not in self.nodes)
        self.gpus = max(self.gpus, other.gpus)
        self.end = max(self.end, other.end)
        self.add_sums(other)


_ByStart = dict[tuple[str, int], Run]


def _add_period(runs: _ByStart, node: str, period: UsagePeriod) -> None:
    if (run := runs.get(key := (period.job, period.job_start))) is None:
        run = runs[key] = Run(*key, intern(period.account or NONE), intern(period.partition or NONE))
    run.add(node, period)


def _by_user(groups: Iterable[GroupUsage]) -> defaultdict[str, list[Run]]:
    runs: _ByStart = {}
    for usage in groups:
        for (node, _), periods in usage.periods:
            for period in periods:
                _add_period(runs, node, period)
    found = defaultdict(list)
    for run in runs.values():
        found[run.user].append(run)
    return found


def _add_brief(runs: _ByStart, series: Series) -> None:
    user, account, partition = owner_of(series)
    user, account, partition = user or HIDDEN, account or NONE, partition or NONE
    for job, start, gpus, end, seen, idle, stalled in listed(series):
        if (run := runs.get(key := (job, start))) is None:
            runs[key] = Run(job, start, account, partition, user, gpus, end, seen=seen, idle=idle, stalled=stalled)
            continue
        if gpus > run.gpus:
            run.gpus = gpus
        if end > run.end:
            run.end = end
        run.seen += seen
        run.idle += idle
        if stalled is not None:
            run.stalled = (run.stalled or 0) + stalled


class Runs:
    """All runs in a window. Where it has rolled-up hours, only the periods near its two ends are held in memory."""

    def __init__(self, store: Store, window: Window, deadline: Deadline, *, brief: bool = False) -> None:
        """With `brief`, all runs may be brief until `complete` is called."""
        self._window = window
        self._inner: InnerHours | None = None
        self._outer: OuterUsage | None = None
        rollups = store.rollups(deadline)
        if rollups and (hours := inner_hours(rollups, window, deadline)):
            with ThreadPoolExecutor(1) as pool:
                inner = pool.submit(InnerHours, rollups, hours, deadline, brief=brief)
                outer = OuterUsage(store, rollups, window, hours, deadline)
                self._start(outer.read(brief=brief))
            users = {*self._held, *(user or HIDDEN for user in inner.result().periods)}
            # Two views of a GPU, or a run whose user is hidden for a part of it, need all their periods side by side.
            if not self._several_views and (HIDDEN not in users or len(users) == 1):
                self._inner, self._outer = inner.result(), outer
                self.other_clusters |= self._inner.other_clusters
                return
        self._start(read_usage(store, window, deadline))

    def _start(self, groups: Iterable[GroupUsage]) -> None:
        self.ambiguous: Counter[str] = Counter()  # the GPUs whose job is ambiguous at the window's end, by reason
        self.other_clusters: set[str] = set()
        self._several_views = False
        self._stalls = Stalls(self._window)
        self._held = _by_user(map(self._noted, groups))

    def _noted(self, usage: GroupUsage) -> GroupUsage:
        self.ambiguous += usage.ambiguous
        self.other_clusters |= usage.other_clusters
        self._several_views |= usage.several_views
        for gpu, waits in usage.waits:
            self._stalls.add(gpu, waits)
        return usage

    def complete(self, jobs: Collection[tuple[str, str]]) -> None:
        """Reads all figures of these jobs, each with its user. Other runs are no longer whole."""
        if self._outer:
            held = (run for runs in self._held.values() for run in runs if (run.job, run.user) in jobs)
            self._held = _by_user(self._outer.read(nodes={node for run in held for node in run.nodes}))

    def sums(self) -> Iterator[Run]:
        """Quick, and right only for the figures that add up over periods."""
        yield from (run for runs in self._held.values() for run in runs)
        yield from self._owners()

    def _owners(self) -> Iterator[Run]:
        for (user, account, partition), sums in self._inner.sums.items() if self._inner else ():
            run = Run("", 0, account or NONE, partition or NONE, user or HIDDEN)
            run.add_sums(sums)
            yield run

    def rest_of_brief(self) -> Iterator[Run]:
        """For each owner, what the brief runs lack."""
        for run in self._owners():
            run.seen = run.idle = 0
            yield run

    def batches(self, *, brief: bool, users: Collection[str] | None = None) -> Iterator[Collection[Run]]:
        """A user's runs are all in one batch. A brief run may have only its times: seen, idle and stalled."""
        wanted = set(self._held) if users is None else set(users)
        if inner := self._inner:
            names = [name for name in inner.periods if users is None or (name or HIDDEN) in users]
            for some, found in inner.lists(names, ["runs"] if brief else ["runs", "details"]):
                runs: _ByStart = {}
                for series in found:
                    if brief:
                        _add_brief(runs, series)
                        continue
                    for (node, _), period in periods_of(series):
                        _add_period(runs, node, period)
                for name in some:
                    wanted.discard(name or HIDDEN)
                    for held in self._held.get(name or HIDDEN, ()):
                        if (run := runs.setdefault((held.job, held.start), held)) is not held:
                            run.add_run(held)
                yield self._with_stalls(runs.values())
        yield from (self._with_stalls(self._held[user]) for user in sorted(wanted))

    def _with_stalls(self, runs: Collection[Run]) -> Collection[Run]:
        for run in runs if self._stalls else ():
            if stalled := self._stalls.seconds(run.job, run.start, run.gpus):
                run.include_stall(sum(stalled.values()))
        return runs
