"""docs/metrics.md, from the measurement declarations."""

import importlib
import pkgutil

import exporter.collectors
from exporter.core.points import Measurement
from exporter.outputs.influxdb.measurements import DELIVERY
from tools.markdown import introduction, table

_TYPES = {int: "integer", float: "float", str: "string", bool: "boolean"}
_AREAS = {
    "slurm": "Slurm",
    "gpu": "GPUs",
    "gpu_jobs": "Jobs on GPUs",
    "room": "Rooms",
    "internal": "The exporter",
}


def by_area() -> dict[str, list[Measurement]]:
    areas: dict[str, list[Measurement]] = {title: [] for title in _AREAS.values()}
    seen: set[Measurement] = set()
    for module in pkgutil.walk_packages(exporter.collectors.__path__, "exporter.collectors."):
        for value in vars(importlib.import_module(module.name)).values():
            for item in value.values() if isinstance(value, dict) else [value]:
                if isinstance(item, Measurement) and item not in seen:
                    seen.add(item)
                    areas[_AREAS[module.name.split(".")[2]]].append(item)
    areas["The exporter"].append(DELIVERY)
    return areas


def declared() -> dict[str, Measurement]:
    return {measurement.name: measurement for area in by_area().values() for measurement in area}


def _section(measurement: Measurement) -> str:
    tags = [(f"`{name}`", "tag", "", meaning) for name, meaning in measurement.tags.items()]
    fields = [(f"`{name}`", _TYPES[one.type], one.unit, one.meaning) for name, one in measurement.fields.items()]
    rows = table(("Key", "Type", "Unit", "Meaning"), tags + fields)
    return f"### `{measurement.name}`\n\n{measurement.meaning}\n\n{rows}"


def page() -> str:
    areas = by_area()
    index = [(title, ", ".join(f"[`{one.name}`](#{one.name})" for one in area)) for title, area in areas.items()]
    parts = [introduction("metrics.md"), "## All measurements", table(("Area", "Measurements"), index)]
    for title, area in areas.items():
        parts += [f"## {title}", *map(_section, area)]
    return "\n\n".join(parts) + "\n"
