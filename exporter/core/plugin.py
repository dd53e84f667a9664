"""What a collector declares about itself. Its config section, `--only`, `check`, `status` and references follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Generic, TypeVar

from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.latest import Latest
from exporter.core.points import Point
from exporter.core.wording import count

S = TypeVar("S")


@dataclass(frozen=True)
class BuildContext:
    context: Context
    interval: float  # the top-level one
    sections: Mapping[str, Any] = field(default_factory=dict)  # every plugin's settings, by section
    sources: Mapping[str, Any] = field(default_factory=dict)  # by plugin: what replaces its source, as in the demo
    records: dict[str, Latest[Any]] = field(default_factory=dict)  # by plugin: what it shares with later ones


@dataclass(frozen=True, kw_only=True)
class Plugin(Generic[S]):
    """`PLUGIN` in collectors/NAME/plugin.py. Every run imports that module, so it should import only its settings."""

    name: str  # the `collector` tag
    title: str  # its heading in the reference of measurements
    section: str  # its config section, and the word for --only; the first plugin to name a section declares it
    settings: type[S] | UnionType
    description: str = ""  # of the section
    repeated: bool = False  # the section is a list of tables with a `name` each, and each is built by itself
    build: Callable[[S, BuildContext], list[Task]]
    # For `--once`: start a slow source before the collectors and outputs are imported. The result is in `sources`.
    head_start: Callable[[S, Context], object] | None = None
    enabled: Callable[[S], bool] = lambda settings: getattr(settings, "collect", True)
    detect: Callable[[], bool] | None = None  # whether it runs on this host if the config collects nothing
    summarize: Callable[[Sequence[Point]], str] = lambda points: count(len(points), "point")  # its line in `check`
    warnings: Callable[[Sequence[Point]], list[str]] = lambda points: []  # in `check`, after a round that succeeded
