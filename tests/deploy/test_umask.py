"""A clone made under umask 077 is its owner's alone, and the containers and the service run as other users."""

import stat
import sys
import tarfile
import zipfile

import pytest
import yaml

from tests.deploy.package import private_clone, run


@pytest.fixture
def clone(tmp_path):
    return private_clone(tmp_path / "clone")


def test_the_containers_can_read_all_that_is_mounted_and_the_passwords_stay_private(clone):
    run(clone / "docker/make-passwords", umask=0o077)
    stacks = [yaml.safe_load(path.read_text()) for path in clone.glob("docker/compose*.yaml")]
    volumes = [one for stack in stacks for service in stack["services"].values() for one in service["volumes"]]
    mounted = [clone / "docker" / volume.partition(":")[0] for volume in volumes if volume.startswith(".")]
    assert {"demo.toml", "slurm.toml", "dashboards"} <= {path.name for path in mounted}
    paths = [path for top in mounted for path in (top, *top.rglob("*"))]
    assert {stat.filemode(path.stat().st_mode) for path in paths} == {"drwxr-xr-x", "-rw-r--r--"}
    closed = [clone / "docker/.env", clone / "config/config.toml", clone / "docker"]
    assert [path.stat().st_mode & 0o077 for path in closed] == [0, 0, 0]


def test_the_packages_hold_files_that_all_may_read(clone, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--directory", tmp_path, cwd=clone, umask=0o077)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel, tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist:
        assert {member.external_attr >> 16 & 0o044 for member in wheel.infolist()} == {0o044}
        assert {member.mode & 0o044 for member in sdist} == {0o044}
