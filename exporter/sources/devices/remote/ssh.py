"""Reads other nodes by sending the nvidia-smi probe over ssh. Nothing is installed or written on them."""

import os
import random
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, Timeout, excerpt
from exporter.core.process import Child, python_module
from exporter.core.worker import stream_replies
from exporter.sources.devices.nvidia.probe import Memory, Probe
from exporter.sources.devices.records import Fault, NodeFailure, NodeReading
from exporter.sources.devices.remote.hosts import NODE_NAME
from exporter.sources.devices.settings import GpuSettings

# The first value of an option wins, so the site's config cannot bring back a prompt or a terminal,
# nor hide why a login failed: PAM's words are shown only from INFO up.
_OPTIONS = ("-oBatchMode=yes", "-oRequestTTY=no", "-oClearAllForwardings=yes", "-oLogLevel=INFO")
_SSH_FAILED = 255
_ADMIT = "pam_slurm_adopt refuses a user who has no job on the node: admit this one with pam_access"
_REFUSALS = (
    ("pam_slurm_adopt", Fault.PAM_SLURM_ADOPT, _ADMIT),
    ("no active jobs", Fault.PAM_SLURM_ADOPT, _ADMIT),
    ("Host key verification failed", Fault.LOGIN_REFUSED, "its host key is unknown or has changed: mend known_hosts"),
    ("Permission denied", Fault.LOGIN_REFUSED, "the login was refused: authorize a key that needs no passphrase"),
    ("Too many authentication", Fault.LOGIN_REFUSED, "the login was refused: name one key with IdentitiesOnly"),
)


def _not_started(outcome: int | str, output: str, seconds: float) -> NodeFailure:
    words = excerpt(output.strip()[-200:])
    for phrase, fault, hint in _REFUSALS:
        if phrase in output and outcome != "timeout":
            return NodeFailure(fault, f"{hint} ({words})")
    if outcome == "timeout":
        return NodeFailure(Fault.UNREACHABLE, f"no login within {seconds:.3g} s {words}".strip())
    if outcome == _SSH_FAILED:
        return NodeFailure(Fault.UNREACHABLE, words or "ssh failed")
    return NodeFailure(Fault.FAILED, f"the login shell did not run the probe (status {outcome}) {words}".strip())


class SshReader:
    def __init__(self, settings: GpuSettings, context: Context) -> None:
        self._settings = settings
        self._children = context.children
        self._memories = context.state.file("gpu-ssh", dict[str, Memory])
        self._probe = Probe(settings.nvidia_smi, cgroups=True)
        self._child: Child | None = None

    def read(self, nodes: Sequence[str], stamp: float, deadline: Deadline) -> Iterator[NodeReading]:
        """One reading for each node, as they come."""
        if not shutil.which("ssh"):
            raise Failure('source = "ssh" needs the ssh client: install it, or put it on $PATH')
        before = self._memories.load() or {}
        memories = {node: before.get(node, Memory()) for node in nodes if NODE_NAME.fullmatch(node)}
        waiting = dict.fromkeys(nodes)
        seconds = min(self._settings.node_timeout, deadline.remaining * 0.7)
        try:
            for node, outcome, stdout, stderr in self._visits(memories, seconds, deadline):
                if "\n@@start\n" in stdout:
                    reading, memories[node] = self._probe.parse(node, stamp, stdout, memories[node])
                    if reading.fault is Fault.HUNG and outcome == _SSH_FAILED and stderr:
                        reading = NodeReading.failed(node, stamp, _not_started(outcome, stderr, seconds))
                else:
                    reading = NodeReading.failed(node, stamp, _not_started(outcome, stdout + stderr, seconds))
                if outcome != "cut" or reading.cards:
                    del waiting[node]
                    yield reading
        finally:
            if (kept := {node: memory for node, memory in memories.items() if memory != Memory()}) != before:
                self._memories.save(kept)
        late = NodeFailure(Fault.OUT_OF_TIME, "the round ended before its turn: raise timeout or fanout under [gpu]")
        yield from (NodeReading.failed(node, stamp, late) for node in waiting)

    def _visits(
        self, memories: dict[str, Memory], seconds: float, deadline: Deadline
    ) -> Iterator[tuple[str, int | str, str, str]]:
        scripts = {memory: number for number, memory in enumerate(set(memories.values()))}
        request = {
            # Shuffled, so that in a round that is too short it is not always the same nodes that go without.
            "nodes": random.sample([(node, scripts[memory]) for node, memory in memories.items()], len(memories)),
            "scripts": [self._probe.script(memory) for memory in scripts],
            # The script comes on stdin, as the login shell may be any. `timeout` kills its whole process group.
            "command": f"exec timeout -s KILL {seconds:.1f} sh -s",
            "options": [*_OPTIONS, *(self._settings.ssh_options or ())],
            "fanout": self._settings.fanout,
            "node_seconds": seconds,
            "end": time.monotonic() + deadline.remaining * 0.95,
        }
        # A jump host's ssh does not inherit BatchMode.
        env = os.environ | {"SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "/bin/false"}
        command = python_module("exporter.sources.devices.remote.ssh_child")
        child = self._child = self._children.start("ssh", command, env=env, stdin=True)
        with child, suppress(Timeout):
            yield from stream_replies(child, request, deadline)

    def close(self) -> None:
        if child := self._child:
            child.end()
