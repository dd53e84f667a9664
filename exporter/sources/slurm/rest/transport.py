"""Asks slurmrestd, in the newest API version that both sides know."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt, hide
from exporter.core.http import Client, Reply
from exporter.sources.slurm.clients import Clients, hint_for
from exporter.sources.slurm.rest.records import ErrorReply
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Chunks, Replies

VERSIONS = range(45, 37, -1)
_FIRST_WITH_CONFIG = 45
_MAX_REPLY_BYTES = 2**31  # a job takes 5 to 11 kB
_MAX_TOKEN_BYTES = 64 * 1024
_REFUSED = (401, 403, 500, 511)  # 22.05 answers a bad token with a bare 500


def _has_records(reply: Reply, query: str) -> bool:
    try:
        listed = msgspec.json.decode(reply.body, type=dict[str, msgspec.Raw]).get(query, b"null")
        return bool(msgspec.json.decode(listed, type=list[msgspec.Raw] | None))
    except (ValueError, RecursionError):
        return False


def _error_text(reply: Reply, query: str) -> str | None:
    """None if the reply can be used."""
    try:
        errors = msgspec.json.decode(reply.body, type=ErrorReply).errors
    except (ValueError, RecursionError):
        return None if reply.status == 200 else excerpt(reply.body, 120)
    if errors:
        # slurmrestd lists all that slurmctld gave it even if slurmdbd is down. After another error some may be missing.
        if all(str(error.get("source")).startswith("slurmdb_") for error in errors) and _has_records(reply, query):
            return None
        return excerpt("; ".join(str(errors[0][key]) for key in ("description", "error") if errors[0].get(key)), 200)
    return None if reply.status == 200 else "no reason given"


class RestTransport:
    def __init__(self, settings: SlurmSettings, context: Context) -> None:
        self._settings = settings
        self._children = context.children
        self._client = Client(settings.url or "", ca_file=settings.ca_file)
        self._version: int | None = None
        self._token: str | None = None

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        def read(query: str) -> Chunks | None:
            if query == "nodes":
                return [self._body(self._first(query, deadline), query)]
            if query == "config":
                if (self._version or 0) < _FIRST_WITH_CONFIG:
                    return None
                query = "conf"
            return [self._body(self._get(self._version, query, deadline), query)]

        yield Replies(time, self._settings.user, read)

    def close(self) -> None:
        self._client.close()

    def _first(self, query: str, deadline: Deadline) -> Reply:
        """The round's first request finds the version. A wrong one is refused without a request to the controller."""
        known = [self._version] if self._version else []
        for version in [*known, *VERSIONS]:
            if (reply := self._get(version, query, deadline)).status != 404:
                self._version = version if reply.status == 200 or not _error_text(reply, query) else None
                return reply
        raise Failure(
            f"{self._client.server} offers none of Slurm's API versions v0.0.{VERSIONS[-1]} to v0.0.{VERSIONS[0]}: "
            "check that url names slurmrestd, without a path, and that its slurmctld plugin is loaded"
        )

    def _get(self, version: int | None, query: str, deadline: Deadline) -> Reply:
        token_is_old = self._token is not None
        path = f"/slurm/v0.0.{version}/{query}"
        reply = self._client.request("GET", path, deadline, headers=self._headers(deadline), limit=_MAX_REPLY_BYTES)
        if reply.status in _REFUSED and token_is_old and _error_text(reply, query):
            self._token = None
            return self._get(version, query, deadline)
        return reply

    def _body(self, reply: Reply, query: str) -> bytes:
        if (error_text := _error_text(reply, query)) is None:
            return reply.body
        if reply.status in (401, 511) or "authentication" in error_text.lower():
            hint = ": check user and token under [slurm]; a token expires, and token_command renews it"
        elif "Unspecified error" in error_text:
            hint = ": check that slurmctld runs, and that the token is valid and has not expired"
        else:
            hint = hint_for(error_text)
        raise Failure(f"{self._client.server} refused the {query} query (HTTP {reply.status}, {error_text}){hint}")

    def _headers(self, deadline: Deadline) -> dict[str, str]:
        settings = self._settings
        if settings.token_command and self._token is None:
            self._token = self._new_token(settings.token_command, deadline)
        token = settings.token.reveal() if settings.token else self._token
        headers = {"Accept": "application/json"}
        if token:
            headers["X-SLURM-USER-TOKEN"] = hide(token.removeprefix("SLURM_JWT="))
            if settings.user:
                headers["X-SLURM-USER-NAME"] = settings.user
        return headers

    def _new_token(self, command: tuple[str, ...], deadline: Deadline) -> str:
        env = Clients(self._settings, self._children).environment()
        if folder := self._settings.bin_dir:
            env["PATH"] = f"{folder}:{env.get('PATH', '/usr/bin:/bin')}"
        done = self._children.run("token_command", command, deadline, env=env, limit=_MAX_TOKEN_BYTES)
        printed = done.stdout.decode(errors="replace").split()
        if done.status or len(printed) != 1:  # what it printed may be a secret
            problem = f"exit status {done.status}, {excerpt(done.stderr)}" if done.status else "not one word"
            raise Failure(f"token_command gave no token ({problem}): it must print TOKEN or SLURM_JWT=TOKEN")
        return printed[0]
