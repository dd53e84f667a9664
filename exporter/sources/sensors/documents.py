"""Reads a device's JSON, in which any part may be missing or of another type."""

import json
from typing import Any

from exporter.core.text import decode_text

MAX_BYTES = 4 * 2**20


def decode(body: bytes) -> Any:
    """None if it is not JSON. Small devices write NaN and Latin-1, which strict parsers refuse."""
    try:
        return json.loads(decode_text(body), strict=False)
    except (ValueError, RecursionError):
        return None


def dig(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def text(document: Any, *keys: str) -> str:
    found = dig(document, *keys)
    return found.encode(errors="replace").decode() if isinstance(found, str) else ""


def objects(document: Any, *keys: str) -> list[dict[str, Any]]:
    found = dig(document, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
