"""The project as its users get it: a copy of the sources, and a wheelhouse."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.servers import debian

TOP = Path(__file__).resolve().parents[2]


def run(*command, env=None, check=True, **options):
    env = os.environ | (env or {})
    done = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, (
        f"{command}: {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    )
    return done


def copy_sources(folder):
    """What a clone holds, edits included."""
    generated = (".*cache", ".env", ".git", ".hypothesis", ".servers", ".venv", "__pycache__", "dist", "plotly")
    shutil.copytree(TOP, folder, ignore=shutil.ignore_patterns(*generated, "tests"))
    return folder


def private_clone(folder):
    """As one made under umask 077."""
    run("chmod", "-R", "go=", copy_sources(folder))
    return folder


def build_requirements():
    return tomllib.loads((TOP / "pyproject.toml").read_text())["build-system"]["requires"]


def wheelhouse(sources, folder, python=sys.executable):
    """As docs/install.md makes one."""
    run(python, "-m", "pip", "wheel", "--constraint", sources / "requirements-dev.txt", "--wheel-dir", folder, sources)
    return folder


def conda_forge(spec):
    """The program of a package such as `python=3.11`. Remove its folder in .servers/ to get a newer one."""
    prefix = debian.FOLDER / f"conda-{spec.replace('=', '-')}"
    program = prefix / "bin" / spec.partition("=")[0]
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"needs micromamba, to install {spec} from conda-forge")
        run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", spec)
    return program
