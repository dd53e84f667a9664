"""Unpacks Debian's packages into .servers/, without root and without changing the system."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

FOLDER = Path(__file__).resolve().parents[2] / ".servers"


class Unpacked(NamedTuple):
    root: Path

    @property
    def env(self):
        """PATH and LD_LIBRARY_PATH for its programs."""
        programs = [self.root / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin")]
        libraries = [
            *self.root.glob("usr/lib/*-linux-gnu*"),
            *self.root.glob("lib/*-linux-gnu*"),
            self.root / "usr/lib",
        ]
        return {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        }

    def program(self, name):
        return shutil.which(name, path=self.env["PATH"])


def unpack(*packages):
    """These packages with the dependencies that this system lacks. Skips the test where they cannot be had."""
    root = FOLDER / f"{packages[0]}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:6]}"
    if not root.exists():
        if not shutil.which("apt-get"):
            pytest.skip(f"needs apt-get, to unpack Debian's {', '.join(packages)}")
        FOLDER.mkdir(exist_ok=True)
        with (FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not root.exists():
                _fetch(packages, root)
    return Unpacked(root)


def _fetch(packages, root):
    lists = FOLDER / "apt-lists"
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        cache = Path(scratch)
        (cache / "archives/partial").mkdir(parents=True)
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={cache}", "-oDebug::NoLocking=1"]
        download = [*apt, "install", "-y", "--download-only", "--reinstall", "--no-install-recommends", *packages]
        if subprocess.run(download, capture_output=True).returncode:  # no lists yet, or stale ones
            subprocess.run([*apt, "update"], capture_output=True)
            done = subprocess.run(download, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"needs Debian's {', '.join(packages)}: {done.stderr.strip()[-300:]}")
        for archive in cache.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, cache / "root"], check=True)
        (cache / "root").rename(root)
