"""Queries the controller once for each job's details, and caches them in state_dir."""

import random
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.state import State
from exporter.sources.slurm.node_jobs.allocations import Allocation, parse_job

# Returns scontrol's reply to each command, in order. It may return fewer, and raises Failure if it has none.
ShowCommands = Callable[[Sequence[str], Deadline], Sequence[str]]
# Fills in the owner of a job whose reply is ambiguous about it. None if the job has ended.
OwnerLookup = Callable[[Allocation, Deadline], Allocation | None]

_RETRY_SECONDS = 600


class _SavedState(msgspec.Struct):
    answers: dict[str, Allocation] = {}
    refused: dict[str, float] = {}  # when Slurm last declined to show each job
    gpu_gres: tuple[str, ...] = ()  # with which the answers were read
    failures: int = 0
    failed_at: float = 0
    error: str = ""


class JobDetails(NamedTuple):
    jobs: Mapping[str, Allocation]
    extras: Sequence[str]  # empty unless they were queried in this round
    failure: Failure | None


class JobDetailCache:
    def __init__(
        self,
        show: ShowCommands,
        lookup_owner: OwnerLookup | None,
        state: State,
        file: str,
        *,
        max_queries: int,
        interval: float,
        jitter: float,
        retry_refused: bool = True,
        gpu_gres: tuple[str, ...] = (),
    ) -> None:
        """Queries wait for a random time up to `jitter`, because all nodes run their rounds at the same instant."""
        self._show = show
        self._lookup_owner = lookup_owner
        self._file = state.file(file, _SavedState)
        self._max_queries = max_queries
        self._interval = interval
        self._dry_run = state.dry
        self._jitter = jitter
        self._retry_refused = retry_refused
        self._gpu_gres = gpu_gres
        self._closed = threading.Event()

    def get(self, jobs: Mapping[str, str], now: float, deadline: Deadline, extras: Sequence[str] = ()) -> JobDetails:
        """`jobs` maps a key for each run of a job to its id or SLUID. All other jobs are dropped from the cache.

        `extras` are commands that are added if any job has to be queried.
        """
        if not (before := self._file.load()) or before.gpu_gres != self._gpu_gres:
            before = _SavedState(gpu_gres=self._gpu_gres)
        saved = msgspec.structs.replace(
            before,
            answers={key: job for key, job in before.answers.items() if key in jobs},
            refused={key: when for key, when in before.refused.items() if key in jobs},
        )
        new = [key for key in jobs if key not in saved.answers and key not in saved.refused]
        again = [
            key for key, when in saved.refused.items() if self._retry_refused and abs(now - when) >= _RETRY_SECONDS
        ]
        replies: Sequence[str] = ()
        if not (keys := (new + again)[: self._max_queries]):
            saved.failures = 0
        elif self._dry_run or not self._backing_off(saved, now):
            replies = self._query([*extras, *(f"show job {jobs[key]}" for key in keys)], saved, now, deadline)
            owners_by = deadline.sooner(deadline.remaining / 2)
            for key, reply in zip(keys, replies[len(extras) :], strict=False):
                if (job := parse_job(reply, self._gpu_gres)) and not job.user and self._lookup_owner:
                    try:
                        job = self._lookup_owner(job, owners_by)
                    except Failure:
                        continue  # it is queried again in the next round
                if job and (not jobs[key].isdigit() or job.id == int(jobs[key])):
                    saved.answers[key] = job
                    saved.refused.pop(key, None)
                else:
                    saved.refused[key] = now
        if saved != before:
            self._file.save(saved)
        return JobDetails(saved.answers, replies[: len(extras)], Failure(saved.error) if saved.failures else None)

    def _backing_off(self, saved: _SavedState, now: float) -> bool:
        """A failing controller is retried in the next round, and then with exponential backoff."""
        pause = min(self._interval * (2.0 ** min(saved.failures - 1, 20) - 1), _RETRY_SECONDS)
        return 0 <= now - saved.failed_at < pause

    def _query(self, commands: Sequence[str], saved: _SavedState, now: float, deadline: Deadline) -> Sequence[str]:
        if not self._dry_run and self._closed.wait(random.uniform(0, self._jitter)):
            return ()
        try:
            # Only half the timeout, because this round waits for the Slurm and GPU rounds, which may be slow too.
            replies = self._show(commands, deadline.sooner(deadline.seconds / 2))
        except Failure as failure:
            saved.failures, saved.failed_at, saved.error = saved.failures + 1, now, str(failure)
            return ()
        saved.failures = 0
        return replies

    def close(self) -> None:
        self._closed.set()
