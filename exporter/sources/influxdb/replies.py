"""What a reply to a write means. Points are kept unless the reply is known to be about the lines."""

import enum
import logging
import re
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import msgspec
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from exporter.core.errors import excerpt
from exporter.core.http import Reply
from exporter.sources.influxdb.settings import InfluxSettings

log = logging.getLogger(__name__)

MAX_RETRY_AFTER_SECONDS = 900


class Kind(enum.Enum):
    STORED = enum.auto()
    BAD_LINES = enum.auto()  # a type, the syntax or a limit of the database
    EXPIRED = enum.auto()  # bad lines too, but found by their time
    UNCLEAR = enum.auto()  # a 400 that may be about the lines or about the request
    TOO_LARGE = enum.auto()
    TIMED_OUT = enum.auto()
    OVERLOADED = enum.auto()
    THROTTLED = enum.auto()
    FAILED = enum.auto()


class WriteResult(NamedTuple):
    kind: Kind
    reason: str = ""
    retry_after: float = 0


# The first match decides, as what follows it may be an echo of the lines.
_LINE_ERROR = re.compile(
    r"(?P<expired>(?:beyond|outside(?: of)?(?: the)?) retention|retention (?:policy lower bound|period))"
    r"|unable to parse|pars(?:e|ing) (?:error|failed)|(?:error parsing|failed to parse) line|line protocol (?:pars|err)"
    r"|type conflict|schema conflict|invalid (?:column type|field|tag)"
    r"|max[- ](?:series|values)[- ]per|exceed\w* (?:the )?(?:limit|number) of|(?:column|table|series|service) limit",
    re.IGNORECASE,
)
_TIMEOUT = re.compile("time(?:d )?out|deadline exceeded", re.IGNORECASE)
_EMPTY = re.compile("requires points|empty|no (?:data|points|lines)", re.IGNORECASE)


def message(reply: Reply) -> str:
    """The server's error message. A web page has none worth quoting."""
    if reply.body.lstrip().startswith(b"<"):
        return "a web page"
    try:
        table = msgspec.json.decode(reply.body, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return excerpt(reply.body)
    return excerpt(" ".join(str(table[key]) for key in ("error", "message", "data") if table.get(key)) or reply.body)


def accepts_empty_write(reply: Reply) -> bool:
    """A server checks the credentials and the database before it finds that a write is empty."""
    return _is_stored(reply) or (reply.status == 400 and bool(_EMPTY.search(message(reply))))


def _is_stored(reply: Reply) -> bool:
    return reply.status == 204 or (reply.status == 201 and not reply.body.lstrip().startswith(b"<"))


def _retry_after(reply: Reply) -> float:
    text = reply.headers.get("Retry-After", "").partition(".")[0]  # urllib3 takes whole seconds only
    try:
        seconds = Retry().parse_retry_after(text)
        if (then := parsedate_tz(text)) and (now := parsedate_tz(reply.headers.get("Date", ""))):
            seconds = mktime_tz(then) - mktime_tz(now)  # the server's clock may differ from ours
    except (InvalidHeader, ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _hint(status: int, text: str, settings: InfluxSettings) -> str:
    if status < 400:
        return "that is not InfluxDB's acknowledgement; set url to the server itself, not to a login page or a redirect"
    if status in (401, 403):
        login = "token" if settings.bucket or settings.token else "username and password"
        return f"check the {login}, and the right to write to {settings.target}"
    if "retention policy not found" in text:
        return f"create {settings.target} (`cluster-exporter setup --apply` does), or correct retention_policy"
    if "invalid character in database name" in text:
        return 'choose another name; InfluxDB 3 before 3.6 takes no "/" in a bucket'
    if status == 404 and "page not found" in text and settings.bucket:
        return "check the url; InfluxDB before 1.8 has no v2 API, and takes database in place of bucket"
    if status == 404:
        return f"check the url, and create {settings.target} (`cluster-exporter check` prints the command)"
    if status in (429, 503):
        return "the server is busy or a quota is used up; the points will be sent again later"
    return "see the log of the server, or of a proxy in front of it"


def classify(reply: Reply, settings: InfluxSettings) -> WriteResult:
    status, text = reply.status, message(reply)
    if _is_stored(reply):
        if status == 201:
            log.debug("InfluxDB answered 201: %s", text)
        return WriteResult(Kind.STORED)
    summary = f"HTTP {status} ({text})" if text else f"HTTP {status}"
    if status in (400, 422) or (status == 500 and "partial write" in text):
        line_error = _LINE_ERROR.search(text)
        if line_error or "partial write" in text:
            return WriteResult(Kind.EXPIRED if line_error and line_error["expired"] else Kind.BAD_LINES, summary)
    if status == 413:
        return WriteResult(Kind.TOO_LARGE, summary)
    reason = f"{settings.url} answered {summary}: {_hint(status, text, settings)}"
    if status in (400, 422):
        return WriteResult(Kind.UNCLEAR, reason)
    if status in (429, 503):
        return WriteResult(Kind.THROTTLED, reason, _retry_after(reply))
    if status in (408, 504, 524) or (status == 500 and _TIMEOUT.search(text)):  # 524 is Cloudflare's
        return WriteResult(Kind.TIMED_OUT, reason)
    return WriteResult(Kind.OVERLOADED if "cache-max-memory-size" in text else Kind.FAILED, reason)
