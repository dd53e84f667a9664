"""Logs a lasting failure when it starts and when it ends, also across runs, so that cron does not mail every minute."""

import copy
import logging
import re
import time
from collections.abc import Mapping
from typing import Self

import msgspec

from exporter.core.state import State
from exporter.core.wording import local_time

log = logging.getLogger(__name__)

REMINDER_SECONDS = 6 * 3600
_MAX_CAUSES = 5


class _Failure(msgspec.Struct):
    since: float
    logged: float
    causes: list[str]


class FailureLog:
    def __init__(self, state: State, *, interactive: bool = False) -> None:
        """`interactive`: a person reads this run's log, so it names each failure once, whatever earlier runs logged."""
        self._file = state.file("notices", dict[str, _Failure])
        self._interactive = interactive
        self._logged: set[str] = set()
        self._prefix = ""

    def prefixed(self, prefix: str) -> Self:
        """The same log, for a second user of the same subjects."""
        other = copy.copy(self)
        other._prefix = prefix
        return other

    def failing(self, subject: str, cause: str) -> None:
        """Call in every round in which `subject` fails. Logs the start, a new cause, and a rare reminder."""
        now, subject = time.time(), self._prefix + subject
        kind = re.sub(r"\d+", "0", cause)[:200]  # counts, ids and times do not make a new cause
        with self._file.locked():
            failures = self._file.load() or {}
            failure = failures.setdefault(subject, _Failure(now, now, []))
            if kind not in failure.causes and len(failure.causes) < _MAX_CAUSES:
                failure.causes.append(kind)
                log.warning("%s: %s", subject, cause)
            elif abs(now - failure.logged) >= REMINDER_SECONDS or (self._interactive and subject not in self._logged):
                log.warning("%s: %s (since %s)", subject, cause, local_time(failure.since))
            else:
                return
            self._logged.add(subject)
            failure.logged = now
            self._file.save(failures)

    def report(self, problems: Mapping[str, str | None]) -> None:
        """Each subject with its cause of failure, or None if it works."""
        for subject, cause in problems.items():
            if cause:
                self.failing(subject, cause)
            else:
                self.working(subject)

    def working(self, subject: str) -> None:
        """Call in every round in which `subject` works. Logs the end of a failure."""
        subject = self._prefix + subject
        if subject not in (self._file.load() or {}):
            return
        with self._file.locked():
            failures = self._file.load() or {}
            if failure := failures.pop(subject, None):
                log.warning("%s: back to normal (it had failed since %s)", subject, local_time(failure.since))
                self._file.save(failures)
