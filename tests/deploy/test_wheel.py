"""A wheel, built from the sdist, away from the checkout. Its dependencies are borrowed, so no network is needed."""

import sys
import tarfile
import zipfile
from importlib.resources import files
from pathlib import Path

import click
import pytest

from tests.deploy.package import TOP, build_requirements, copy_sources, run
from tests.recording import recordings
from tests.support.program import parse, select

pytestmark = pytest.mark.slow

PLOTLY = "exporter/recording/report/plotly"
HOOK = "hatch_build.py"
PLOTLY_JS = files("plotly") / "package_data/plotly.min.js"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    sources = copy_sources(folder / "sources")
    for secret in ("docker/.env", "config/influxdb-password"):
        (sources / secret).write_text("a site's password")
    (sources / PLOTLY).mkdir()
    (sources / PLOTLY / "plotly.min.js").write_text("left by an earlier editable install")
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
    present = {str(path.relative_to(sources)) for path in sources.rglob("*") if path.is_file()}
    shipped = {name for name in present if name.startswith(("config/", "systemd/"))} - {"config/influxdb-password"}
    package = {name for name in present if name.startswith("exporter/")} | {f"{PLOTLY}/LICENSE.txt"}
    assert held == package | {f"exporter/shipped/{name}" for name in shipped}


def test_the_wheel_has_plotly_js_with_its_licence_and_does_not_require_plotly(built):
    with zipfile.ZipFile(*built.glob("*.whl")) as wheel:
        assert wheel.read(f"{PLOTLY}/plotly.min.js") == PLOTLY_JS.read_bytes()
        assert b"Plotly Technologies Inc." in wheel.read(f"{PLOTLY}/LICENSE.txt")
        (metadata,) = (wheel.read(name) for name in wheel.namelist() if name.endswith("/METADATA"))
    assert b"Requires-Dist: numpy" in metadata
    assert b"Requires-Dist: plotly" not in metadata


def test_a_build_takes_the_plotly_that_the_tests_use():
    (pin,) = (each for each in build_requirements() if each.startswith("plotly"))
    assert pin in (TOP / "requirements-dev.txt").read_text().splitlines()


def test_an_editable_install_puts_plotly_js_in_the_checkout_where_git_ignores_it(tmp_path):
    sources = copy_sources(tmp_path / "sources")
    run(sys.executable, "-c", f"import hatchling.build; hatchling.build.build_editable({str(tmp_path)!r})", cwd=sources)
    assert (sources / PLOTLY / "plotly.min.js").read_bytes() == PLOTLY_JS.read_bytes()
    run("git", "init", cwd=sources)
    untracked = run("git", "ls-files", "--others", "--exclude-standard", cwd=sources).stdout
    assert HOOK in untracked
    assert PLOTLY not in untracked


def test_the_sdist_holds_no_password_and_no_plotly_js(built):
    with tarfile.open(*built.glob("*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert "docker/compose.yaml" in names
    assert not names & {"docker/.env", "config/influxdb-password", f"{PLOTLY}/plotly.min.js"}


def test_it_makes_a_report(command, tmp_path):
    recordings.write(tmp_path / "gpu_monitor_data", 3, lambda *_: recordings.sample())
    bundle = recordings.bundle_of(run(command, "monitor", "finalize", cwd=tmp_path).stdout)
    assert PLOTLY_JS.read_text("utf-8") in (bundle / "report.html").read_text("utf-8")


def test_a_checkout_that_was_never_installed_says_that_plotly_js_is_missing(tmp_path):
    sources = copy_sources(tmp_path / "sources")
    recordings.write(sources / "gpu_monitor_data", 3, lambda *_: recordings.sample())
    done = run(sys.executable, "-m", "exporter", "monitor", "finalize", cwd=sources, check=False)
    assert done.returncode == 1
    assert "plotly.min.js is missing: reinstall cluster-exporter with pip" in done.stderr


def test_it_runs_the_demo(command, tmp_path):
    lines = parse(run(command, "--demo", "--once", cwd=tmp_path).stdout)
    for measurement in ("ncpus_allocated", "gpu_temperature", "room_temperature"):
        assert select(lines, measurement, cluster="demo")


def test_it_installs_its_files(built, command, tmp_path):
    run(command, "files", "--install=head-node", "--install=grafana", "--root", tmp_path, cwd=tmp_path)
    assert f"\nExecStart={command}\n" in (tmp_path / "etc/systemd/system/cluster-exporter.service").read_text()
    dashboards = {path.name: path.read_text() for path in tmp_path.glob("var/lib/grafana/dashboards/*/*")}
    assert dashboards
    assert dashboards == {path.name: path.read_text() for path in built.glob("sources/config/grafana/dashboards/*")}
