"""Stands in for pyslurm with what the real one returned. $PYSLURM_RECORDING names the file."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

_recorded = json.loads(Path(os.environ["PYSLURM_RECORDING"]).read_text())


def __getattr__(name):
    if name not in _recorded:
        raise AttributeError(name)
    return lambda: SimpleNamespace(get=lambda: _recorded[name])
