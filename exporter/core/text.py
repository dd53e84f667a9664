"""Turns bytes that people or devices wrote into text."""

import json


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, or Windows-1252."""
    if data.isascii() and b"\0" not in data:  # as most configs are, so that a cron round is spared the import
        return data.decode()
    from charset_normalizer import from_bytes

    # Left to rate how natural each reading looks, it takes some tokens for Chinese and garbles passwords with umlauts.
    # So it gets one Unicode encoding to try, and one character to rate.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252", "latin_1"]
    return str(from_bytes(data, cp_isolation=encodings, steps=1, chunk_size=1, threshold=100).best())
