"""What has been said to whom, so that nothing is said twice."""

from msgspec import Struct

from exporter.core.state import State, StateFile
from exporter.core.times import DAY
from exporter.outputs.notify.message import Message

_KEPT_SECONDS = 90 * DAY


class Notice(Struct):
    time: float  # when it first passed the brakes
    pending: list[str]  # the channels that have not taken it yet
    user: str | None = None
    due: float = 0  # the last time that its cause was there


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
        return [notice.user for notice in self.jobs.values() if notice.time > time]

    def forget_old(self, now: float) -> None:
        self.jobs = {key: notice for key, notice in self.jobs.items() if notice.due > now - _KEPT_SECONDS}
        self.digests = [digest for digest in self.digests if digest.notice.pending]


def history_file(state: State) -> StateFile[History]:
    """It is required: without it, every run would repeat every message."""
    return state.file("notify", History, required=True)
