"""What has been said to whom, so that nothing is said twice."""

from collections.abc import Collection

from msgspec import Struct

from exporter.core.state import State, StateFile
from exporter.core.times import DAY
from exporter.outputs.notify.message import Message

_KEPT_SECONDS = 90 * DAY
_DIGEST_SECONDS = 2 * DAY  # for which one is tried


class Notice(Struct):
    pending: list[str]  # the channels that have not taken it yet
    user: str | None
    due: float  # the last time that its cause was there
    sent: float | None = None  # when the first channel took it


class Digest(Struct):
    message: Message
    notice: Notice


class History(Struct):
    first_run: float
    jobs: dict[str, Notice] = {}  # by job, user and rule
    cap: Notice | None = None
    digest_week: float = 0  # the end of the last week whose digests were made
    digests: list[Digest] = []  # those of that week that are not sent yet

    def told_since(self, time: float) -> list[str | None]:
        """The user of each message about a job."""
        return [notice.user for notice in self.jobs.values() if (notice.sent or 0) > time]

    def tidy(self, now: float, channels: Collection[str]) -> None:
        """A message that no channel has taken is forgotten, and so has to pass the brakes again."""
        self.jobs = {key: one for key, one in self.jobs.items() if one.sent and one.due > now - _KEPT_SECONDS}
        for notice in (*self.jobs.values(), *(digest.notice for digest in self.digests)):
            notice.pending = [name for name in notice.pending if name in channels]
        self.digests = [one for one in self.digests if one.notice.pending and one.notice.due > now - _DIGEST_SECONDS]
        if self.cap and (self.cap.sent or 0) < now - DAY:
            self.cap = None


def history_file(state: State) -> StateFile[History]:
    """It is required: without it, every run would repeat every message."""
    return state.file("notify", History, required=True)
