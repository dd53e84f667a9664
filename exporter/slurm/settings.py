"""The `[slurm]` section."""

from dataclasses import dataclass
from typing import Annotated, Literal

from exporter.settings import Key, Polled


@dataclass(frozen=True, kw_only=True)
class SlurmSettings(Polled):
    source: Annotated[Literal["cli"], Key("How Slurm is asked.")] = "cli"
    collect: Annotated[bool, Key("Set to false on a GPU node, where the section only says where the clients are.")] = (
        True
    )
