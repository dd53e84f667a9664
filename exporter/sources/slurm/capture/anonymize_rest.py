"""Replaces the names in slurmrestd's replies, and blanks all text that we do not read: commands, paths, comments."""

from collections.abc import Mapping
from typing import Any

import msgspec

from exporter.sources.slurm.capture.aliases import Aliases, mask_letters
from exporter.sources.slurm.clients import user_name
from exporter.sources.slurm.rest import records

_READ = {
    "nodes": (records.NodeRecord, records.Energy),
    "partitions": (records.PartitionRecord,),
    "jobs": (records.JobRecord,),
    "config": (records.ConfigRecord,),
    "diag": (records.RpcRecord,),
    "licenses": (records.LicenseRecord,),
    "reservations": (records.ReservationRecord,),
}
_VERSIONS = ("release", "data_parser")
_NAMES = {"user_name": "user", "user": "user", "reason_set_by_user": "user", "SlurmUser": "user", "account": "account"}
_NAME_LISTS = {"users": "user", "accounts": "account", "allowed_accounts": "account"}
_JOB_REASONS = ("state_description", "state_reason")
_IDS = ("user_id", "group_id", "SlurmUserId", "SlurmdUserId")


def _assign_aliases(value: Any, aliases: Aliases) -> None:
    """Give every name its alias first, so that free text can be cleaned of it."""
    if isinstance(value, dict):
        if "job_id" in value and not value.get("user_name") and isinstance(value.get("user_id"), int):
            value["user_name"] = user_name(value["user_id"])
        for key, inner in value.items():
            if isinstance(inner, str) and key in _NAMES:
                aliases.of(_NAMES[key], inner)
            elif isinstance(inner, str) and key in _NAME_LISTS:
                aliases.of_list(_NAME_LISTS[key], inner)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _assign_aliases(inner, aliases)


def _clean(value: Any, key: str, query: str, read: set[str], aliases: Aliases) -> Any:
    if key in _IDS:
        return 0
    if isinstance(value, dict):
        return {name: _clean(inner, name, query, read, aliases) for name, inner in value.items()}
    if isinstance(value, list):
        return [_clean(inner, key, query, read, aliases) for inner in value]
    if not isinstance(value, str):
        return value
    if key in _NAMES:
        return aliases.of(_NAMES[key], value)
    if key in _JOB_REASONS:
        return aliases.job_reason(value)
    if key == "reason":
        return aliases.within(value)
    if (query, key) == ("reservations", "name"):
        return aliases.of("reservation", value)
    return value if key in read else ""


def anonymize(replies: Mapping[str, bytes], aliases: Aliases) -> dict[str, bytes]:
    cleaned = {}
    parsed = {}
    for query, reply in replies.items():
        try:
            parsed[query] = msgspec.json.decode(reply.decode(errors="replace"))
        except msgspec.DecodeError:
            cleaned[query] = mask_letters(reply.decode(errors="replace")).encode()
    _assign_aliases(parsed, aliases)
    for query, value in parsed.items():
        read = {*_VERSIONS, *(key for record in _READ[query] for key in record.__struct_encode_fields__)}
        cleaned[query] = msgspec.json.encode(_clean(value, "", query, read, aliases)) + b"\n"
    return cleaned
