"""Polls a Netatmo account. All rooms and processes that use it share one token and one poll, through `state_dir`."""

import hashlib
import threading
import time
from concurrent.futures import Future
from contextlib import closing

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.http import Client
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.netatmo.refresh import Request, run_refresh
from exporter.sources.sensors.netatmo.replies import AccessExpired, ApiError, ScopeMissing, parse_devices, parse_error
from exporter.sources.sensors.netatmo.tokens import TokenStore, token_store
from exporter.sources.sensors.records import BaseThermometer, SensorReading
from exporter.sources.sensors.settings import NetatmoSettings

POLL_SECONDS = 240
RETRY_SECONDS = (0, 5, 15, 60, 120)  # after each failure in a row
REFRESH_SECONDS = 20  # or twice the timeout, if that is longer

_LATE_REFRESH_SECONDS = 120  # a reply that nobody waits for is still saved
_MAX_LOGINS = 16
_INTERRUPTED = "the last poll of Netatmo was interrupted, and will be retried"
_LISTS = {"/api/getstationsdata": {"get_favorites": "false"}, "/api/gethomecoachsdata": {}}


class Poll(msgspec.Struct):
    time: float = 0
    pause: float = 0
    failures: int = 0  # in a row
    logins: list[str] = []  # digests of the settings that those failed with, so that corrected ones are tried at once
    readings: list[SensorReading] = []
    error: str | None = None  # why some readings, or all, are missing

    def is_current(self, login: str) -> bool:
        # A poll from the future means that the clock was set back, and would otherwise hold until it caught up.
        return (not self.failures or login in self.logins) and 0 <= time.time() - self.time < self.pause


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Netatmo(BaseThermometer[NetatmoSettings]):
    """Closing it interrupts nothing: a refresh that has begun must finish."""

    def read(self, deadline: Deadline) -> SensorReading:
        poll = self._latest(deadline)
        return pick(poll.readings, self._settings.module, "module", list_error=poll.error)

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return self._latest(deadline).readings

    def _latest(self, deadline: Deadline) -> Poll:
        outcome: Future[Poll] = Future()

        def work() -> None:
            try:
                outcome.set_result(self._shared_poll(deadline))
            except Exception as error:
                outcome.set_exception(error)

        # Not a daemon thread, so that the process waits for a late refresh: a container's end would kill the child.
        threading.Thread(target=work, name="netatmo", daemon=False).start()
        try:
            poll = outcome.result(deadline.remaining + 0.3)
        except TimeoutError:
            raise deadline.missed_by("Netatmo") from None
        if poll.error and not poll.readings:
            raise Failure(poll.error)
        return poll

    def _shared_poll(self, deadline: Deadline) -> Poll:
        settings = self._settings
        # Named after the configured token: a new one starts afresh, and an old one finds its successors again.
        configured = settings.refresh_token.reveal()
        name = f"netatmo-{_digest(configured)}"
        store = token_store(self._context.state, name, configured)
        file = self._context.state.file(f"{name}-poll", Poll, required=True)
        with file.locked(deadline):
            session = _Session(settings, store, deadline)
            last = file.load() or Poll()
            if last.is_current(session.login):
                return last
            # Counted as failed until it has ended, so that a process that keeps dying is held to the limits too.
            pause = RETRY_SECONDS[min(last.failures, len(RETRY_SECONDS) - 1)]
            earlier = last.logins[-_MAX_LOGINS:] if last.failures else []
            poll = Poll(time.time(), pause, last.failures + 1, [*earlier, session.login], error=_INTERRUPTED)
            file.save(poll)
            with closing(session.client):
                session.fill(poll)
            poll.logins[-1], poll.time = session.login, time.time()
            file.save(poll)
            return poll


class _Session:
    """The requests of one poll."""

    def __init__(self, settings: NetatmoSettings, store: TokenStore, deadline: Deadline) -> None:
        self._store = store
        self._deadline = deadline
        self._tokens = store.load(deadline)
        self._refreshed = False
        self._app = {"client_id": settings.client_id.reveal(), "client_secret": settings.client_secret.reveal()}
        self._route = (settings.url, settings.proxy, settings.ca_file)
        self.client = Client(settings.url, ca_file=settings.ca_file, proxy=settings.proxy)

    @property
    def login(self) -> str:
        return _digest(self._app, self._route, self._tokens.refresh)

    def fill(self, poll: Poll) -> None:
        poll.error = None
        try:
            for path, params in _LISTS.items():
                try:
                    poll.readings += self._devices(path, params)
                except ScopeMissing as missing:  # a token for one kind of device serves that kind
                    poll.error = str(missing)
            poll.pause, poll.failures = POLL_SECONDS, 0
        except Failure as failure:
            poll.error = str(failure)
            poll.pause = max(poll.pause, failure.pause if isinstance(failure, ApiError) else 0)

    def _devices(self, path: str, params: dict[str, str]) -> list[SensorReading]:
        if self._deadline.passed:
            raise self._deadline.missed_by("Netatmo")
        # An access token is used until it is refused, which needs no clock.
        if self._tokens.access:
            bearer = {"Authorization": f"Bearer {self._tokens.access}"}
            reply = self.client.request("GET", path, self._deadline, params=params, headers=bearer, limit=MAX_BYTES)
            if reply.status == 200:
                return parse_devices(reply.body)
            error = parse_error(reply.status, reply.body, reply.headers.get("Retry-After"))
            if self._refreshed or not isinstance(error, AccessExpired):
                raise error
        self._refreshed = True
        self._refresh()
        return self._devices(path, params)

    def _refresh(self) -> None:
        url, proxy, ca_file = self._route
        form = self._app | {"grant_type": "refresh_token", "refresh_token": self._tokens.refresh}
        awaited = Deadline(max(REFRESH_SECONDS, 2 * self._deadline.seconds))
        with self._store.spare() as spare:
            seconds = max(_LATE_REFRESH_SECONDS, awaited.seconds)
            outcome = run_refresh(Request(url, proxy, str(ca_file) if ca_file else None, form, seconds, spare), awaited)
        if outcome.status != 200:
            raise parse_error(outcome.status, outcome.body, outcome.retry_after)
        if outcome.tokens:
            self._tokens = outcome.tokens
            self._store.save(outcome.tokens, in_spare=outcome.saved)
        if not (outcome.tokens and outcome.tokens.access):
            raise Failure("the reply to a token refresh is not Netatmo's: check url and proxy")
