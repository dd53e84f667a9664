"""Replaces the names in the clients' replies."""

import re
from collections.abc import Mapping

from exporter.sources.slurm.capture.aliases import Aliases, mask_letters
from exporter.sources.slurm.cli import squeue
from exporter.sources.slurm.cli.scontrol import FREE_TEXT

_LISTS = {"Accounts": "account", "Users": "user", "Groups": "group", "Qos": "account", "QoS": "account"}
_NAME_LIST = re.compile(r"( (?:Allow|Deny)?(Accounts|Users|Groups|Qos|QoS)=)(\S+)")
_OWNER = re.compile(r"( Owner=)([^\s(]+)\(\d+\)")
_CALLER = re.compile(r"^(\t)([^(\n]+?) *\( *\d+\)(?= count)", re.M)  # a long name runs into the bracket
_RESERVATION = re.compile(r"(\bReservationName=)(.*?)(?= \w+=| *$)", re.M)
_STAMP = re.compile(r" \[([^\s\[]+)(@\d+\])")
_USER_COLUMN = squeue.COLUMNS.index("UserName")


def _jobs(reply: bytes, aliases: Aliases) -> str:
    rows = [row.split("|", len(squeue.COLUMNS)) for batch in squeue.rows([reply]) for row in batch]
    reasons: dict[int, str] = {}
    for at, cells in enumerate(rows):
        account, tab, reasons[at] = cells[-1].rpartition("\t")
        if len(cells) > len(squeue.COLUMNS) and tab and cells[0].isdecimal():
            cells[_USER_COLUMN] = aliases.of("user", cells[_USER_COLUMN])
            cells[-1] = aliases.of("account", account) + tab
        else:
            cells[:], reasons[at] = map(mask_letters, cells), ""
    safe = {reason: aliases.job_reason(reason) for reason in set(reasons.values())}
    return "".join("|".join(cells) + safe[reasons[at]] + squeue.ROW_END for at, cells in enumerate(rows))


def _users(pattern: re.Pattern[str], text: str, aliases: Aliases) -> str:
    """Replaces each `name(uid)`. The pattern's groups are what stands before it, and the name."""
    return pattern.sub(lambda found: f"{found[1]}{aliases.of('user', found[2])}(0)", text)


def _named_fields(text: str, aliases: Aliases) -> str:
    text = _NAME_LIST.sub(lambda found: found[1] + aliases.of_list(_LISTS[found[2]], found[3]), text)
    text = _RESERVATION.sub(lambda found: found[1] + aliases.of("reservation", found[2]), text)
    return _users(_OWNER, text, aliases)


def _node(line: str, aliases: Aliases) -> str:
    free_text = FREE_TEXT.search(line)
    start = (free_text.end() if free_text else len(line)) if line.startswith("NodeName=") else 0
    keys = re.sub(r"( MCS_label=)(\S+)", lambda found: found[1] + aliases.of("account", found[2]), line[:start])
    return keys + aliases.within(line[start:])


def anonymize(replies: Mapping[str, bytes], aliases: Aliases) -> dict[str, bytes]:
    texts = {query: reply.decode(errors="replace") for query, reply in replies.items()}
    if "jobs" in texts:
        texts["jobs"] = _jobs(replies["jobs"], aliases)
    if "config" in texts:  # the rest of it names hosts, paths and passwords
        kept = "".join(re.findall(r"^(?:PrivateData|SlurmUser|SLURM_VERSION) .*\n", texts["config"], re.M))
        texts["config"] = _users(re.compile(r"(SlurmUser += )([^(\n]+).*"), kept, aliases)
    if "diag" in texts:
        by_type, heading, by_user = texts["diag"].partition("statistics by user")
        texts["diag"] = by_type + heading + _users(_CALLER, by_user, aliases)
    for query in ("partitions", "reservations", "nodes"):
        if query in texts:
            texts[query] = _named_fields(texts[query], aliases)
    if "nodes" in texts:
        for user, _ in _STAMP.findall(texts["nodes"]):
            aliases.of("user", user)
        texts["nodes"] = "\n".join(_node(line, aliases) for line in texts["nodes"].split("\n"))
    if "reservations" in texts:
        texts["reservations"] = re.sub(r" Comment=.*", lambda found: aliases.within(found[0]), texts["reservations"])
    return {query: text.encode() for query, text in texts.items()}
