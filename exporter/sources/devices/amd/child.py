"""Reads files for reader.py, since one of sysfs can hang. A request is a list of patterns in the given folder."""

import glob
import os
import sys

from exporter.core.worker_channel import Channel


def _read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)  # forty files a second, so no file object
    try:
        return os.read(descriptor, 65536).decode(errors="replace")
    finally:
        os.close(descriptor)


def main() -> None:
    channel, root = Channel(), sys.argv[1]
    for patterns in channel.requests():
        texts, errors = {}, {}
        for pattern in patterns:
            for path in glob.glob(pattern, root_dir=root) if "*" in pattern else [pattern]:
                try:
                    texts[path] = _read(f"{root}/{path}")
                except OSError as error:
                    errors[path] = error.strerror
        channel.reply([texts, errors])


if __name__ == "__main__":
    main()
