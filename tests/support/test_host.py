"""The tests give the same results whatever this host has installed or set."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import debian

TOP = Path(__file__).parents[2]


def control(name, version, *more):
    return "\n".join([f"Package: {name}", f"Version: {version}", "Architecture: all", *more, ""])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A private apt, whose repository has `server`, which needs `library`. Marks packages as installed."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt-get")
    repository, index = tmp_path / "repository", []
    repository.mkdir()
    for name, more in (("server", ["Depends: library"]), ("library", [])):
        text = control(name, 1, *more, "Maintainer: nobody", "Description: a test")
        (tmp_path / name / "DEBIAN").mkdir(parents=True)
        (tmp_path / name / "DEBIAN/control").write_text(text)
        (tmp_path / name / name).touch()
        archive = repository / f"{name}.deb"
        subprocess.run(["dpkg-deb", "--build", tmp_path / name, archive], check=True, capture_output=True)
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        index.append(f"{text}Filename: ./{archive.name}\nSize: {archive.stat().st_size}\nSHA256: {digest}\n")
    (repository / "Packages").write_text("\n".join(index))
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/sources.list").write_text(f"deb [trusted=yes] copy:{repository} ./\n")
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}/etc"; Dir::State::status "{tmp_path}/status";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
    monkeypatch.setattr(debian, "FOLDER", tmp_path / "servers")
    return lambda *packages: (tmp_path / "status").write_text("\n".join(packages))


INSTALLED, HELD = "Status: install ok installed", "Status: hold ok installed"
LIBRARY = control("library", 1, INSTALLED)


@pytest.mark.parametrize(
    ("installed", "unpacked"),
    [
        pytest.param([], {"server", "library"}, id="nothing"),
        pytest.param([LIBRARY, control("server", 1, INSTALLED)], {"server"}, id="the same"),
        pytest.param([LIBRARY, control("server", 2, INSTALLED)], {"server"}, id="the site's own build"),
        pytest.param([LIBRARY, control("server", 0, HELD)], {"server"}, id="a held version"),
        pytest.param([control("rival", 1, HELD, "Conflicts: server")], {"server", "library"}, id="a rival"),
        pytest.param([control("other", 1, INSTALLED, "Depends: gone")], {"server", "library"}, id="a broken package"),
        pytest.param([control("library", 1, "Status: deinstall ok config-files")], {"server", "library"}, id="removed"),
    ],
)
def test_a_server_is_unpacked_whatever_is_installed(install, installed, unpacked):
    install(*installed)
    try:
        root = debian.unpack("server").root
    except pytest.skip.Exception as skipped:
        pytest.fail(str(skipped))
    assert {path.name for path in root.iterdir()} == unpacked


def test_nothing_of_the_host_shows():
    """Run by the next test too, on a host that has it all."""
    programs = ["scontrol", "squeue", "nvidia-smi", "ipmitool", "snmpget", "influxd"]
    assert [name for name in [*programs, "sh"] if shutil.which(name)] == ["sh"]
    assert not {"SQUEUE_USERS", "INFLUXDB_DATA_DIR", "http_proxy", "HTTPS_PROXY", "FORCE_COLOR"} & set(os.environ)
    assert subprocess.check_output("umask; date +%z; locale charmap", shell=True) == b"0022\n+0000\nUTF-8\n"
    script = "import ctypes; ctypes.CDLL('libnvidia-ml.so.1')"
    assert b"OSError" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


@pytest.mark.slow
def test_a_host_that_has_it_all(tmp_path, gpus):
    for name in ("scontrol", "squeue", "ipmitool", "snmpget", "influxd"):
        (tmp_path / name).touch(0o755)
    env = os.environ | gpus.env | {"PATH": f"{tmp_path}:{gpus.env['PATH']}", "LC_ALL": "C", "TZ": "JST-9"}
    env |= dict.fromkeys(["SQUEUE_USERS", "INFLUXDB_DATA_DIR", "http_proxy", "HTTPS_PROXY", "FORCE_COLOR"], "1")
    tests = [
        "tests/support/test_host.py::test_nothing_of_the_host_shows",
        "tests/sources/devices/test_local.py::test_a_config_without_sections_collects_the_hosts_gpus",
    ]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}", *tests]
    done = subprocess.run(command, cwd=TOP, env=env, umask=0o077, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
