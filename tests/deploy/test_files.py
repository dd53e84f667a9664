import os
import shutil
import stat
import tempfile

import pytest

from exporter.cli.files.install import ROLES
from tests.deploy.package import TOP, run
from tests.support.program import COMMAND

UNIT = "etc/systemd/system/cluster-exporter.service"
CONFIG = "etc/cluster-exporter/config.toml"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def install(program, root):
    return lambda role, *more: program.run("files", "--install", role, "--root", root, *more)


def tree(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def test_the_list_names_each_file_and_where_each_role_puts_its_own(program):
    words = program.run("files").stdout.split()
    assert {str(path.relative_to(TOP)) for path in TOP.glob("systemd/*")} <= set(words)
    assert {"config/config.toml", f"/{UNIT}", "/etc/cron.d/cluster-exporter"} <= set(words)


@pytest.mark.parametrize("name", ["gpu-node.toml", "config/gpu-node.toml"])
def test_a_file_is_printed_by_the_end_of_its_name(program, name):
    assert program.run("files", name).stdout == (TOP / "config/gpu-node.toml").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["node.toml"], "no file is named 'node.toml'"),
        ([""], "no file is named ''"),
        (["../pyproject.toml"], "no file is named"),
        (["head-node"], "write --install head-node"),
        (["cluster-exporter.yaml"], "config/grafana/provisioning/alerting/cluster-exporter.yaml"),
        (["--install", "head"], "head-node"),
        (["config.toml", "--install", "cron", "--root", "root"], "not both"),
        (["--force"], "require --install"),
        (["--root", "root"], "require --install"),
    ],
)
def test_bad_usage_names_the_fix(program, args, message):
    done = program.run("files", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("role", ROLES)
def test_every_destination_of_a_role_gets_a_file(install, root, role):
    assert install(role).returncode == 0
    for destination in ROLES[role].destinations.values():
        assert any(f"/{name}".startswith(destination) for name in tree(root)), destination


def test_a_gpu_node_gets_its_own_config_under_the_usual_name(install, root):
    install("gpu-node")
    assert tree(root) == {CONFIG, UNIT.replace(".service", "-gpu.service"), "etc/sysusers.d/cluster-exporter.conf"}
    assert (root / CONFIG).read_text() == (TOP / "config/gpu-node.toml").read_text()


def test_the_service_can_read_what_a_strict_umask_wrote(root):
    run(COMMAND, "files", "--install", "head-node", "--root", root, umask=0o077)
    assert {stat.filemode(path.stat().st_mode) for path in root.rglob("*")} == {"drwxr-xr-x", "-rw-r--r--"}


def test_a_unit_starts_the_real_command_and_not_a_link_to_it(tmp_path):
    (tmp_path / "link").symlink_to(COMMAND)
    unit = run(tmp_path / "link", "files", "cluster-exporter-once.service").stdout
    assert f"\nExecStart={os.path.realpath(COMMAND)} --once\n" in unit


def command_in(folder):
    folder.mkdir()
    return shutil.copy(COMMAND, folder)


def test_the_cron_line_runs_from_a_path_with_a_space(tmp_path):
    command = command_in(tmp_path / "site tools")
    line = run(command, "files", "cluster-exporter.cron").stdout.splitlines()[-1]
    assert str(command) in line
    assert "Usage: cluster-exporter" in run("sh", "-c", line.split(maxsplit=6)[6] + " --help").stdout


def test_a_path_that_systemd_would_misread_is_refused_before_anything_is_written(tmp_path, root):
    done = run(command_in(tmp_path / "100%"), "files", "--install", "head-node", "--root", root, check=False)
    assert done.returncode == 1
    assert "install to a path without" in done.stderr
    assert not root.exists()


def test_an_installation_that_the_service_cannot_reach_is_pointed_out(tmp_path, root):
    command = command_in(tmp_path / "home")
    (tmp_path / "home").chmod(0o700)
    assert (
        f"{tmp_path}/home is not accessible" in run(command, "files", "--install", "head-node", "--root", root).stderr
    )
    assert run(command, "files", "--install", "grafana", "--root", root).stderr == ""


def test_an_installation_in_tmp_is_pointed_out(root):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        assert "a private /tmp" in run(shutil.copy(COMMAND, folder), "files", "--install=cron", "--root", root).stderr


def test_a_second_run_changes_nothing(install, root):
    install("head-node")
    before = {name: (root / name).stat().st_ino for name in tree(root)}
    assert UNIT in before
    assert install("head-node", "--force").returncode == 0
    assert {name: (root / name).stat().st_ino for name in tree(root)} == before


def test_an_edited_unit_is_replaced_only_when_asked_and_a_config_never(install, root):
    install("head-node")
    shipped = (root / UNIT).read_text()
    for name in (UNIT, CONFIG):
        (root / name).write_text("the site's own")

    done = install("head-node")
    assert done.returncode == 1
    assert f"{UNIT}: kept" in done.stdout
    assert "--force" in done.stderr
    assert (root / UNIT).read_text() == "the site's own"

    assert install("head-node", "--force").returncode == 0
    assert (root / UNIT).read_text() == shipped
    assert (root / f"{UNIT}~").read_text() == (root / CONFIG).read_text() == "the site's own"


def test_a_masked_unit_and_a_link_to_an_unmounted_config_stay(install, root):
    for name, target in ((UNIT, os.devnull), (CONFIG, root / "shared/config.toml")):
        (root / name).parent.mkdir(parents=True)
        (root / name).symlink_to(target)
    assert install("head-node").returncode == 1
    assert (root / UNIT).is_symlink()
    assert (root / CONFIG).is_symlink()


def test_a_path_that_cannot_be_written_is_named(install, root):
    root.mkdir()
    (root / "etc").write_text("not a folder")
    done = install("head-node")
    assert done.returncode == 1
    assert f"cannot write {root / CONFIG}" in done.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fi", {"files"}),
        ("--on", {"--once", "--only"}),
        ("files --install g", {"gpu-node", "grafana"}),
        ("files config/gp", {"config/gpu-node.toml"}),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$(_CLUSTER_EXPORTER_COMPLETE=bash_source cluster-exporter)"
        COMP_WORDS=(cluster-exporter {typed}) COMP_CWORD={len(typed.split())}
        $(complete -p cluster-exporter | sed 's/.* -F //')
        echo "${{COMPREPLY[@]}}"
    """
    done = run("bash", "-c", script, env={"PATH": f"{os.path.dirname(COMMAND)}:{os.environ['PATH']}"})
    assert set(done.stdout.split()) == offered
