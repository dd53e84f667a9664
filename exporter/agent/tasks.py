"""From a config to the tasks that it asks for."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from exporter.agent.config import Config
from exporter.collectors import sections
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import ConfigError
from exporter.core.plugin import BuildContext

BuildTasks = Callable[[Config, Context], list[Task]]


def select(config: Config, only: Collection[str] = ()) -> Config:
    """The config with just the sections to collect: those that `only` names, else its own, else what this host has."""
    automatic, changes = not config.enabled(), {}
    for section, plugin in sections().items():
        settings = config.section(section)
        if only and section not in only:
            # One that can be switched off stays, since other plugins read it: [slurm] says where the clients are.
            changes[section] = replace(settings, collect=False) if hasattr(settings, "collect") else None
        elif automatic and not settings and plugin.detect and (only or plugin.detect()):
            assert isinstance(plugin.settings, type)
            changes[section] = plugin.settings()
    if (chosen := replace(config, **changes)).enabled():
        return chosen
    if only:
        raise ConfigError(f"--only {','.join(only)}: the config collects none of that: add its section")
    raise ConfigError("nothing to collect: this host has no GPU, and [slurm] has collect = false")


def build_tasks(config: Config, context: Context, sources: Mapping[str, Any] | None = None) -> list[Task]:
    build = BuildContext(context, config.interval, {name: config.section(name) for name in sections()}, sources or {})
    return [task for plugin, settings in config.enabled() for task in plugin.build(settings, build)]


def with_head_start(config: Config, context: Context) -> BuildTasks:
    """Start the slow sources of a single round now. The caller ends `context.children` if that round never comes."""
    config.check_secrets()  # a bad config asks nothing
    sources = {one.name: one.head_start(settings, context) for one, settings in config.enabled() if one.head_start}
    return partial(build_tasks, sources=sources)
