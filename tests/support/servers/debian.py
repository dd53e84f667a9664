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

from tests.support.host import PROXIES

FOLDER = Path(__file__).resolve().parents[3] / ".servers"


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
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [*map(str, libraries), os.environ.get("LD_LIBRARY_PATH")])),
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


def _installed_beside(packages):
    """A status file for apt, with what this system has but for `packages`.

    It has no holds, dependencies or conflicts: nothing is installed, so they must not stop the download.
    """
    fields = ("Package", "Version", "Architecture", "Multi-Arch", "Provides")
    columns = "\t".join(f"${{{field}}}" for field in ("db:Status-Status", *fields))
    listed = subprocess.check_output(["dpkg-query", "--show", f"--showformat={columns}\n"], text=True)
    return "".join(
        "".join(f"{field}: {value}\n" for field, value in zip(fields, values, strict=True) if value)
        + "Status: install ok installed\n\n"
        for status, *values in (line.split("\t") for line in listed.splitlines())
        if status == "installed" and values[0] not in packages
    )


def _fetch(packages, root):
    lists = FOLDER / "apt-lists"
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        cache = Path(scratch)
        (cache / "archives/partial").mkdir(parents=True)
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        (cache / "status").write_text(_installed_beside(packages))
        own = {"Dir::State::Lists": lists, "Dir::State::status": cache / "status", "Dir::Cache": cache}

        def apt(*words):
            command = ["apt-get", "-qq", "-oDebug::NoLocking=1", *(f"-o{key}={path}" for key, path in own.items())]
            # As root, apt checks signatures as another user, who may not enter the folders on the tests' PATH.
            env = os.environ | PROXIES | {"PATH": os.defpath}
            return subprocess.run([*command, *words], env=env, capture_output=True, text=True)

        download = ["install", "-y", "--download-only", "--no-install-recommends", *packages]
        if apt(*download).returncode:  # no lists yet, or stale ones
            updated = apt("update")
            if (done := apt(*download)).returncode:
                pytest.skip(f"needs Debian's {', '.join(packages)}: {(updated.stderr + done.stderr).strip()[-500:]}")
        for archive in cache.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, cache / "root"], check=True)
        (cache / "root").rename(root)
