"""Release 0.1.0 from the repository's history, for a benchmark to run beside this tree."""

import subprocess
import sys
from pathlib import Path

COMMIT = "34dd545"
_ROOT = Path(__file__).parents[2]


def unpack(folder):
    """Its files, such as config/grafana. They need a clone with the history."""
    folder.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", COMMIT], cwd=_ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "exporter"], check=True)
    return folder


def command(folder):
    """Its `cluster-exporter`, on this tree's libraries."""
    start = f"import runpy, sys; sys.path.insert(0, {str(folder)!r}); runpy.run_module('exporter', run_name='__main__')"
    return [sys.executable, "-c", start]
