"""A small Debian 12 in a folder of .servers/, to boot or to build an image on."""

import hashlib
import os
import shutil

import pytest

from tests.support.servers import debian
from tests.support.servers.slurm_releases import bootstrap


def debian_root(*packages):
    """Installed once. Copy it before changing it."""
    if os.geteuid():
        pytest.skip("needs root, to install Debian in a folder")
    root = debian.FOLDER / f"bookworm-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:6]}"
    if not root.exists():
        bootstrap("bookworm", root, packages)
        shutil.rmtree(root / "var/cache/apt/archives")
    return root
