"""This host as Slurm knows it. Thousands of nodes may ask, so each does so about once an hour, and briefly."""

import os
import random
import time
from contextlib import suppress

import msgspec

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.devices.records import Expected
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.gres import configured_gpus
from exporter.sources.slurm.settings import SlurmSettings

_ASK_AGAIN_SECONDS = 3600
_RETRY_SECONDS = 300
_TIMEOUT_SECONDS = 2


class _Known(msgspec.Struct):
    host: str
    given: str | None
    name: str
    expected: Expected | None = None
    until: float = 0


class LocalNode:
    def __init__(
        self, given: str | None, slurm: SlurmSettings | None, context: Context, file: str, *, count_gpus: bool
    ) -> None:
        self._given = given
        self._host = context.host
        settings = slurm or SlurmSettings()
        self._clients = Clients(settings, context.children)
        self._timeout = min(_TIMEOUT_SECONDS, settings.timeout / 4)
        self._counts = count_gpus
        self._file = context.state.file(file, _Known)

    def get(self, deadline: Deadline) -> tuple[str, Expected | None]:
        """Its name, and the GPUs that Slurm has on it. After a failure, the name from before and no count."""
        if self._given and not self._counts:
            return self._given, None
        known = self._file.load()
        if not known or (known.host, known.given) != (self._host, self._given):
            known = _Known(self._host, self._given, self._given or os.environ.get("SLURMD_NODENAME") or self._host)
        if not 0 < known.until - time.time() <= _ASK_AGAIN_SECONDS:
            deadline = Deadline(min(self._timeout, deadline.remaining / 3))
            pause, known.expected = _RETRY_SECONDS, None
            with suppress(Failure):
                known.name = self._given or self._alias(known.name, deadline)
                known.expected = self._expected(known.name, deadline) if self._counts else None
                pause = _ASK_AGAIN_SECONDS
            known.until = time.time() + pause * random.uniform(0.5, 1)
            self._file.save(known)
        return known.name, known.expected if self._counts else None

    def _scontrol(self, deadline: Deadline, *words: str) -> str:
        return self._clients.run("scontrol show (this node)", ["scontrol", *words], deadline).decode(errors="replace")

    def _alias(self, guess: str, deadline: Deadline) -> str:
        """scontrol answers this from slurm.conf. A host that runs several slurmd has several names."""
        names = self._scontrol(deadline, "show", "aliases", self._host).split()
        return guess if guess in names or not names else names[0]

    def _expected(self, name: str, deadline: Deadline) -> Expected | None:
        gpus = configured_gpus(self._scontrol(deadline, "-a", "show", "node", name), self._clients.gpu_gres)
        return Expected(gpus.total, gpus.mig) if gpus and gpus.total else None
