"""Slurm's spellings that every source shares: node states, array expressions and the reasons of jobs."""

import re
from functools import lru_cache

_BASE_STATES = frozenset({"UNKNOWN", "DOWN", "IDLE", "ALLOCATED", "ERROR", "MIXED", "FUTURE"})
_SYMBOLS = {
    "*": "NOT_RESPONDING",
    "~": "POWERED_DOWN",
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "!": "POWER_DOWN",
    "$": "MAINTENANCE",
    "@": "REBOOT_REQUESTED",
    "^": "REBOOT_ISSUED",
    "-": "PLANNED",
}
_SYNONYMS = {"MAINT": "MAINTENANCE", "NO_RESPOND": "NOT_RESPONDING", "RES": "RESERVED", "INVAL": "INVALID_REG"}

_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_CODE = re.compile(r"([A-Z][A-Za-z]{2,47})(?:[,:]|$)")
# Slurm replaces the code of these reasons with a sentence.
_SENTENCES = {
    "Nodes required for job are": "ReqNodeNotAvail",
    "requeued held": "JobHeldAdmin",
    "job requeued in": "JobHeldUser",
    "was deleted": "ReservationDeleted",
    "is invalid": "ReservationInvalid",
    "not in group permitted": "PartitionConfig",
    "Job's account not permitted": "AccountNotAllowed",
    "Job's QOS not permitted": "QOSNotAllowed",
    "burst_buffer": "BurstBufferOperation",
}


@lru_cache(maxsize=512)
def node_state(text: str) -> tuple[str, frozenset[str]]:
    """The base state and the flags, from `MIXED+DRAIN` or `idle*`. A base state that is new to us is UNKNOWN."""
    words = [_SYNONYMS.get(word, word) for word in re.findall(r"\w+", text.upper())]
    if not words:
        raise ValueError("no state")
    base = next((word for word in words if word in _BASE_STATES), "UNKNOWN")
    return base, frozenset({*words, *(flag for symbol, flag in _SYMBOLS.items() if symbol in text)} - _BASE_STATES)


def task_count(expression: str) -> int:
    """The tasks in `4-9,12` or `1-99:2%5`."""
    count = 0
    for part in expression.partition("%")[0].split(","):
        if not (span := _TASKS.fullmatch(part)):
            raise ValueError(f"{part[:20]!r} is not a range of array tasks")
        count += len(range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1)))
    return count


def known_sentence(text: str) -> str | None:
    """The words by which we know a job's reason, if it is one of Slurm's sentences.

    The names in a sentence can hold another's words. They stand after its own, except for a reservation's.
    """
    if _CODE.match(text):
        return None
    if text.startswith("Reservation "):
        return next((words for words in _SENTENCES if text.endswith(words)), None)
    return min((words for words in _SENTENCES if words in text), key=text.index, default=None)


def reason_code(text: str) -> str:
    """A job's reason as one of a bounded set of words, fit for a tag."""
    if code := _CODE.match(text or "None"):
        return code[1]
    return _SENTENCES.get(known_sentence(text) or "", "Other")
