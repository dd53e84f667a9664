"""What systemd's own tools say of the units, without booting."""

import re

import pytest

from tests.deploy.package import TOP, run
from tests.support.servers import debian

SERVICES = sorted(path.name for path in TOP.glob("systemd/*.service"))


def systemd(name, *args):
    tool = debian.unpack("systemd")
    libraries = ":".join([tool.env["LD_LIBRARY_PATH"], *map(str, tool.root.glob("usr/lib/*/systemd"))])
    env = {"LD_LIBRARY_PATH": libraries, "SYSTEMD_UNIT_PATH": f"{tool.root}/lib/systemd/system", "LC_ALL": "C"}
    return run(tool.program(name), *args, env=env, check=False)


@pytest.fixture
def units(program, tmp_path):
    roles = ["--install=head-node", "--install=gpu-node", "--install=timer", "--install=notify"]
    assert program.run("files", *roles, "--root", tmp_path).returncode == 0
    return tmp_path / "etc/systemd/system"


def verify(units):
    done = systemd("systemd-analyze", "verify", "--recursive-errors=no", *units.iterdir())
    return done.returncode, done.stdout + done.stderr


def test_systemd_accepts_every_unit_and_would_refuse_a_misspelt_one(units):
    assert {path.name for path in units.iterdir()} == {
        *SERVICES,
        "cluster-exporter-once.timer",
        "cluster-exporter-notify.timer",
    }
    assert verify(units) == (0, "")
    unit = units / "cluster-exporter.service"
    unit.write_text(unit.read_text().replace("WatchdogSec", "WatchDogSec"))
    assert verify(units)[0] == 1


@pytest.mark.parametrize("name", SERVICES)
@pytest.mark.slow
def test_exposure_is_3_or_less(name):
    done = systemd("systemd-analyze", "security", "--offline=true", "--threshold=30", TOP / "systemd" / name)
    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(rf"exposure level for {name}: ([\d.]+)", done.stdout)[1]) <= 3


def settings(name):
    section = (TOP / "systemd" / name).read_text().partition("[Service]")[2].partition("[Install]")[0]
    return set(re.findall(r"^\w+=.*", section, re.MULTILINE))


def keys(lines):
    return {line.partition("=")[0] for line in lines}


def test_the_services_share_one_sandbox_but_for_what_hides_the_gpus():
    head, gpu, once = (settings(f"cluster-exporter{kind}.service") for kind in ("", "-gpu", "-once"))
    assert keys(head - gpu) == {"PrivateDevices", "ProtectClock", "ProtectProc"}
    assert keys(gpu - head) == {"ExecStartPre"}
    assert keys(once - gpu) == {"Type", "ExecStart", "TimeoutStartSec"}
    daemon = {"ExecReload", "WatchdogSec", "Restart", "RestartSec", "RestartPreventExitStatus"}
    assert keys(gpu - once) == {"Type", "ExecStartPre", "ExecStart"} | daemon
    notify = settings("cluster-exporter-notify.service")
    assert keys(notify - once) == {"ExecStart", "TimeoutStartSec", "LoadCredential"}
    stopping = {"KillMode", "ExecStopPost", "TimeoutStopSec"}
    assert keys(once - notify) == {"ExecStart", "TimeoutStartSec", "Environment"} | stopping


def test_sysusers_would_make_the_account(units, tmp_path):
    done = systemd("systemd-sysusers", "--dry-run", f"--root={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert "Creating user 'cluster-exporter'" in done.stderr
