"""What `setup` asks of each kind of server."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from exporter.core.errors import Failure
from exporter.core.times import DAY
from exporter.sources.influxdb.settings import InfluxSettings


class Retention(NamedTuple):
    days: int = 0  # 0 is for ever
    shard_days: int = 0  # 0 leaves it to the server

    def __str__(self) -> str:
        return f"keeps points for {self.days} days" if self.days else "keeps points for ever"


UNLIMITED = Retention()
RAW = Retention(35, 1)  # a whole month, and a few days to look at it
# Each shard has its own index, of about 180 bytes for each field of each series: more than a week of its rollups.
LONG_TERM = Retention(0, 52 * 7)
EXPIRES_EARLY = f"may drop raw points before they are rolled up. To keep them for {RAW.days} days, run"


class Place(NamedTuple):
    """A retention policy, bucket or database that exists. None is what the server does not tell."""

    seconds: float | None  # 0 is for ever
    shard_seconds: float | None = None

    @property
    def has_short_shards(self) -> bool:
        return 0 < (self.shard_seconds or 0) < LONG_TERM.shard_days * DAY / 2

    @property
    def expires_early(self) -> bool:
        """For raw points: a weekend's outage, of InfluxDB or of the exporter that makes the rollups, outlasts them."""
        return 0 < (self.seconds or 0) < 3 * DAY


class Step(NamedTuple):
    verb: Literal["create", "grant", "exists", "note"]
    text: str  # it may have several lines
    apply: Callable[[], object] | None = None


class NotAdmin(Failure):
    """The login is wrong, or may not do this."""


class Admin(Protocol):
    """Only a step's `apply` changes anything."""

    def verify(self) -> None:
        """Raises NotAdmin if what this login sees may not be all that there is."""

    def name(self, target: InfluxSettings) -> str:
        """For messages. Two targets are one place if they have one name."""

    def find(self, target: InfluxSettings) -> Place | None: ...

    def create(self, target: InfluxSettings, retention: Retention) -> Step: ...

    def change_command(self, target: InfluxSettings, retention: Retention) -> str:
        """The shell command that gives an existing place this retention."""

    def access(self, folder: Path) -> Iterator[Step]:
        """Mappings and logins. Secrets for which the config names no file go into `folder`."""

    def close(self) -> None: ...
