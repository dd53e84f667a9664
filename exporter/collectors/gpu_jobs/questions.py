"""Asks the controller about each job once, and remembers the answer, also between runs."""

import random
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.state import State
from exporter.sources.slurm.node_jobs.allocations import Allocation, parse_job

# Gives scontrol's reply to each command, in order. It may stop short, and raises Failure if it has none.
Ask = Callable[[Sequence[str], Deadline], Sequence[str]]
# Completes a job whose reply does not show its owner beyond doubt. None if it has gone.
AskOwner = Callable[[Allocation, Deadline], Allocation | None]

_ASK_AGAIN_SECONDS = 600


class _Memory(msgspec.Struct):
    answers: dict[str, Allocation] = {}
    refused: dict[str, float] = {}  # when
    failures: int = 0
    failed_at: float = 0
    error: str = ""


class Answers(NamedTuple):
    jobs: Mapping[str, Allocation]
    extras: Sequence[str]  # empty unless they were asked in this round
    failure: Failure | None


class Questions:
    def __init__(
        self,
        ask: Ask,
        ask_owner: AskOwner | None,
        state: State,
        view: str,
        *,
        most: int,
        interval: float,
        spread: float,
    ) -> None:
        """`spread`: questions wait for a random part of this, as every node's round is at the same instant."""
        self._ask = ask
        self._ask_owner = ask_owner
        self._file = state.file(f"gpu-jobs-{view}-answers", _Memory)
        self._most = most
        self._interval = interval
        self._watched = state.dry
        self._spread = spread
        self._closed = threading.Event()

    def about(self, jobs: Mapping[str, str], round: Round, extras: Sequence[str] = ()) -> Answers:
        """`jobs` has, by a key for each run of a job, its id or SLUID. All others are forgotten.

        `extras` are commands that go along if there is a job to ask about.
        """
        before = self._file.load() or _Memory()
        memory = msgspec.structs.replace(
            before,
            answers={key: job for key, job in before.answers.items() if key in jobs},
            refused={key: when for key, when in before.refused.items() if key in jobs},
        )
        new = [key for key in jobs if key not in memory.answers and key not in memory.refused]
        again = [key for key, when in memory.refused.items() if abs(round.time - when) >= _ASK_AGAIN_SECONDS]
        replies: Sequence[str] = ()
        if not (keys := (new + again)[: self._most]):
            memory.failures = 0
        elif self._watched or not self._resting(memory, round.time):
            replies = self._put([*extras, *(f"show job {jobs[key]}" for key in keys)], memory, round)
            owners_by = round.deadline.sooner(round.deadline.remaining / 2)
            for key, reply in zip(keys, replies[len(extras) :], strict=False):
                if (job := parse_job(reply)) and not job.user and self._ask_owner:
                    try:
                        job = self._ask_owner(job, owners_by)
                    except Failure:
                        continue  # it is asked about again in the next round
                if job and (not jobs[key].isdigit() or job.id == int(jobs[key])):
                    memory.answers[key] = job
                    memory.refused.pop(key, None)
                else:
                    memory.refused[key] = round.time
        if memory != before:
            self._file.save(memory)
        return Answers(memory.answers, replies[: len(extras)], Failure(memory.error) if memory.failures else None)

    def _resting(self, memory: _Memory, now: float) -> bool:
        """A controller in trouble is asked again in the next round, and then ever more rarely."""
        pause = min(self._interval * (2.0 ** min(memory.failures - 1, 20) - 1), _ASK_AGAIN_SECONDS)
        return 0 <= now - memory.failed_at < pause

    def _put(self, commands: Sequence[str], memory: _Memory, round: Round) -> Sequence[str]:
        if not self._watched and self._closed.wait(random.uniform(0, self._spread)):
            return ()
        try:
            # Half, as this round comes after those that it follows, which may have been slow too.
            replies = self._ask(commands, round.deadline.sooner(round.deadline.seconds / 2))
        except Failure as failure:
            memory.failures, memory.failed_at, memory.error = memory.failures + 1, round.time, str(failure)
            return ()
        memory.failures = 0
        return replies

    def close(self) -> None:
        self._closed.set()
