"""Hides from the tests what this host has installed or set, so that a head node or a GPU node tests like a bare one."""

import os
import re
import time
from pathlib import Path

import pytest

# A test that needs one of these brings its own, from .servers/ or as a stand-in.
_PROGRAMS = re.compile(
    r"s(acct|acctmgr|alloc|batch|cancel|control|diag|info|prio|queue|report|run|share|stat|sh|shd)"
    r"|(slurm|influx|nvidia-|npu-smi|ipmi|snmp|victoria-).*"
)
_VARIABLES = re.compile(
    r"(SLURM|CUDA_|ROCR_|HIP_|ASCEND_|NVIDIA_|INFLUX|IPMI|SNMP|CLUSTER_EXPORTER_|NOTIFY_|WATCHDOG_|CREDENTIALS_|JOURNAL_|SSH_|LC_).*"
    r"|S(ACCT|ALLOC|BATCH|CANCEL|CONTROL|DIAG|INFO|QUEUE|RUN)_.*|(RESOURCE_MONITOR|GPU_MONITOR|SAMPLE|SHARD)_.*"
    r"|PYTHON(IOENCODING|OPTIMIZE|UNBUFFERED|UTF8|WARNINGS)|TTY_.*|(NO|FORCE)_COLOR|COLUMNS|LINES|LANGUAGE|BASH_ENV"
)

PROXIES = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
"""For what downloads: apt and pip."""


def _without_programs(folder, stand_in):
    """`folder`, or `stand_in` with links to its other programs."""
    try:
        names = os.listdir(folder)
    except OSError:
        return folder
    kept = [name for name in names if not _PROGRAMS.fullmatch(name)]
    if kept == names:
        return folder
    stand_in.mkdir()
    for name in kept:
        (stand_in / name).symlink_to(Path(folder, name).absolute())
    return str(stand_in)


def _installs_a_root(test):
    """Such a test downloads, and looks programs up inside that root."""
    return any(map(test.get_closest_marker, ("system", "releases")))


@pytest.fixture(scope="session", autouse=True)
def _bare_host(request, tmp_path_factory):
    """For the whole session, since the servers that tests share start before any test's own fixtures."""
    umask, folder = os.umask(0o022), tmp_path_factory.mktemp("host")
    (folder / "libnvidia-ml.so.1").touch()  # the loader stops at this file, and never finds the driver's
    programs = [_without_programs(entry, folder / f"bin{at}") for at, entry in enumerate(os.get_exec_path())]
    if any(map(_installs_a_root, request.session.items)):
        programs += ["/usr/sbin", "/usr/bin"]
    variables = {
        "PATH": os.pathsep.join(programs),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])),
        "CLUSTER_EXPORTER_DRIVER_DIR": str(folder / "driver"),
        "CLUSTER_EXPORTER_PCI_DIR": str(folder / "pci"),
        "CLUSTER_EXPORTER_SYS_DIR": str(folder / "sys"),
        "CLUSTER_EXPORTER_CONFIG": os.devnull,
        "STATE_DIRECTORY": str(folder / "state"),
        "SLURM_CONF": os.devnull,  # or a client would read /etc/slurm, or ask DNS for a controller
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "TZ": "UTC0",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_VARIABLES.fullmatch, list(os.environ)):
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        time.tzset()
        yield
    time.tzset()
    os.umask(umask)


@pytest.fixture(autouse=True)
def _own_environment(request, monkeypatch, tmp_path):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    if not _installs_a_root(request.node):
        for name in PROXIES:
            monkeypatch.delenv(name, raising=False)
