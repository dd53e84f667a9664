"""Keeps a Netatmo account's tokens. Each refresh invalidates the old pair, so losing the new one loses the account."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, Timeout, hide
from exporter.core.files import file_lock, write_atomically
from exporter.core.state import State

_SPARE_BYTES = 4096


class Tokens(msgspec.Struct):
    refresh: str
    access: str | None = None

    def __post_init__(self) -> None:
        hide(self.refresh)
        hide(self.access or "")


class TokenStore:
    """The successors of one configured refresh token. Use it under the account's lock."""

    def __init__(self, state: State, name: str, configured: str) -> None:
        self._configured = configured
        self._file = state.file(name, Tokens, required=True)
        self._spare = self._file.path.with_suffix(".spare")
        self._unsaved: Tokens | None = None

    def load(self, deadline: Deadline) -> Tokens:
        """The newest pair, once any refresh has ended. One that is not saved is saved first, or this raises Failure."""
        if rescued := self._unsaved or self._spare_tokens(deadline):
            self.save(rescued, in_spare=not self._unsaved)
        return self._file.load() or Tokens(self._configured)

    @contextmanager
    def spare(self) -> Iterator[int]:
        """Room on disk for the next pair: an open file, locked for as long as any process has the descriptor."""
        with ExitStack() as opened:
            try:
                write_atomically(self._spare, b" " * _SPARE_BYTES)
                with open(os.open(self._spare, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
                    descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)  # never a child's stdin or stdout
                opened.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError as error:
                raise Failure(
                    f"cannot write in {self._spare.parent} ({error.strerror}), so the Netatmo token was not refreshed: "
                    "make it writable for this user, or set state_dir"
                ) from None
            yield descriptor

    def save(self, tokens: Tokens, *, in_spare: bool) -> None:
        self._unsaved = None if in_spare else tokens
        self._file.save(tokens)
        self._unsaved = None
        with suppress(OSError):  # one that stays holds the same pair, or none
            self._spare.unlink()

    def _spare_tokens(self, deadline: Deadline) -> Tokens | None:
        try:
            self._spare.stat()
            with file_lock(self._spare, deadline):
                return msgspec.json.decode(self._spare.read_bytes(), type=Tokens)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        except Timeout:
            raise deadline.missed_by("Netatmo") from None
        except OSError as error:
            raise Failure(
                f"cannot read {self._spare} ({error.strerror}), which may hold the newest Netatmo token: "
                "run as the user that owns it"
            ) from None


@cache
def token_store(state: State, name: str, configured: str) -> TokenStore:
    """One for all rooms and across reloads, since it may hold the only copy of a pair."""
    return TokenStore(state, name, configured)
