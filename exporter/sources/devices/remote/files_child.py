"""The worker that reads the folder of dropped files, as a dead NFS mount can hang for good.

It takes one request, and replies once for each node:
[node, its newest epoch, the epoch of the file read, that file's complete lines, a problem].
"""

import os
import re
import stat

from exporter.core.text import decode_text
from exporter.core.worker_channel import Channel

MAX_BYTES = 2**20
_NAME = re.compile(r"(\w[\w.:-]*)_(\d{1,19})\.csv", re.IGNORECASE | re.ASCII)
_MAX_TRIES = 10  # files of one node


def _read(folder: int, name: str) -> bytes:
    # Whoever can write in the folder must not make us wait on a pipe, or quote a file of ours in an error.
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise OSError(0, f"not a plain file of at most {MAX_BYTES:,} bytes")
        return file.read(status.st_size)


def _complete_lines(text: str) -> str:
    """The lines that were written to their end. NFS shows zeros where a write has not arrived yet."""
    text = text.partition("\0")[0]
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1]


def _choose(folder: int, fresh: list[tuple[int, str]]) -> tuple[int | None, str, str | None]:
    """The newest complete file, or else the newest that is not empty."""
    partial = problem = None
    for epoch, name in sorted(fresh, reverse=True)[:_MAX_TRIES]:
        try:
            data = _read(folder, name)
        except FileNotFoundError:
            continue  # pruned since it was listed
        except OSError as error:
            problem = problem or f"cannot read {name} ({error.strerror})"
            continue
        if data:
            text = decode_text(data)
            if not (rest := text.removeprefix(_complete_lines(text))):
                return epoch, text, problem
            partial = partial or (epoch, data, rest)
    if not partial:
        return None, "", problem
    epoch, data, rest = partial
    # An odd last byte belongs to the unfinished line, and half a character would keep the others from being decoded.
    lines = _complete_lines(decode_text(data[: len(data) // 2 * 2]))
    return epoch, lines, "its last line has no line end, so it was left out" if lines and rest.strip() else problem


def main() -> None:
    channel = Channel()
    request = next(channel.requests())
    try:
        folder = os.open(request["folder"], os.O_RDONLY | os.O_DIRECTORY)
        names = os.listdir(folder)
    except OSError as error:
        channel.fail("directory", str(error.strerror))
        return
    earliest, latest = request["fresh"]
    newest: dict[str, int] = {}
    fresh: dict[str, list[tuple[int, str]]] = {}
    for match in filter(None, map(_NAME.fullmatch, names)):
        node, epoch = match[1], int(match[2])
        newest[node] = max(epoch, newest.get(node, 0))
        if earliest <= epoch <= latest:
            fresh.setdefault(node, []).append((epoch, match[0]))
    for node in newest.keys() & (request["nodes"] or newest):
        channel.reply([node, newest[node], *_choose(folder, fresh.get(node, []))])


if __name__ == "__main__":
    main()
