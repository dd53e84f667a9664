"""A small Debian 12 in a folder of .servers/, to boot or to build an image on."""

import hashlib
import os
import shutil
import subprocess

import pytest

from tests.servers import debian


def debian_root(*packages):
    """Installed once. Copy it before changing it."""
    if os.geteuid():
        pytest.skip("needs root, to install Debian in a folder")
    root = debian.FOLDER / f"bookworm-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:6]}"
    if not root.exists():
        tool = debian.unpack("debootstrap")
        listed = [
            "apt-get",
            f"-oDir::State::Lists={debian.FOLDER / 'apt-lists'}",
            "indextargets",
            "--format=$(REPO_URI)",
        ]
        mirror = next(uri for uri in subprocess.check_output(listed, text=True).split() if uri.endswith("/debian/"))
        draft = root.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        subprocess.run(
            [
                tool.program("debootstrap"),
                "--variant=minbase",
                f"--include={','.join(packages)}",
                "bookworm",
                draft,
                mirror,
            ],
            env=os.environ | tool.env | {"DEBOOTSTRAP_DIR": str(tool.root / "usr/share/debootstrap")},
            check=True,
            stdout=subprocess.DEVNULL,
        )
        shutil.rmtree(draft / "var/cache/apt/archives")
        draft.rename(root)
    return root
