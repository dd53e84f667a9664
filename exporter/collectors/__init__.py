"""The registry of collectors. Each turns a source's records into points."""

import importlib
from functools import cache
from typing import Any

from exporter.core.plugin import Plugin

# A plugin that uses another's records comes after it.
FOLDERS = ("slurm", "gpu", "gpu_jobs", "room", "accounting", "fairshare", "job_usage")


@cache
def plugins() -> list[Plugin[Any]]:
    return [importlib.import_module(f"{__name__}.{folder}.plugin").PLUGIN for folder in FOLDERS]


def sections() -> dict[str, Plugin[Any]]:
    """Each config section, with the plugin that declares it."""
    found: dict[str, Plugin[Any]] = {}
    for plugin in plugins():
        found.setdefault(plugin.section, plugin)
    return found
