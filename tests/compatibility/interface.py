"""Lists what the installed release offers to programs, one line for each promise."""

import dataclasses
import inspect
from typing import get_origin

import click

import exporter
from exporter.agent.config import config_type
from exporter.cli.main import cli
from exporter.core.config.schema import by_source, entries
from tools.metrics_reference import declared


def commands(command=cli, path="cluster-exporter"):
    yield f"command {path}"
    for param in command.params:
        names = param.opts if isinstance(param, click.Option) else [f"argument {param.name}"]
        takes = "flag" if getattr(param, "is_flag", False) else "value"
        for name in names:
            yield f"command {path} {name}: {takes}"
            yield from (f"command {path} {name} {choice}" for choice in getattr(param.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def config_keys(section, prefix=""):
    for entry in entries(section):
        if entry.tables and get_origin(entry.kind) is tuple:
            for source, kind in by_source(entry).items():
                yield from config_keys(kind, f"{prefix}{entry.name}[{source}].")
        elif entry.tables:
            yield from config_keys(entry.kind, f"{prefix}{entry.name}.")
        else:
            default = "required" if entry.required else f"default {entry.default}"
            yield from (f"config {prefix}{spelling}: {default}" for spelling in entry.spellings)
            yield from (f"config {prefix}{entry.name} = {choice}" for choice in entry.choices)


def measurements():
    for name, measurement in declared().items():
        yield f"measurement {name}: tags {','.join(sorted(measurement.tags))}"  # one more would start new series
        yield from (
            f"field {name}.{key}: {one.type.__name__} {one.unit}".strip() for key, one in measurement.fields.items()
        )


def python_names():
    for name in exporter.__all__:
        value = getattr(exporter, name)
        yield f"python {name}"
        if dataclasses.is_dataclass(value):
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(value))
        elif inspect.isclass(value):
            yield from (f"python {name}.{member}" for member in dir(value()) if not member.startswith("_"))
        else:
            for one in inspect.signature(value).parameters.values():
                yield f"python {name}({one.name}={one.default!r}): {one.kind.description}"


def json_keys(label, value):
    if isinstance(value, list):
        for item in value:
            yield from json_keys(f"{label}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"json {label}.{key}"
            yield from json_keys(f"{label}.{key}", item)


def offered():
    return {*commands(), *config_keys(config_type()), *measurements(), *python_names()}
