"""The child that reads the folder of dropped files, as a dead NFS mount can hang for good.

It takes one request, and replies once for each node:
[node, its newest epoch, the epoch of the file read, that file's bytes as Latin-1, a problem].
"""

import os
import re
import stat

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


def _whole(data: bytes) -> bool:
    utf16 = data.startswith(b"\xff\xfe") or data[1:2] == b"\0"
    return data.endswith((b"\n\0", b"\r\0") if utf16 else (b"\n", b"\r")) and b"\0\0\0" not in data


def _choose(folder: int, fresh: list[tuple[int, str]]) -> tuple[int | None, bytes, str | None]:
    """The newest whole file; failing that, the newest that has begun."""
    begun: tuple[int | None, bytes] = None, b""
    problem = None
    for epoch, name in sorted(fresh, reverse=True)[:_MAX_TRIES]:
        try:
            data = _read(folder, name)
        except FileNotFoundError:
            continue  # pruned since it was listed
        except OSError as error:
            problem = problem or f"cannot read {name} ({error.strerror})"
            continue
        if _whole(data):
            return epoch, data, problem
        if data and not begun[1]:
            begun = epoch, data
    return *begun, problem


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
        chosen, data, problem = _choose(folder, fresh.get(node, []))
        channel.reply([node, newest[node], chosen, data.decode("latin-1"), problem])


if __name__ == "__main__":
    main()
