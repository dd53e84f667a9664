"""The usage dashboard's panels about fair share and limits."""

from tools.grafana.accounting import hourly
from tools.grafana.influxql import chosen, latest, recent
from tools.grafana.panels import Panel, graph
from tools.grafana.tables import NONE, Column, listing, number, text
from tools.grafana.time_range import buckets

_NOW = recent(late=5)  # the section has its own interval, five minutes by default
_ACCOUNTS = f"""{chosen("account")} AND "account" != 'root'"""
_NO_SHARES = "no data: it needs [accounting], and fair share in Slurm"
_USAGE = "Usage is sshare's effective usage, which decays. With Fair Tree it is a part of the parent account's."


def _part(field: str, width: int) -> Column:
    return Column(f'"{field}"', "percentunit", width, decimals=0, bar=True)


def _accounts() -> Panel:
    fields = "raw_usage parent normalized_shares effective_usage"
    return listing(
        "Share and usage",
        f"Each account now. One whose usage is above its share gets a lower priority. {_USAGE}",
        {
            "Account": text("account"),
            "Parent": text("parent"),
            "Share": _part("normalized_shares", 150),
            "Usage": _part("effective_usage", 150),
        },
        latest("slurm_share_account", fields, _ACCOUNTS, by="account", within=_NOW),
        order=["-Usage"],
        empty=_NO_SHARES,
        height=8,
    )


def _history() -> Panel:
    panel = graph(
        "Fair-share usage",
        f"Of each account. {_USAGE}",
        buckets({"usage": 'mean("effective_usage")'}, "slurm_share_account", _ACCOUNTS, by="account"),
        unit="percentunit",
        legend="$tag_account",
        many=True,
        empty=_NO_SHARES,
    )
    return hourly(panel)


def _users() -> Panel:
    return listing(
        "Fair-share factors",
        "Each user's factor in the priority of jobs now, from 0 to 1. The lowest comes first. Empty with "
        "`per_user = false`, and by default under PrivateData.",
        {
            "User": text("user"),
            "Account": text("account"),
            "Partition": text("partition"),
            "Factor": Column('"fair_share"', "none", 150, decimals=3, bar=True),
        },
        latest("slurm_share_user", "fair_share", chosen("account"), by="user account partition", within=_NOW),
        order=["Factor"],
        empty=NONE,
        height=8,
    )


def _limits() -> Panel:
    tags = "limit_name resource account user partition qos"
    return listing(
        "Nearest limits",
        "Each limit of an association or a QOS that is in use now, whichever account is chosen. Memory is in MB, and "
        "time in minutes. Empty unless Slurm enforces limits.",
        {
            "Limit": text("limit_name"),
            "Resource": text("resource"),
            "Account": text("account"),
            "User": text("user"),
            "Partition": text("partition"),
            "QOS": text("qos"),
            "Used": number("used", width=110),
            "Maximum": number("maximum", width=110),
            "Reached": Column('"used_percent"', "percent", 100, {None: "text", 90: "orange"}, decimals=0),
        },
        latest("slurm_limit", "used maximum used_percent", by=tags, within=_NOW),
        '"used" > 0',
        order=["-Reached"],
        empty=NONE,
        height=8,
    )


def rows() -> list[list[Panel]]:
    return [[_accounts(), _users()], [_history()], [_limits()]]
