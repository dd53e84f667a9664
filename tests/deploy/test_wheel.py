"""A wheel, built from the sdist, away from the checkout. Its dependencies are borrowed, so no network is needed."""

import sys
import tarfile
import zipfile
from pathlib import Path

import click
import pytest

from tests.deploy.package import copy_sources, run
from tests.support.program import parse, select


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    sources = copy_sources(folder / "sources")
    for secret in ("docker/.env", "config/influxdb-password"):
        (sources / secret).write_text("a site's password")
    run(sys.executable, "-m", "hatchling", "build", "--target=sdist", "--directory", folder, cwd=sources)
    run("tar", "--extract", "--file", *folder.glob("*.tar.gz"), cwd=folder)
    (unpacked,) = folder.glob("cluster_exporter-*/")
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder, cwd=unpacked)
    return folder


@pytest.fixture(scope="module")
def command(built):
    venv = built / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-index", "--no-deps", *built.glob("*.whl"))
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(click.__file__).parents[1]))
    return venv / "bin/cluster-exporter"


def test_the_wheel_holds_the_package_with_its_data_and_nothing_beside(built):
    with zipfile.ZipFile(*built.glob("*.whl")) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = built / "sources"
    files = {str(path.relative_to(sources)) for path in sources.rglob("*") if path.is_file()}
    shipped = {name for name in files if name.startswith(("config/", "systemd/"))} - {"config/influxdb-password"}
    assert held == {name for name in files if name.startswith("exporter/")} | {f"exporter/shipped/{n}" for n in shipped}


def test_the_sdist_holds_no_password(built):
    with tarfile.open(*built.glob("*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert "docker/compose.yaml" in names
    assert not names & {"docker/.env", "config/influxdb-password"}


def test_it_runs_the_demo(command, tmp_path):
    lines = parse(run(command, "--demo", "--once", cwd=tmp_path).stdout)
    for measurement in ("ncpus_allocated", "gpu_temperature", "room_temperature"):
        assert select(lines, measurement, cluster="demo")


def test_it_gives_out_its_files(built, command, tmp_path):
    run(command, "files", "--install=head-node", "--install=grafana", "--root", tmp_path, cwd=tmp_path)
    assert f"\nExecStart={command}\n" in (tmp_path / "etc/systemd/system/cluster-exporter.service").read_text()
    dashboards = {path.name: path.read_text() for path in tmp_path.glob("var/lib/grafana/dashboards/*/*")}
    assert dashboards
    assert dashboards == {path.name: path.read_text() for path in built.glob("sources/config/grafana/dashboards/*")}
