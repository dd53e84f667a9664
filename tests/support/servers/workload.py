"""A job with known CPU and memory use. It runs the tasks that CgroupLab puts in the folder that it is given."""

import mmap
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MIB = 2**20
held = []


def sleep(seconds):
    time.sleep(seconds)


def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def hold(mib):
    held.append(b"x" * int(mib * MIB))


def share(mib):
    held.append(shared := mmap.mmap(-1, int(mib * MIB)))
    for _ in range(int(mib)):
        shared.write(b"x" * MIB)


def free(_):
    held.clear()


def cache(mib):
    """Fill the page cache. /tmp may be a tmpfs, whose files are shared memory."""
    held.append(file := tempfile.TemporaryFile(dir="/var/tmp"))  # noqa: SIM115
    for _ in range(int(mib)):
        file.write(b"x" * MIB)
        os.fsync(file.fileno())


def overrun(mib):
    """A child takes this much, and the job lives on if it is killed."""
    subprocess.run([sys.executable, "-I", "-c", f"b'x' * {int(mib * MIB)}"], check=False)


def main(folder):
    while not (folder / "finish").exists():
        for path in folder.glob("*.task"):
            task, amount = path.read_text().split()
            path.unlink()
            globals()[task](float(amount))
            path.with_suffix(".done").write_text(str(sum(os.times()[:4])))
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
