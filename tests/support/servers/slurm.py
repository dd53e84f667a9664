"""Debian's slurmctld, slurmrestd and clients on loopback, with as many nodes and jobs as a test likes.

Only slurmd is a stand-in, so nodes report no load, free memory or GPU indices, unless a real one registers them.
A cluster is a file in CLUSTERS: slurm.conf lines, a line "---", then a bash script that submits its jobs.
If NAME.gres is beside it, that is its gres.conf, and a real slurmd registers each node that it names.
If NAME.jobs or NAME.sql is, the lab has a slurmdbd, whose database gets those finished jobs.
"""

import os
import pwd
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import slurmdbd
from tests.support.servers.launch import Server, free_port, listening
from tests.support.servers.slurm_releases import SUITES, Chrooted, Unpacked

CLUSTERS = Path(__file__).resolve().parents[1] / "testdata/clusters"
HELPERS = [sys.executable, "-I", str(Path(__file__).with_name("slurm_helpers.py"))]
CLIENTS = ("sinfo", "squeue", "scontrol", "sdiag", "sbatch", "scancel", "srun", "sprio", "sstat")
# The first runs in `make test`, and all in `make test-releases`.
RELEASES = ["22.05", *(pytest.param(release, marks=pytest.mark.releases) for release in SUITES)]
GROUPS = '[slurm.groups]\ncpu = ["batch", "debug"]\n'

CONF = """\
ClusterName=lab
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmdPort={slurmd_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key={home}/jwt.key
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmctldDebug=error
MailProg=/bin/true
MpiDefault=none
SlurmdTimeout=0
MessageTimeout=60
BatchStartTimeout=65000
TreeWidth=65533
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
MaxJobCount=2000000
MaxArraySize=1000001
SchedulerParameters=default_queue_depth=100000,max_sched_time=25,sched_interval=1,bf_interval=-1,defer
"""

# With a port of its own, so that the controller goes on talking to the stand-in.
SLURMD_CONF = """\
SlurmdPort={port}
SlurmdSpoolDir={home}/spool-%n
SlurmdPidFile={home}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
PlugStackConfig={home}/plugstack.conf
"""
# slurmd only looks at a device file's numbers, so any character devices do.
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")

PRELUDE = """
submit() {  # only root may submit for another user
  local words=() word
  for word; do [[ $word == --uid=* && $EUID != 0 ]] || words+=("$word"); done
  $SBATCH --parsable -o /dev/null -D /tmp --wrap=true "${words[@]}"
}
job() { SBATCH=sbatch submit "$@"; }
copies() { SBATCH="$REPEAT $1 sbatch-relayed" submit "${@:2}"; }  # copies N JOB-ARGUMENTS...
until_count() {  # until_count N COMMAND...: wait until COMMAND prints N lines
  local want=$1; shift
  for _ in $(seq 2000); do [ "$("$@" | wc -l)" = "$want" ] && return; sleep 0.3; done
  echo "gave up waiting for $want lines from: $*" >&2; exit 1
}
start() {  # submit a job, and wait until it has its nodes
  local id; id=$(job "$@"); until_count 0 squeue -h -j "$id" -t pending
}
until_state() { until_count 1 eval "scontrol -o show node $1 | grep ' State=[^ ]*$2'"; }  # until_state NODE WORD
"""


def expected_lines(cluster="small"):
    """Its classic measurements under GROUPS, without timestamps."""
    lines = (CLUSTERS / f"{cluster}.expected").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _with_addresses(conf):
    """Give every node that has no address the stand-in slurmd's."""

    def add(line):
        numbers = re.search(r"\[(\d+)-(\d+)\]", line[1])
        count = int(numbers[2]) - int(numbers[1]) + 1 if numbers else 1
        return f"{line[0]} NodeAddr=" + ",".join(["127.0.0.1"] * count)

    return re.sub(r"^NodeName=(\S+)(?!.*NodeAddr=)", add, conf, flags=re.M)


def _beside(cluster, suffix):
    path = CLUSTERS / f"{cluster}.{suffix}"
    return path.read_text() if "\n" not in cluster and path.exists() else ""


class Lab:
    """`cluster` is a name in CLUSTERS, or such a file's text. `conf` is more lines for slurm.conf.

    `files` go beside slurm.conf, such as gres.conf. In them and in the cluster, @HOME@ is that folder.
    """

    def __init__(self, cluster="small", *, conf="", files=None, release=None, accounting=False, slurmd=False):
        self._gres, self._jobs, self._sql = (_beside(cluster, suffix) for suffix in ("gres", "jobs", "sql"))
        accounting = accounting or self._jobs or self._sql
        packages = ["slurmd", *slurmdbd.PACKAGES] if accounting else ["slurmd"] if slurmd or self._gres else []
        self.build = Chrooted(release) if release in SUITES else Unpacked(packages)
        self.dbd = slurmdbd.Slurmdbd(self) if accounting else None
        self.user = pwd.getpwuid(os.geteuid()).pw_name
        self.servers = {}
        self.rest_conf = ""
        self._cluster = cluster if "\n" in cluster else (CLUSTERS / cluster).read_text()
        self._conf = (self.dbd.slurm_conf if self.dbd else "") + conf
        self._files = (files or {}) | ({"gres.conf": self._gres} if self._gres else {})
        self._port, self._slurmd_port, self._relay_port, self._rest_port = (free_port() for _ in range(4))

    def __enter__(self):
        # Not in pytest's folder: slurmrestd's user must read it, and a socket's path must be short.
        self.home = Path(tempfile.mkdtemp(prefix="slurm-lab-", dir=self.build.root / "tmp"))
        self.home.chmod(0o755)
        self.inside = "/" / self.home.relative_to(self.build.root)
        self.bin_dir = self.home / "bin"
        self.slurm_conf = self.home / "slurm.conf"
        # A job of another user may not enter the folders with which the tests hide the host's programs.
        self.env = {"PATH": f"{self.bin_dir}:{os.environ['PATH']}:/usr/bin:/bin", "SLURM_CONF": str(self.slurm_conf)}
        try:
            nodes, script = self._cluster.replace("@HOME@", str(self.inside)).split("\n---\n", 1)
            self._write(nodes)
            if self.dbd:
                self.dbd.create()
            self.serve("slurmd", [*HELPERS, "slurmd", self._slurmd_port], lambda: listening(self._slurmd_port))
            self.serve("slurmctld", [*self.build.server("slurmctld"), "-D", "-c", "-i"], lambda: listening(self._port))
            if "NodeAddr=" not in nodes:  # a test that brings its own slurmd waits for it
                self.shell("until_count 0 sinfo -h -a -t unknown,no_respond -o %D")
            if self._gres:
                self._register()
            self.shell(script)
            if self._jobs:
                self.dbd.add_jobs(self._jobs)
            if self._sql:
                self.dbd.sql(self._sql)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self.servers.values():
            server.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def _write(self, nodes):
        (self.home / "state").mkdir()
        self.bin_dir.mkdir()
        (self.home / "jwt.key").touch(0o600)
        (self.home / "jwt.key").write_bytes(secrets.token_bytes(32))
        host = socket.gethostname().partition(".")[0]
        conf = CONF.format(
            host=host, port=self._port, slurmd_port=self._slurmd_port, home=self.inside, user=self.user
        ) + "\n".join([self.build.conf, _with_addresses(nodes), self._conf, ""])
        relayed = conf.replace(f"SlurmctldPort={self._port}", f"SlurmctldPort={self._relay_port}")
        relayed = relayed.replace("MessageTimeout=60", "MessageTimeout=600")  # sbatch waits for all the copies
        for name, text in {"slurm.conf": conf, "relay.conf": relayed, **self._files}.items():
            (self.home / name).write_text(text.replace("@HOME@", str(self.inside)))
        for name in (*CLIENTS, *slurmdbd.CLIENTS, "sbatch-relayed"):
            client, _, relay = name.partition("-")
            env = self.build.env | {"SLURM_CONF": f"{self.inside}/{'relay' if relay else 'slurm'}.conf"}
            assignments = " ".join(f"{key}={shlex.quote(value)}" for key, value in env.items())
            wrapper = self.bin_dir / name
            wrapper.write_text(f'#!/bin/sh\n{assignments} exec {shlex.join(self.build.client(client))} "$@"\n')
            wrapper.chmod(0o755)

    def serve(self, name, command, ready, **env):
        env = self.build.env | {"SLURM_CONF": f"{self.inside}/slurm.conf"} | env
        self.servers[name] = Server(command, self.home / f"{name}.log", env)
        self.servers[name].wait_until(ready)

    def _conf_with(self, name, lines):
        """The path, for a daemon, of a slurm.conf whose last word is `lines`."""
        (self.home / name).write_text(self.slurm_conf.read_text() + lines)
        return f"{self.inside}/{name}"

    def _register(self):
        """The controller learns a node's device files, and their order, only from a real slurmd."""
        for number, device in enumerate(DEVICES):
            (self.home / f"nvidia{number}").symlink_to(f"/dev/{device}")
        (self.home / "cgroup.conf").write_text(f"CgroupPlugin={self.build.no_cgroups}\n")
        for node in dict.fromkeys(re.findall(r"^NodeName=(\w+) ", self._gres, re.M)):
            conf = self._conf_with(f"{node}.conf", SLURMD_CONF.format(port=free_port(), home=self.inside))
            self.serve(
                node,
                [*self.build.server("slurmd"), "-D", "-N", node, "-d", "/bin/true"],
                lambda node=node: " Version=" in self.shell(f"scontrol -o show node {node}"),
                SLURM_CONF=conf,
            )
            self.servers.pop(node).kill()

    def shell(self, script, **env):
        """Run bash with the lab's clients and the functions of PRELUDE. Returns what it prints."""
        repeat = " ".join([*HELPERS, "repeat", str(self._relay_port), str(self._port)])
        env |= self.env | {"HOME": "/tmp", "REPEAT": repeat}
        done = subprocess.run(["bash", "-euc", PRELUDE + script], env=env, cwd="/tmp", capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stderr}\n{(self.home / 'slurmctld.log').read_text()[-2000:]}"
        return done.stdout

    def owner(self, name):
        """Who owns a job that was submitted with --uid=`name`."""
        return self.user if os.geteuid() else name

    def token(self, user=None, lifespan=86400):
        return self.shell(f"scontrol token username={user or self.user} lifespan={lifespan}").strip().partition("=")[2]

    def rest_url(self, unix=False):
        """slurmrestd starts when it is first asked for, with `rest_conf` as more lines of its slurm.conf."""
        name = "slurmrestd-unix" if unix else "slurmrestd"
        path = self.home / "sockets/rest"
        if name not in self.servers:
            path.parent.mkdir(exist_ok=True)
            path.parent.chmod(0o777)
            address = f"unix:{self.inside}/sockets/rest" if unix else f"127.0.0.1:{self._rest_port}"
            command = [*self.build.server("slurmrestd", True), "-a", "rest_auth/jwt", *self.build.rest_options, address]
            checks = "disable_unshare_sysv,disable_unshare_files"
            checks += "" if isinstance(self.build, Chrooted) else ",disable_user_check"
            ready = path.exists if unix else lambda: listening(self._rest_port)
            env = {"SLURM_JWT": "daemon", "SLURMRESTD_SECURITY": checks, "SLURM_BITSTR_LEN": "0"}
            self.serve(name, command, ready, SLURM_CONF=self._conf_with("rest.conf", self.rest_conf), **env)
        return f"unix://{path}" if unix else f"http://127.0.0.1:{self._rest_port}"

    @property
    def config(self):
        """The `[slurm]` section for the clients. More of its keys may follow, then GROUPS."""
        return f'[slurm]\nbin_dir = "{self.bin_dir}"\nslurm_conf = "{self.slurm_conf}"\n'

    def rest_config(self, user=None, unix=False):
        user = user or self.user
        return (
            f'[slurm]\nsource = "rest"\nurl = "{self.rest_url(unix)}"\nuser = "{user}"\ntoken = "{self.token(user)}"\n'
        )


@pytest.fixture(scope="session")
def small():
    """The `small` cluster, for tests that leave it as it is: `small.config + GROUPS` gives `expected_lines()`."""
    with Lab("small") as lab:
        yield lab
