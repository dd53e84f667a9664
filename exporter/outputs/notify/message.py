"""A message, and what every way of sending one promises."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec import Struct

from exporter.core.errors import Failure

Kind = Literal["idle", "stalled", "digest", "admin_digest", "cap"]


class Message(Struct, frozen=True):
    kind: Kind
    user: str | None  # None is for the administrators
    subject: str
    text: str
    details: dict[str, Any]  # for a site's command


class Rejected(Failure):
    """This message was not taken, but others may be. Any other Failure means that the channel is down."""


class Unconfirmed(Failure):
    """It may have arrived, so it is not sent again."""


class Channel(Protocol):
    name: str

    def takes(self, message: Message) -> bool: ...

    def recipient(self, message: Message) -> str:
        """In words. Raises Failure."""

    def send(self, message: Message, handing_over: Callable[[], None]) -> None:
        """Calls `handing_over` just before the step after which the message may have arrived."""

    def check(self) -> str:
        """Tries what can be tried without sending, and says what that was. Raises Failure."""
