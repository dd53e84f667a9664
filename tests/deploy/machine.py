"""A booted Debian 12 in systemd-nspawn, with no network but its own loopback.

It runs Debian's own services for munge, slurmctld, slurmd, InfluxDB, sshd and cron.
"""

import ctypes
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.deploy.debian_root import debian_root
from tests.deploy.package import run
from tests.support.program import eventually
from tests.support.servers import debian
from tests.support.servers.launch import Server

PACKAGES = """systemd dbus cron iproute2 python3-venv openssh-server openssh-client
munge slurmctld slurmd slurm-client influxdb influxdb-client"""
PASSWORD = "a password of the test"

FILES = {
    "etc/hostname": "head\n",
    "etc/hosts": "127.0.0.1 localhost head gpu1\n",
    "etc/slurm/slurm.conf": """\
ClusterName=lab
SlurmctldHost=head
AuthType=auth/munge
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
NodeName=head CPUs=8
PartitionName=batch Nodes=head Default=YES
""",
    # Slurm resolves no name on a host whose only address is 127.0.0.1.
    "etc/systemd/system/munge.service.d/test.conf": "[Service]\nExecStartPre=+ip address replace 127.0.0.2/8 dev lo\n",
    "etc/systemd/system/influxdb.service.d/test.conf": """\
[Service]
Environment=INFLUXDB_HTTP_AUTH_ENABLED=true INFLUXDB_HTTP_LOG_ENABLED=false INFLUXDB_DATA_QUERY_LOG_ENABLED=false
""",
}


class Machine:
    def __init__(self, folder):
        self.root = folder / "root"
        self._log = folder / "console"

    def __enter__(self):
        run("cp", "--archive", debian_root(*PACKAGES.split()), self.root)
        for name, text in FILES.items():
            self.write(name, text)
        tool = debian.unpack("systemd-container")
        libraries = ":".join([tool.env["LD_LIBRARY_PATH"], *map(str, tool.root.glob("usr/lib/*/systemd"))])
        options = ["--machine=head", "--register=no", "--keep-unit", "--private-network", "--console=passive", "--boot"]
        command = [tool.program("systemd-nspawn"), "--directory", self.root, *options]
        self._nspawn = Server(command, self._log, {"LD_LIBRARY_PATH": libraries})
        try:
            self._nspawn.wait_until(self._find_init)
            eventually(lambda: self.works("systemctl is-active multi-user.target"), "the boot")
            admin = f"CREATE USER admin WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES"
            eventually(lambda: self.works(f'influx -execute "{admin}"'), "InfluxDB")
            self.query(f"CREATE USER exporter WITH PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._find_init():
            os.kill(self._init, signal.SIGKILL)  # the kernel ends the rest, and nspawn then tidies up
            self._nspawn.popen.wait(30)
        self._nspawn.kill()
        run("rm", "-rf", "--one-file-system", self.root)

    def _find_init(self):
        pid = self._nspawn.popen.pid
        try:
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    self._init = int(child)
                    return True
        except FileNotFoundError:
            pass
        return False

    def _run(self, script, **options):
        clean = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"]
        return run("nsenter", "--target", self._init, "--all", *clean, "bash", "-euc", script, **options)

    def shell(self, script, input=""):
        """As root in the machine. Returns what it prints."""
        return self._run(script, input=input).stdout.strip()

    def on_its_network(self, start):
        """Calls `start` so that the server which it makes listens on the machine's loopback."""

        def enter():
            with open(f"/proc/{self._init}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return start()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    def works(self, script):
        return self._run(script, check=False).returncode == 0

    def write(self, name, text):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def show(self, unit, key):
        return self.shell(f"systemctl show --value --property={key} {unit}")

    def journal(self, unit):
        """Of its latest start."""
        return self.shell(f"journalctl --output=cat _SYSTEMD_INVOCATION_ID={self.show(unit, 'InvocationID')}")

    def query(self, text):
        """The rows of the database `cluster`."""
        client = f"influx -username admin -password '{PASSWORD}' -database cluster -format json"
        results = json.loads(self.shell(f'{client} -execute "$(cat)"', input=text))["results"]
        assert not any("error" in result for result in results), results
        return [
            dict(zip(series["columns"], row, strict=True))
            for result in results
            for series in result.get("series", [])
            for row in series.get("values", [])
        ]
