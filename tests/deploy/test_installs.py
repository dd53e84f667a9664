"""The ways to install of docs/install.md, on the oldest Python that is supported and on the newest."""

import pytest

from tests.deploy.package import conda_forge, copy_sources, run, wheelhouse
from tests.recording import recordings
from tests.support.program import parse, select
from tests.support.servers.slurm import GROUPS, expected_lines

pytestmark = [pytest.mark.system, pytest.mark.timeout(1200)]


def from_a_wheelhouse(python, sources, folder):
    wheels = wheelhouse(sources, folder / "wheelhouse", python)
    run(python, "-m", "pip", "--isolated", "install", "--no-index", "--find-links", wheels, "cluster-exporter")


def from_git(python, sources, _folder):
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit --message=test"):
        run("git", *words.split(), cwd=sources)
    run(python, "-m", "pip", "install", f"git+file://{sources}")


@pytest.mark.parametrize("install", [from_a_wheelhouse, from_git])
@pytest.mark.parametrize("python", ["python=3.11", "python"])
def test_an_installation_works_without_its_sources(tmp_path, small, python, install):
    run(conda_forge(python), "-m", "venv", tmp_path / "venv")
    install(tmp_path / "venv/bin/python", copy_sources(tmp_path / "sources"), tmp_path)
    run("rm", "-rf", tmp_path / "sources")
    (tmp_path / "site.toml").write_text(small.config + GROUPS)

    def exporter(*args):
        done = run(tmp_path / "venv/bin/cluster-exporter", *args, cwd=tmp_path)
        assert done.stderr == ""
        return done.stdout

    assert select(parse(exporter("--demo", "--once")), "gpu_temperature", cluster="demo")
    assert exporter("--demo", "check")
    assert exporter("--demo", "status")
    recordings.write(tmp_path / "gpu_monitor_data", 3, lambda *_: recordings.sample())
    finalized = run(tmp_path / "venv/bin/cluster-exporter", "monitor", "finalize", cwd=tmp_path)
    assert "* plotly.js v" in (recordings.bundle_of(finalized.stdout) / "report.html").read_text("utf-8")

    printed = exporter("--config=site.toml", "--once").splitlines()
    assert set(expected_lines()) <= {line.rpartition(" ")[0] for line in printed}
    assert "slurm" in exporter("--config=site.toml", "check").lower()
    assert "batch" in exporter("--config=site.toml", "status")
    assert f"ExecStart={tmp_path}/venv/bin/cluster-exporter\n" in exporter("files", "cluster-exporter.service")
