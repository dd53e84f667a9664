"""The two sources of the `[accounting]` section. Both use Slurm's clients, whatever `[slurm]` uses."""

import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.times import HOUR
from exporter.sources.slurm.accounting import events, shares
from exporter.sources.slurm.accounting.records import Limit, Listing, NodeEvent, Run, Share
from exporter.sources.slurm.accounting.sacct import Sacct
from exporter.sources.slurm.accounting.setup import controller_setup, database_setup
from exporter.sources.slurm.cli import sdiag
from exporter.sources.slurm.clients import Clients, asking_user

_QUEUE_SECONDS = 5  # on a busy cluster the queue is seldom empty at the first look
_SDIAG_LAG_SECONDS = 120
_DATABASE_SECONDS = 5  # the shares are the controller's, and must not wait long for a frozen slurmdbd


class Access(NamedTuple):
    time: float  # the controller's, if it answered
    private: bool  # the site has set PrivateData
    jobs_hidden: bool | None  # None if nothing tells
    counts_gpus: bool
    unsettled: str | None  # why slurmdbd may not have heard of every job that has ended


def shows_others(users: Set[str]) -> bool:
    """Whether a list of these users' jobs has any that is not the asking user's own."""
    return len(users - {asking_user()}) > (0 if asking_user() else 1)


class History(Protocol):
    """`Sacct` explains the queries for runs."""

    def access(self, deadline: Deadline) -> Access: ...
    def ended(self, start: int, end: int, deadline: Deadline) -> Listing: ...
    def listed(self, start: int, end: int, deadline: Deadline, *, whole: bool) -> list[Run]: ...
    def spanning(self, moment: int, deadline: Deadline) -> list[Run]: ...
    def with_usage(self, runs: Sequence[Run], deadline: Deadline) -> list[Run]: ...
    def node_events(self, start: int, end: int, deadline: Deadline) -> list[NodeEvent]: ...
    def suspensions(
        self, runs: Sequence[Run], start: int, end: int, deadline: Deadline
    ) -> dict[tuple[int, int, int], int]: ...


class SlurmHistory(Sacct):
    def __init__(self, clients: Clients) -> None:
        super().__init__(clients)
        self._sees_all = Deadline(0)

    def access(self, deadline: Deadline) -> Access:
        database = database_setup(self._clients, deadline)
        try:
            controller, (now, stats) = controller_setup(self._clients, deadline), self._statistics(deadline)
        except Failure as failure:
            return Access(time.time(), database.private, database.hides_jobs, True, str(failure))
        hidden, queued = database.hides_jobs, stats.get("dbd_agent_queue_size")
        if hidden is None and not queued:
            hidden = self._hides_running_jobs(now, stats.get("jobs_running", 0), deadline)
        waiting = f"slurmctld has {queued:,} messages waiting for slurmdbd: see slurmdbd's log" if queued else None
        return Access(now, database.private or bool(hidden), hidden, controller.counts_gpus, waiting)

    def node_events(self, start: int, end: int, deadline: Deadline) -> list[NodeEvent]:
        try:
            return events.node_events(self._clients, start, end, deadline)
        except Failure as failure:
            if "permission denied" in str(failure):  # PrivateData=events
                return []
            raise

    def _hides_running_jobs(self, now: int, running: int, deadline: Deadline) -> bool | None:
        if not self._sees_all.passed:
            return False
        if not running:
            return None
        seen = self.listed(now - _SDIAG_LAG_SECONDS, now + 1, deadline, whole=False)
        if shows_others({run.user for run in seen}):
            self._sees_all = Deadline(HOUR)
            return False
        return len(seen) < running or None

    def _statistics(self, deadline: Deadline) -> tuple[int, Mapping[str, int]]:
        """The controller's time and figures, once its queue for slurmdbd is empty, if that happens soon."""
        waited = Deadline(min(_QUEUE_SECONDS, deadline.remaining / 4))
        while True:
            data = self._clients.run("sdiag", ["sdiag"], deadline)
            stats = sdiag.diag([data], []).stats
            if not stats.get("dbd_agent_queue_size") or waited.passed:
                return sdiag.printed_at(data) or int(time.time()), stats
            time.sleep(0.5)


class Standing(NamedTuple):
    shares: list[Share]
    limits: list[Limit]
    private: bool | None  # whether the site has set PrivateData, if that is known
    hidden: bool  # PrivateData hides other users' shares and limits


class FairShare(Protocol):
    def read(self, deadline: Deadline) -> Standing: ...


class SlurmFairShare:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def read(self, deadline: Deadline) -> Standing:
        clients, database = self._clients, None
        controller = controller_setup(clients, deadline)
        found = shares.parse_shares(clients.run("sshare", shares.SSHARE, deadline)) if controller.has_fair_share else []
        limits = (
            clients.run("scontrol show assoc_mgr", shares.ASSOC_MGR, deadline) if controller.enforces_limits else b""
        )
        with suppress(Failure):  # the jobs' collector reports it
            database = database_setup(clients, deadline.sooner(min(_DATABASE_SECONDS, deadline.remaining / 2)))
        privileged = asking_user() in ("root", controller.slurm_user) or not database or database.privileged
        return Standing(
            found,
            list(shares.parse_limits(limits)),
            bool(controller.private_data) or (database.private if database else None),
            not privileged and not controller.private_data.isdisjoint({"usage", "users"}),
        )
