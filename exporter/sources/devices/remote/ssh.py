"""Reads other nodes by sending a script over ssh. Nothing is installed or written on them."""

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
from exporter.sources.devices.any_vendor import NodeProbe
from exporter.sources.devices.probe import ProbeState
from exporter.sources.devices.records import Fault, NodeFailure, NodeReading
from exporter.sources.devices.remote.hosts import NODE_NAME
from exporter.sources.devices.settings import GpuSettings

# The first value of an option wins, so the site's config cannot bring back a prompt or a terminal,
# nor hide why a login failed: PAM's messages are shown only from INFO up.
_OPTIONS = ("-oBatchMode=yes", "-oRequestTTY=no", "-oClearAllForwardings=yes", "-oLogLevel=INFO")
_SSH_FAILED = 255
_ADMIT = "pam_slurm_adopt refuses a user who has no job on the node: allow this user with pam_access"
_REFUSALS = (
    ("pam_slurm_adopt", Fault.PAM_SLURM_ADOPT, _ADMIT),
    ("no active jobs", Fault.PAM_SLURM_ADOPT, _ADMIT),
    ("Host key verification failed", Fault.LOGIN_REFUSED, "its host key is unknown or has changed: fix known_hosts"),
    ("Permission denied", Fault.LOGIN_REFUSED, "the login was refused: authorize a key that needs no passphrase"),
    ("Too many authentication", Fault.LOGIN_REFUSED, "the login was refused: name one key with IdentitiesOnly"),
)


def _login_failure(outcome: int | str, output: str, seconds: float) -> NodeFailure:
    detail = f" ({excerpt(output.strip()[-200:])})" if output.strip() else ""
    for phrase, fault, hint in _REFUSALS:
        if phrase in output and outcome != "timeout":
            return NodeFailure(fault, hint + detail)
    if outcome == "timeout":
        return NodeFailure(Fault.UNREACHABLE, f"no login within {seconds:.3g} s: check the node and its sshd{detail}")
    if outcome == _SSH_FAILED:
        return NodeFailure(Fault.UNREACHABLE, f"ssh failed: check the node and its sshd{detail}")
    return NodeFailure(Fault.FAILED, f"the probe did not start (status {outcome}): check the login shell{detail}")


class SshReader:
    def __init__(self, settings: GpuSettings, context: Context) -> None:
        self._settings = settings
        self._children = context.children
        self._state_file = context.state.file("gpu-ssh", dict[str, ProbeState])
        self._probe = NodeProbe(settings, cgroups=True)
        self._child: Child | None = None

    def read(self, nodes: Sequence[str], stamp: float, deadline: Deadline) -> Iterator[NodeReading]:
        """One reading for each node, as they come."""
        if not shutil.which("ssh"):
            raise Failure('source = "ssh" needs the ssh client: install it, or put it on $PATH')
        before = self._state_file.load() or {}
        states = {node: before.get(node, ProbeState()) for node in nodes if NODE_NAME.fullmatch(node)}
        waiting = dict.fromkeys(nodes)
        seconds = min(self._settings.node_timeout, deadline.remaining * 0.7)
        try:
            for node, outcome, stdout, stderr in self._run_probes(states, seconds, deadline):
                if "\n@@start\n" in stdout:
                    reading, states[node] = self._probe.parse(node, stamp, stdout, states[node])
                    if reading.fault is Fault.HUNG and outcome == _SSH_FAILED and stderr:
                        reading = NodeReading.failed(node, stamp, _login_failure(outcome, stderr, seconds))
                else:
                    reading = NodeReading.failed(node, stamp, _login_failure(outcome, stdout + stderr, seconds))
                if outcome != "interrupted" or reading.cards:
                    del waiting[node]
                    yield reading
        finally:
            if (kept := {node: state for node, state in states.items() if state != ProbeState()}) != before:
                self._state_file.save(kept)
        late = NodeFailure(Fault.OUT_OF_TIME, "the round ended before it was read: raise gpu.timeout or gpu.fanout")
        yield from (NodeReading.failed(node, stamp, late) for node in waiting)

    def _run_probes(
        self, states: dict[str, ProbeState], seconds: float, deadline: Deadline
    ) -> Iterator[tuple[str, int | str, str, str]]:
        scripts = {state: number for number, state in enumerate(set(states.values()))}
        request = {
            # Shuffled, so that in a round that is too short it is not always the same nodes that are left out.
            "nodes": random.sample([(node, scripts[state]) for node, state in states.items()], len(states)),
            "scripts": [self._probe.script(state) for state in scripts],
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
