"""docs/metrics.md, from the measurement declarations."""

from exporter.agent.measurements import declared_in
from exporter.collectors import FOLDERS, plugins
from exporter.core.points import Measurement
from exporter.outputs.prometheus.names import family_of, label_names
from tools.markdown import introduction, table

_TYPES = {int: "integer", float: "float", str: "string", bool: "boolean"}


def by_area() -> dict[str, list[Measurement]]:
    packages = {one.title: [f"exporter.collectors.{folder}"] for one, folder in zip(plugins(), FOLDERS, strict=True)}
    packages["The exporter"] = ["exporter.collectors.internal", "exporter.outputs"]
    areas = {title: declared_in(*names) for title, names in packages.items()}
    listed = {one for area in areas.values() for one in area}
    derived = declared_in("exporter.agent.rollups", "exporter.reports.waste")
    return areas | {"Long-term storage": [one for one in derived if one not in listed]}


def declared() -> dict[str, Measurement]:
    return {measurement.name: measurement for area in by_area().values() for measurement in area}


def _keeping(measurement: Measurement) -> str:
    if measurement.event:
        return " Each point is an event."
    if not measurement.rollup:
        return " It has no rollups."
    rollup = measurement.rollup
    lacking = [name for name in measurement.fields if name not in (rollup.fields or measurement.fields)]
    lacking += [f"max_{name}" for name in rollup.without_peak]
    return f" Its rollups lack {', '.join(f'`{name}`' for name in lacking)}." if lacking else ""


def _in_prometheus(measurement: Measurement, field: str) -> str:
    if not (family := family_of(measurement, field)):
        return ""
    labels = {"number": "", "states": f'{{state="{field}"}}', "labels": f"{{{field}}}"}
    return f"`{family.name}{labels[family.shape]}`"


def _section(measurement: Measurement) -> str:
    labels = dict(zip(measurement.tags, label_names(measurement), strict=True))
    tags = [(f"`{name}`", "tag", "", "", meaning, f"`{labels[name]}`") for name, meaning in measurement.tags.items()]
    fields = [
        (f"`{name}`", _TYPES[one.type], one.kind, one.unit, one.meaning, _in_prometheus(measurement, name))
        for name, one in measurement.fields.items()
    ]
    heads = ("Key", "Type", "Kind", "Unit", "Meaning", *["In Prometheus"] * bool(measurement.metrics))
    rows = table(heads, (row[: len(heads)] for row in tags + fields))
    return f"### `{measurement.name}`\n\n{measurement.meaning}{_keeping(measurement)}\n\n{rows}"


def page() -> str:
    areas = by_area()
    index = [(title, ", ".join(f"[`{one.name}`](#{one.name})" for one in area)) for title, area in areas.items()]
    parts = [introduction("metrics.md"), "## All measurements", table(("Area", "Measurements"), index)]
    for title, area in areas.items():
        parts += [f"## {title}", *map(_section, area)]
    return "\n\n".join(parts) + "\n"
