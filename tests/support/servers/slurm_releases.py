"""Debian's builds of Slurm: this system's own, unpacked, and newer ones in roots of their own."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import debian, slurmdbd

PACKAGES = ("slurmctld", "slurm-client", "slurm-wlm-basic-plugins", "slurmrestd", "slurm-wlm-jwt-plugin")
SUITES = {"24.11": "trixie", "26.05": "forky"}


class Unpacked:
    """Needs no root. On Debian 12 it is 22.05."""

    root = Path("/")
    no_cgroups = "cgroup/v1"  # 22.05 cannot turn them off, but leaves these alone

    def __init__(self, extra_packages=()):
        self._unpacked = debian.unpack(*PACKAGES, *extra_packages)
        self.plugins = next(self._unpacked.root.glob("usr/lib/*/slurm-wlm"))
        self.env = {"LD_LIBRARY_PATH": f"{self.plugins}:{self._unpacked.env['LD_LIBRARY_PATH']}"}
        self.conf = f"PluginDir={self.plugins}\n"
        self.rest_options = ["-s", "openapi/v0.0.38"] if (self.plugins / "openapi_v0_0_38.so").exists() else []
        for program in self._unpacked.root.glob("usr/sbin/*-wlm"):
            with contextlib.suppress(FileExistsError):  # a daemon behaves as one only under its own name
                program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)

    def client(self, name):
        return [self._unpacked.program(name)]

    def server(self, name, unprivileged=False):
        return self.client(name)


class Chrooted:
    """Installed once, by debootstrap, into ~/.cache/slurm-lab."""

    conf = ""
    no_cgroups = "disabled"
    rest_options = ("-s", "openapi/slurmctld")

    def __init__(self, release):
        if os.geteuid():
            pytest.skip(f"needs root, to run Slurm {release} in a chroot")
        self.env = {}
        self.root = Path.home() / ".cache/slurm-lab" / SUITES[release]
        if not os.path.lexists(self.root / "usr/sbin/slurmdbd"):  # a link that only holds inside
            bootstrap(SUITES[release], self.root, (*PACKAGES, "slurmd", *slurmdbd.PACKAGES))
        (self.root / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")

    def client(self, name):
        return ["/usr/sbin/chroot", str(self.root), f"/usr/bin/{name}"]

    def server(self, name, unprivileged=False):
        # The daemons need /proc and /sys, mounted where only they see them.
        mounts = 'mount -t proc proc "$0/proc"; mount --rbind /sys "$0/sys"; exec /usr/sbin/chroot "$0" "$@"'
        drop = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"] if unprivileged else []
        return ["unshare", "--mount", "sh", "-c", mounts, str(self.root), *drop, f"/usr/sbin/{name}"]


def bootstrap(suite, root, packages):
    tool = debian.unpack("debootstrap")
    lists = f"-oDir::State::Lists={debian.FOLDER / 'apt-lists'}"
    targets = [["apt-get", *options, "indextargets", "--format", "$(REPO_URI)"] for options in ([], [lists])]
    sources = [uri for command in targets for uri in subprocess.check_output(command, text=True).split()]
    mirror = next(uri for uri in sources if uri.rstrip("/").endswith("/debian"))
    draft = root.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    root.parent.mkdir(parents=True, exist_ok=True)
    options = ["--variant=minbase", f"--include={','.join(packages)}"]
    subprocess.run(
        [tool.program("debootstrap"), *options, suite, draft, mirror, "sid"],
        env=os.environ | tool.env | {"DEBOOTSTRAP_DIR": str(tool.root / "usr/share/debootstrap")},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    shutil.rmtree(root, ignore_errors=True)
    draft.rename(root)
