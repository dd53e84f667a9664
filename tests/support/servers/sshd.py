"""Debian's real sshd on loopback, playing any number of nodes.

    def test_something(sshd, make_gpus, program):
        sshd.add(make_gpus("gpu1"))
        program.configure(sshd.config(nodes="gpu1"))
        program.run("--once", env=sshd.env)

The client's config maps every name to the one server, and sends the variables that pick that node's scripted cards.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import debian
from tests.support.servers.launch import Server, free_port, listening

_CURVE = "KexAlgorithms curve25519-sha256"  # the default exchange takes three times the CPU


class Sshd:
    def __init__(self, folder, nvidia_smi):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        self.port = free_port()
        self.client_config = self.folder / "ssh_config"
        self._hosts = []
        packages = debian.unpack("openssh-server", "openssh-client", "libnss-wrapper", "libuid-wrapper")
        self.env = {"PATH": packages.env["PATH"], "LD_LIBRARY_PATH": packages.env["LD_LIBRARY_PATH"]}
        for key in ("host", "user", "stranger"):
            command = [packages.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(command, check=True, env=os.environ | self.env)
        (self.folder / "known_hosts").write_text("node " + (self.folder / "host.pub").read_text())
        # The words of a PAM module that refuses reach the client as a banner.
        (self.folder / "pam").write_text("Access denied by pam_slurm_adopt: you have no active jobs on this node\n")
        # LOGIN stands for what a profile does before the command runs.
        (self.folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {self.folder}/host
            AuthorizedKeysFile {self.folder}/user.pub
            StrictModes no
            UsePAM no
            PidFile none
            MaxStartups 500
            {_CURVE}
            AcceptEnv NVML_STANDIN CLUSTER_EXPORTER_*_DIR LOGIN
            ForceCommand PATH={nvidia_smi.parent}:/usr/bin:/bin; eval "$LOGIN"; eval "$SSH_ORIGINAL_COMMAND"
            Match User jobless
            Banner {self.folder}/pam
        """)
        self._write()
        command = [packages.program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"]
        self._server = Server(command, self.folder / "log", self.env | self._account())
        self._server.wait_until(lambda: listening(self.port))

    def _account(self):
        """sshd sees one ordinary account, its own. So it needs no system user or folder, also when root runs it."""
        uid, gid = os.getuid() or 4242, os.getgid() or 4242
        (self.folder / "passwd").write_text(f"monitor:x:{uid}:{gid}::{self.folder}:/bin/sh\n")
        (self.folder / "group").write_text(f"monitor:x:{gid}:\n")
        return {
            "LD_PRELOAD": "libuid_wrapper.so libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
            "UID_WRAPPER": "1",
            **{f"UID_WRAPPER_INITIAL_{kind}UID": str(uid) for kind in "RES"},
            **{f"UID_WRAPPER_INITIAL_{kind}GID": str(gid) for kind in "RES"},
        }

    def add(self, gpus, *, login="", **options):
        """A node with these cards. `login` is shell code that runs first; `options` are the client's for it."""
        hidden = {name: value for name, value in os.environ.items() if re.fullmatch("CLUSTER_EXPORTER_.*_DIR", name)}
        variables = hidden | gpus.node_env | {"LOGIN": login or ":"}
        sent = " ".join(f"{name}={json.dumps(value)}" for name, value in variables.items())
        self.add_host(gpus.name, SetEnv=sent, **options)
        return gpus

    def add_host(self, pattern, **options):
        self._hosts.append(f"Host {pattern}\n" + "".join(f"{key} {value}\n" for key, value in options.items()))
        self._write()

    def _write(self):
        self.client_config.write_text(f"""{"".join(self._hosts)}
            Host * !stranger*
            IdentityFile {self.folder}/user
            Host *
            HostName 127.0.0.1
            User monitor
            Port {self.port}
            HostKeyAlias node
            UserKnownHostsFile {self.folder}/known_hosts
            GlobalKnownHostsFile none
            IdentitiesOnly yes
            IdentityAgent none
            IdentityFile {self.folder}/stranger
            {_CURVE}
        """)

    def config(self, **keys):
        """The `[gpu]` section that reads these nodes. A node whose name starts with "stranger" has the wrong key."""
        keys = {"source": "ssh", "ssh_options": ["-F", str(self.client_config)]} | keys
        return "[gpu]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    def close(self):
        self._server.kill()


@pytest.fixture
def sshd(tmp_path, gpu_builds):
    server = Sshd(tmp_path / "sshd", gpu_builds.nvidia_smi())
    yield server
    server.close()
