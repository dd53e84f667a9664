"""Keeps a Netatmo account's tokens. Each refresh kills the old pair, so losing the new one loses the account."""

import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from exporter.errors import Failure
from exporter.state import State, write_atomically

_SPARE_BYTES = 4096


class Tokens(msgspec.Struct):
    refresh: str
    access: str | None = None


class TokenStore:
    """The successors of one configured refresh token. Use it under the account's lock."""

    def __init__(self, state: State, name: str, configured: str) -> None:
        self._configured = configured
        self._file = state.file(name, Tokens, vital=True)
        self._spare = self._file.path.with_suffix(".spare")
        self._unsaved: Tokens | None = None

    def load(self) -> Tokens:
        """The newest pair. One that could not be saved is saved first, or this raises Failure."""
        if rescued := self._unsaved or self._spare_tokens():
            self._save(rescued)
        return self._file.load() or Tokens(self._configured)

    def replace(self, refresh: Callable[[], Tokens]) -> Tokens:
        """Call `refresh` only once there is room on disk for what it returns, and save that."""
        try:
            write_atomically(self._spare, b" " * _SPARE_BYTES)
            spare = os.open(self._spare, os.O_WRONLY | os.O_NOFOLLOW)
        except OSError as error:
            raise Failure(
                f"cannot write in {self._spare.parent} ({error.strerror}), so the Netatmo token was not refreshed: "
                "make it writable for this user, or set state_dir"
            ) from None
        try:
            tokens = self._unsaved = refresh()
            # An open file's own blocks can be written even if the disk has filled or the folder was closed meanwhile.
            with suppress(OSError):
                os.write(spare, msgspec.json.encode(tokens))
                os.fsync(spare)
                self._unsaved = None
        finally:
            os.close(spare)
        self._save(tokens)
        return tokens

    def _spare_tokens(self) -> Tokens | None:
        try:
            return msgspec.json.decode(self._spare.read_bytes(), type=Tokens)
        except (OSError, ValueError):
            return None

    def _save(self, tokens: Tokens) -> None:
        self._file.save(tokens)
        self._unsaved = None
        with suppress(OSError):  # one that stays holds the same pair
            self._spare.unlink()
