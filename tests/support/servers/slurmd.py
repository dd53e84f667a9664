"""A lab whose nodes are Debian's real slurmd, with dummy GPU device files. It runs real jobs, and needs no root."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.support.program import eventually
from tests.support.servers.launch import free_port, listening
from tests.support.servers.slurm import Lab
from tests.support.servers.slurm_releases import Chrooted

CONF = """\
SlurmdParameters=config_overrides
SlurmdSpoolDir=@HOME@/spool-%n
SlurmdPidFile=@HOME@/slurmd-%n.pid
SlurmdDebug=error
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
PlugStackConfig=@HOME@/plugstack.conf
KillWait=1
"""
# slurmd only looks at a device file's numbers, so any character devices do.
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


class GpuLab(Lab):
    """`gpus` has the number of each node's GPUs. All nodes are in the partitions `gpu` and `short`.

    `gres` has the name of a node's devices, where that is not `gpu`.
    """

    def __init__(self, gpus, *, conf="", gres=(), **options):
        names = dict.fromkeys(gpus, "gpu") | dict(gres)
        self._ports = {node: free_port() for node in gpus}
        nodes = [
            f"NodeName={node} NodeAddr=127.0.0.1 NodeHostname={node} Port={self._ports[node]} "
            f"CPUs=16 RealMemory=64000 Gres={names[node]}:a100:{count}"
            for node, count in gpus.items()
        ]
        partitions = ["PartitionName=gpu Nodes=ALL Default=YES", "PartitionName=short Nodes=ALL"]
        gres = "".join(
            f"NodeName={node} Name={names[node]} Type=a100 File=@HOME@/nvidia{number}\n"
            for node, count in gpus.items()
            for number in range(count)
        )
        cluster = "\n".join(
            [f"GresTypes={','.join(sorted({'gpu', *names.values()}))}", CONF, *nodes, *partitions, "---", ""]
        )
        super().__init__(cluster, conf=conf, files={"gres.conf": gres}, slurmd=True, **options)

    def __enter__(self):
        super().__enter__()
        try:
            for number, device in enumerate(DEVICES * 2):
                (self.home / f"nvidia{number}").symlink_to(f"/dev/{device}")
            (self.home / "cgroup.conf").write_text(self._cgroup_conf())
            stepd = [] if isinstance(self.build, Chrooted) else ["-d", self._slurmstepd()]
            for node, port in self._ports.items():
                command = [*self.build.server("slurmd"), "-D", "-N", node, *stepd]
                self.serve(f"slurmd-{node}", command, lambda port=port: listening(port))
            self.shell(f"until_count {len(self._ports)} sinfo -h -N -p gpu -t idle -o %N")
        except BaseException:
            self.__exit__()
            raise
        return self

    def _cgroup_conf(self):
        return f"CgroupPlugin={self.build.no_cgroups}\n"

    def _slurmstepd(self):
        """slurmd starts it with an empty environment."""
        stepd = self.home / "slurmstepd"
        libraries, (program,) = self.build.env["LD_LIBRARY_PATH"], self.build.server("slurmstepd")
        stepd.write_text(f"#!/bin/sh\nSLURM_CONF={self.slurm_conf} LD_LIBRARY_PATH={libraries} exec {program}\n")
        stepd.chmod(0o755)
        return stepd

    def __exit__(self, *_):
        if "slurmctld" in self.servers and self.servers["slurmctld"].popen.poll() is None:
            with suppress(AssertionError):
                self.cancel_all()
        # What is left of a job has a session of its own, but has this lab's slurm.conf in its environment.
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if f"SLURM_CONF={self.inside}/slurm.conf".encode() in environment.read_bytes().split(b"\0"):
                    os.kill(int(environment.parent.name), signal.SIGKILL)
        super().__exit__()

    def submit(self, options):
        """Start a job with one sleeping task on each of its nodes. Returns its id."""
        task = f"echo \\$\\$ > {self.inside}/pids/\\$SLURM_JOB_ID.\\$SLURMD_NODENAME; exec sleep 600"
        return self.shell(f"mkdir -p -m 777 {self.home}/pids; job {options} --wrap=\"srun sh -c '{task}'\"").strip()

    def pid(self, job, node):
        """That of the job's task on this node, once it runs."""
        path = self.home / "pids" / f"{job}.{node}"
        return int(eventually(lambda: path.exists() and path.read_text(), f"job {job} on {node}"))

    def cancel_all(self):
        self.shell("scancel -p gpu; scancel -p short; until_count 0 squeue -h")
