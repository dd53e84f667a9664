"""What the sources and collectors of one run share."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from exporter.core.failure_log import FailureLog
from exporter.core.files import remove_temp_files
from exporter.core.process import Children
from exporter.core.state import State


@dataclass(frozen=True)
class Context:
    state: State
    children: Children
    failure_log: FailureLog
    host: str
    once: bool  # one round and then exit: nothing is gained by sampling between rounds
    trial: bool = False  # `check` or `status`: a collector that is behind does not catch up

    @classmethod
    def open(cls, state_dir: Path, *, once: bool, dry: bool = False, interactive: bool = False) -> Self:
        state = State(state_dir, dry=dry)
        if not dry:
            remove_temp_files(state_dir)
        host = socket.gethostname().partition(".")[0]
        return cls(state, Children(state), FailureLog(state, interactive=interactive or dry), host, once)
