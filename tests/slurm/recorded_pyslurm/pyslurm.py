"""Stands in for pyslurm with what the real one returned. $PYSLURM_RECORDING names a file that record.py wrote."""

import json
import os
from pathlib import Path
from types import SimpleNamespace


def _revive(found):
    if "__attributes__" in found:
        return SimpleNamespace(**found["__attributes__"], get_resource_layout_per_node=dict)
    return found


_recorded = json.loads(Path(os.environ["PYSLURM_RECORDING"]).read_text(), object_hook=_revive)


def __getattr__(name):
    if name == "slurmctld":
        return SimpleNamespace(Config=__getattr__("Config"), diag=lambda: _recorded["diag"])
    if name not in _recorded:
        raise AttributeError(name)
    loaded = SimpleNamespace(get=lambda: _recorded[name], load=lambda: _recorded[name])
    return loaded if name.istitle() else lambda: loaded
