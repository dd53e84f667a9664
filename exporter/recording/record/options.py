"""A recording's options, from arguments or from resource_monitor.sh's variables."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from exporter.core.config.keys import parse_seconds
from exporter.core.errors import ConfigError, excerpt
from exporter.recording.record.visibility import parse_ids

T = TypeVar("T")

ROOT = "gpu_monitor_data"


@dataclass(frozen=True, kw_only=True)
class Options:
    backends: frozenset[str]
    gpus: list[str] | None  # None: all of this job's
    interval: float
    log_interval: float = 0  # 0: no log lines


def check_interval(seconds: float) -> float:
    if not 0.01 <= seconds <= 86400:
        raise ValueError(f"the interval must be between 0.01 s and one day, not {seconds:g} s")
    return seconds


def parse_interval(text: str) -> float:
    return check_interval(parse_seconds(text))


def parse_backends(values: Iterable[str]) -> frozenset[str]:
    names = {name.strip().lower() for value in values for name in value.split(",")}
    if unknown := names - {"gpu", "npu", "cpu"}:
        raise ValueError(f"{excerpt(min(unknown), 40)!r} is not a backend: use gpu, npu, cpu, or gpu,cpu")
    return frozenset(names | {"gpu"} if "npu" in names or not names else names)


def setting(parse: Callable[[str], T], given: str | None, what: str, variables: Iterable[str], default: str) -> T:
    """The argument, else the first of the variables that is not empty, else the default."""
    sources = [(what, given), *((f"${name}", os.environ.get(name)) for name in variables)]
    where, text = next(((where, text) for where, text in sources if text), (what, default))
    try:
        return parse(text)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None


def _variable_names(name: str) -> tuple[str, str]:
    return f"RESOURCE_MONITOR_{name}", f"GPU_MONITOR_{name}"


def _parse_root(text: str) -> Path:
    try:
        path = Path(os.path.abspath(text))
    except FileNotFoundError:
        raise ValueError("the current folder has been removed: change to one that exists") from None
    if "\n" in str(path):  # scripts pick the bundle lines out with grep
        raise ValueError("the folder's name must not contain a line break")
    return path


def data_root(default: str = ROOT, *, out: str | None = None) -> Path:
    if out == "":  # as from a variable that is not set
        raise ConfigError("--out is empty: name a folder")
    return setting(_parse_root, out, "--out" if out else "the data root", _variable_names("DATA_ROOT"), default)


def from_environment(backends: frozenset[str], gpus: str | None = None, interval: str | None = None) -> Options:
    return Options(
        backends=backends,
        gpus=setting(parse_ids, gpus, "the GPUs", ["GPU_MONITOR_DEVICES"], "all"),
        interval=setting(parse_interval, interval, "the interval", _variable_names("INTERVAL"), "5"),
        log_interval=setting(parse_seconds, None, "the log interval", _variable_names("LOG_INTERVAL"), "15"),
    )


def to_environment(options: Options, root: Path) -> dict[str, str]:
    """The variables that resource_monitor.sh sets for its command."""
    values = {"DATA_ROOT": str(root), "INTERVAL": f"{options.interval:g}", "LOG_INTERVAL": f"{options.log_interval:g}"}
    both = {variable: value for name, value in values.items() for variable in _variable_names(name)}
    return both | {"GPU_MONITOR_DEVICES": ",".join(options.gpus or ["all"])}
