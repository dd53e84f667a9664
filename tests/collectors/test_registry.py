"""The collector of the architecture page, added to a copy of the package as that page says."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.program import one, parse
from tests.test_docs import ROOT, snippets

ROOM = '[[room]]\nname = "hall"\nsource = "command"\ncommand = ["echo", "21"]\n'


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    top = tmp_path_factory.mktemp("copy")
    for folder in ("exporter", "tools"):
        shutil.copytree(ROOT / folder, top / folder)
    (plugin,) = snippets(ROOT / "docs/architecture.md", "python")
    (folder := top / "exporter/collectors/load").mkdir()
    (folder / "__init__.py").touch()
    (folder / "plugin.py").write_text(plugin)
    registry = top / "exporter/collectors/__init__.py"
    registry.write_text(registry.read_text().replace("FOLDERS = (", 'FOLDERS = ("load", '))
    return top


@pytest.fixture
def run(copy, program):
    return lambda *words: program.run(*words, env={"PYTHONPATH": copy})


def collectors(done):
    return {line.tags["collector"] for line in parse(done.stdout) if line.measurement == "exporter_collector"}


def test_its_section_alone_is_a_whole_config(run, program):
    program.configure("[load]\n")
    done = run("--once")
    assert (done.returncode, collectors(done)) == (0, {"load"})
    assert one(parse(done.stdout), "host_load")["one_minute"] >= 0
    assert "load: unknown key" in program.run("--once").stderr  # without the copy


def test_its_keys_are_checked(run, program):
    program.configure('[load]\nintervall = "5m"\n')
    done = run("--once")
    assert done.returncode == 2 and "load.intervall: unknown key; did you mean interval?" in done.stderr


def test_only_knows_it(run, program):
    program.configure(f"[load]\n{ROOM}")
    assert [collectors(run("--once", "--only", word)) for word in ("load", "room")] == [{"load"}, {"room"}]
    assert "--only load,slurm,gpu,room" in run("--help").stdout


def test_check_has_its_line(run, program):
    program.configure("[load]\n")
    assert "ok      load: 1 point (" in run("check").stdout


@pytest.mark.parametrize(("config", "shown"), [(f"[load]\n{ROOM}", ["load", "room hall"]), (ROOM, ["room hall"])])
def test_status_shows_it_while_the_config_has_it(run, program, config, shown):
    program.state_dir.mkdir()
    silent = {name: {"last_round": 1, "interval": 60} for name in ("load", "room hall")}
    (program.state_dir / "health.json").write_text(json.dumps({"version": 1, "data": silent}))
    program.configure(config)
    rows = json.loads(run("status", "--own", "--json").stdout)["exporter"]["collectors"]
    assert [row["collector"] for row in rows] == shown


def test_the_references_have_it(copy):
    script = "from tools import config_reference as c, metrics_reference as m; print(c.page(), c.example(), m.page())"
    pages = subprocess.run([sys.executable, "-c", script], cwd=copy, capture_output=True, text=True, check=True).stdout
    for text in ("## `[load]`\n\nThe load of this host.", "# [load]\n", "## Load\n\n### `host_load`", "`one_minute`"):
        assert text in pages
