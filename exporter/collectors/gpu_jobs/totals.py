"""Allocated, busy, idle and stalled GPUs by user, account and partition."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from exporter.collectors.gpu_jobs.measurements import ACCOUNT, ALL, CLUSTER, IDLE, MAX_IDLE_JOBS, PARTITION, USER
from exporter.collectors.gpu_jobs.tracker import GpuResult
from exporter.collectors.gpu_jobs.usage import UsageTotals
from exporter.core.points import Point, Value
from exporter.core.series import ended, shared

_BY = {"user": USER, "account": ACCOUNT, "partition": PARTITION}
_SLOTS = [str(number) for number in range(1, MAX_IDLE_JOBS + 1)]
_DELTA_FIELDS = ("idle_seconds", "instant_idle_seconds", "stalled_seconds", "energy", "energy_estimated")


class TotalPoints(NamedTuple):
    time: float
    seconds: float | None  # the time that this round covers; None if another process has counted it
    reporter: str
    view: str

    def _sums(self, results: Sequence[GpuResult]) -> dict[str, Value]:
        states = Counter(result.state for result in results)
        unknown = len(results) - states["busy"] - states["quiet"] - states["idle"]
        counts = {"allocated": len(results), "busy": states["busy"], "idle": states["idle"], "unknown": unknown}
        counts["stalled"] = sum(result.stalled for result in results)
        if self.seconds is None:
            return {**counts}
        shares = {"allocated": len(results), "busy": sum(one.busy_share for one in results), "unknown": unknown}
        sums = {f"{key}_seconds": share * self.seconds for key, share in shares.items()}
        delta = UsageTotals.starting(self.time)
        delta.stalled_seconds = 0
        if not results:
            delta.energy = delta.energy_estimated = 0
        for result in results:
            if result.delta:
                delta.add(result.delta)
        deltas = {key: getattr(delta, key) for key in _DELTA_FIELDS}
        return {key: value and round(value, 3) for key, value in (counts | sums | deltas).items()}

    def overall(self, results: Sequence[GpuResult], *, stray: int | None, unresolved: int) -> Iterator[Point]:
        states = Counter(result.state for result in results)
        unclear = {"ambiguous": states["ambiguous"], "shared": states["shared"]}
        fields = self._sums(results) | unclear
        yield ALL.point(self.time, self.reporter, self.view, **fields, stray=stray, jobs_unanswered=unresolved)
        yield shared(CLUSTER, self.time, self.reporter, self.view, fields={key: fields[key] for key in CLUSTER.fields})

    def by_name(
        self, results: Sequence[GpuResult], kinds: Collection[str], names: dict[str, set[str]], *, complete: bool
    ) -> Iterator[Point]:
        """Updates `names`, the last round's names by kind. A name that has gone gets a closing zero."""
        for kind, measurement in _BY.items():
            groups: defaultdict[str, list[GpuResult]] = defaultdict(list)
            for result in results if kind in kinds else ():
                if result.job_info and (name := getattr(result.job_info, kind)) is not None:
                    groups[name].append(result)
            for name in [*sorted(groups), *ended(names, kind, groups, complete=complete)]:
                fields = self._sums(groups.get(name, ()))
                yield measurement.point(self.time, name, self.reporter, self.view, **fields)

    def idle_jobs(
        self, results: Sequence[GpuResult], names: dict[str, set[str]], *, by_user: bool, complete: bool
    ) -> Iterator[Point]:
        """Updates `names`, as `by_name` does. Its entries here are "slot job user"."""
        jobs: dict[tuple[str, str], list[float]] = {}
        for result in sorted((one for one in results if one.state == "idle"), key=lambda one: -one.quiet_for):
            user = result.job_info.user if by_user and result.job_info else None
            jobs.setdefault((str(result.job_id), user or ""), []).append(result.quiet_for)
        before = [name.split(" ", 2) for name in sorted(names.get("idle", ()))]
        slots = {(slot, user): job for slot, job, user in before if (job, user) in jobs}
        placed = {(job, user) for (_, user), job in slots.items()}
        for job, user in (key for key in jobs if key not in placed):
            if free := next((slot for slot in _SLOTS if (slot, user) not in slots), None):
                slots[free, user] = job
        for (slot, user), job in slots.items():
            times = jobs[job, user]
            fields = {"job_id": int(job), "idle_gpus": len(times), "idle_for": times[0]}
            yield IDLE.point(self.time, user or None, slot, self.reporter, self.view, **fields)
        present = (f"{slot} {job} {user}" for (slot, user), job in slots.items())
        gone = (name.split(" ", 2) for name in ended(names, "idle", present, complete=complete))
        for slot, user in sorted({(slot, user) for slot, _, user in gone} - slots.keys()):
            yield IDLE.point(self.time, user or None, slot, self.reporter, self.view, **dict.fromkeys(IDLE.fields, 0))
