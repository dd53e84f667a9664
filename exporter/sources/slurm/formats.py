"""Text formats that every source shares: node states, array expressions and the reasons of jobs."""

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

JOB_ID = re.compile(r"([1-9][0-9]{0,9})(?:[_+][0-9]{1,10})?")  # 7, 7_3 or 7+1
_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_CODE = re.compile(r"([A-Z][A-Za-z]{2,47})(?:[,:]|$)")
# Slurm replaces the code of these reasons with a sentence.
_PHRASES = {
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


def reason_phrase(text: str) -> str | None:
    """The phrase that identifies a job's reason, if the reason is one of Slurm's sentences.

    A name in the sentence may contain another phrase. Names follow the phrase, except a reservation's name.
    """
    if _CODE.match(text):
        return None
    if text.startswith("Reservation "):
        return next((words for words in _PHRASES if text.endswith(words)), None)
    return min((words for words in _PHRASES if words in text), key=text.index, default=None)


def reason_code(text: str) -> str:
    """A job's reason as one of a bounded set of words, fit for a tag."""
    if code := _CODE.match(text or "None"):
        return code[1]
    return _PHRASES.get(reason_phrase(text) or "", "Other")
