"""Each account's and user's share, and how near they are to their limits."""

from collections.abc import Iterator

from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.points import Field, Measurement, Metrics, Point
from exporter.core.series import ended
from exporter.sources.slurm.accounting.records import Limit
from exporter.sources.slurm.accounting.source import FairShare

_SHARE = {
    "shares": Field(int, "The shares that it was given. Absent if it uses its parent's."),
    "normalized_shares": Field(float, "Its part of the shares, from 0 to 1. With Fair Tree, among its siblings."),
    "raw_usage": Field(float, "Its usage, which decays.", "billing s"),
    "normalized_usage": Field(float, "Its part of the whole cluster's usage, from 0 to 1."),
    "effective_usage": Field(float, "Its part of the usage, to compare with `normalized_shares`."),
    "fair_share": Field(float, "The factor in its jobs' priority, from 0 to 1. With Fair Tree, only users have it."),
    "level_fair_share": Field(float, "With Fair Tree, shares divided by usage. Absent while it has no usage."),
}
_PRIVATE = "With PrivateData, only with `per_user = true`."

ACCOUNT = Measurement(
    "slurm_share_account",
    "Each account's fair share, as sshare shows it. An account includes those below it.",
    tags={"account": "The account."},
    fields={"parent": Field(str, "The account above it."), **_SHARE},
    metrics=Metrics(labels=("parent",)),
)
USER = Measurement(
    "slurm_share_user",
    f"Each user's fair share in each account. {_PRIVATE}",
    tags={"user": "The user.", "account": "The account.", "partition": "The association's partition, if it has one."},
    fields=_SHARE,
)
LIMIT = Measurement(
    "slurm_limit",
    "Each limit on a total that an association or a QOS has, if Slurm enforces limits. A user's own is written while "
    "some of it is used. A series that ends gets one closing zero.",
    tags={
        "account": "The account that it applies to, if any.",
        "user": f"The user that it applies to, if any. {_PRIVATE}",
        "partition": "The association's partition, if it has one.",
        "qos": "The QOS that sets it. Absent for an association's limit.",
        "limit_name": "Slurm's name for it, such as `GrpTRES` or `MaxJobsPU`.",
        "resource": "The TRES, such as `cpu` or `gres/gpu`, for a limit that has one.",
    },
    fields={
        "used": Field(float, "What counts against it, in Slurm's units: memory in MB, and time in minutes."),
        "maximum": Field(float, "The limit."),
        "used_percent": Field(float, "`used` divided by `maximum`. Absent if that is 0.", "%"),
    },
)


class FairShareCollector:
    def __init__(self, source: FairShare, per_user: bool | None, context: Context) -> None:
        self._source = source
        self._per_user = per_user
        self._failure_log = context.failure_log
        self._file = context.state.file("limit-series", dict[str, set[tuple[str, ...]]])

    def collect(self, round: Round) -> Iterator[Point]:
        standing = self._source.read(round.deadline)
        user_names = standing.private is False if self._per_user is None else self._per_user
        for share in standing.shares:
            fields = {name: getattr(share, name) for name in _SHARE}
            if not share.user:
                yield ACCOUNT.point(round.time, share.account, parent=share.parent, **fields)
            elif user_names:
                yield USER.point(round.time, share.user, share.account, share.partition, **fields)
        limits = [limit for limit in standing.limits if not limit.user or (user_names and limit.used)]
        # While slurmdbd is down, users' series are only out of sight.
        yield from self._limit_points(
            round, limits, complete=standing.private is not None or self._per_user is not None
        )
        hidden = "PrivateData hides other users' shares and limits: run the exporter as a Slurm operator"
        self._failure_log.report({"fairshare visibility": hidden if standing.hidden else None})

    def _limit_points(self, round: Round, limits: list[Limit], *, complete: bool) -> Iterator[Point]:
        series = []
        for limit in limits:
            tags = limit.account, limit.user, limit.partition, limit.qos, limit.name, limit.resource
            percent = 100 * limit.used / limit.maximum if limit.maximum else None
            yield LIMIT.point(round.time, *tags, used=limit.used, maximum=limit.maximum, used_percent=percent)
            series.append(tuple(tag or "" for tag in tags))
        known = self._file.load() or {}
        before = known.copy()
        for gone in ended(known, LIMIT.name, series, complete=complete):
            yield LIMIT.point(round.time, *(tag or None for tag in gone), used=0, used_percent=0)
        if known != before:
            round.on_commit(lambda: self._file.save(known))

    def close(self) -> None:
        pass
