"""The Dockerfile under buildah, and the compose files under compose's own parser. Neither needs an engine.

The base image is a Debian 12 with its Python, in place of the official one, so no registry is needed either.
"""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tests.deploy.debian_root import debian_root
from tests.deploy.package import build_requirements, conda_forge, copy_sources, private_clone, run, wheelhouse
from tests.support.program import parse, select
from tests.support.servers import debian
from tests.support.servers.influxdb import InfluxDB

pytestmark = [pytest.mark.system, pytest.mark.timeout(1200)]

REAL = ("compose.yaml", "compose.slurm.yaml")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = private_clone(tmp_path_factory.mktemp("image") / "sources")
    run(folder / "docker/make-passwords")
    return folder


def compose(sources, files=("compose.yaml",), **options):
    named = [f"--file={name}" for name in files]
    return run(conda_forge("docker-compose"), *named, "config", "--format=json", cwd=sources / "docker", **options)


def services(sources, *args, **options):
    return json.loads(compose(sources, *args, **options).stdout)["services"]


def test_compose_starts_nothing_without_passwords(tmp_path):
    done = compose(copy_sources(tmp_path / "sources"), check=False)
    assert done.returncode != 0
    assert "run ./make-passwords" in done.stderr


def test_passwords_are_private_all_different_and_made_once(sources):
    path = sources / "docker/.env"
    before = path.read_text()
    run(sources / "docker/make-passwords")
    assert path.read_text() == before
    assert len(set(re.findall(r"=(\w{32})\n", before))) == 4
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("files", [REAL[:1], REAL])
def test_the_stack_is_pinned_on_loopback_and_mounts_what_exists(sources, files):
    stack = services(sources, files, env={"SLURM_JWT": "a token"})
    for name in ("influxdb", "grafana"):
        assert re.search(r":\d+\.\d+\.\d+$", stack[name]["image"])
    assert {port["host_ip"] for service in stack.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for service in stack.values():
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or Path(volume["source"]).exists()


def test_grafana_is_given_what_its_provisioning_reads(sources):
    stack = services(sources)
    grafana = stack["grafana"]
    mounts = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"]}
    data_source = mounts["/etc/grafana/provisioning/datasources/influxdb.yaml"].read_text()
    assert set() < set(re.findall(r"^[^#\n]*\$\{?(\w+)", data_source, re.MULTILINE)) <= set(grafana["environment"])
    (provider,) = mounts["/etc/grafana/provisioning/dashboards"].iterdir()
    assert list(mounts[re.search(r"path: *(\S+)", provider.read_text())[1]].glob("*.json"))
    for ours, theirs in (("INFLUXDB_USER", "INFLUXDB_READ_USER"), ("INFLUXDB_PASSWORD", "INFLUXDB_READ_USER_PASSWORD")):
        assert grafana["environment"][ours] == stack["influxdb"]["environment"][theirs]


@pytest.fixture(scope="module")
def image(sources):
    """Runs a command in a container of the image. Without one, the image's entry point gets `args`."""
    tool, folder = debian.unpack("buildah"), sources.parent
    policy = folder / "policy.json"
    policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')  # the only image is the one made below
    signed = ["--signature-policy", policy]
    # buildah starts itself again without LD_LIBRARY_PATH, so it gets a list of libraries that only it sees.
    run("ldconfig", "-X", "-C", folder / "libraries", *tool.env["LD_LIBRARY_PATH"].split(":"))
    start = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/ld.so.cache; exec "$@"', folder / "libraries"]

    def buildah(*args, **options):
        storage = ["--root", folder / "storage", "--runroot", folder / "run", "--storage-driver=vfs"]
        return run(*start, tool.program("buildah"), *storage, *args, env={"BUILDAH_ISOLATION": "chroot"}, **options)

    base = buildah("from", "scratch").stdout.strip()
    buildah("add", base, debian_root("python3-venv", "ca-certificates"), "/")
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin", "--env=PIP_NO_INDEX=1", "--env=PIP_FIND_LINKS=/mnt", base)
    buildah("commit", *signed, "--rm", base, "base")
    wheels = wheelhouse(sources, folder / "wheels")
    run(sys.executable, "-m", "pip", "download", "--dest", wheels, *build_requirements())
    options = ["--pull-never", "--build-arg=BASE=localhost/base", f"--volume={wheels}:/mnt:ro", "--tag=exporter"]
    buildah("build", *signed, *options, "--file=docker/Dockerfile", ".", cwd=sources, umask=0o077)
    container = buildah("from", *signed, "--pull-never", "exporter").stdout.strip()
    entry_point = json.loads(buildah("inspect", container).stdout)["OCIv1"]["config"]["Entrypoint"]

    yield lambda *args, options=(), command=entry_point: buildah("run", *options, container, "--", *command, *args)
    run("rm", "-rf", "--one-file-system", folder / "storage")


def test_the_image_runs_the_demo_and_not_as_root(image):
    assert select(parse(image("--demo", "--once").stdout), "gpu_temperature", cluster="demo")
    assert image(command=["id", "-u"]).stdout == "10001\n"
    assert "config/config.toml" in image("files").stdout


@pytest.mark.parametrize("files", [REAL[:1], REAL])
def test_a_user_of_a_container_reads_every_mount(sources, image, files):
    stack = services(sources, files, env={"SLURM_JWT": "a token"})
    mounts = [one["source"] for service in stack.values() for one in service["volumes"] if one["type"] == "bind"]
    assert len(mounts) == 4
    options = [f"--volume={source}:/srv/{at}:ro" for at, source in enumerate(mounts)]
    image("--recursive", "--count", "", "/srv", options=options, command=["grep"])


@pytest.mark.parametrize("real", [False, True])
def test_the_stacks_exporter_stores_points_with_the_stacks_passwords(sources, image, small, tmp_path, real):
    """Only the servers' addresses and Slurm's user differ from what compose would start."""
    stack = services(sources, REAL if real else REAL[:1], env={"SLURM_JWT": small.token()})
    exporter, given = stack["exporter"], stack["influxdb"]["environment"]
    (mount,) = [volume for volume in exporter["volumes"] if volume["type"] == "bind"]
    config = Path(mount["source"]).read_text()
    assert tomllib.loads(config)["influxdb"]["url"] == "http://influxdb:8086"

    with InfluxDB(tmp_path / "influxdb", {"INFLUXDB_HTTP_AUTH_ENABLED": "true"}) as server:
        server.query("CREATE USER admin WITH PASSWORD 'admin' WITH ALL PRIVILEGES")
        server.http.auth = ("admin", "admin")
        server.query(f"CREATE DATABASE {given['INFLUXDB_DB']}")
        for right in ("READ", "WRITE"):
            user, password = given[f"INFLUXDB_{right}_USER"], given[f"INFLUXDB_{right}_USER_PASSWORD"]
            server.query(
                f"CREATE USER {user} WITH PASSWORD '{password}'; GRANT {right} ON {given['INFLUXDB_DB']} TO {user}"
            )
        config = config.replace("http://influxdb:8086", server.url).replace(
            "http://head.example.org:6820", small.rest_url()
        )
        (tmp_path / "config.toml").write_text(config.replace('user = "cluster-exporter"', f'user = "{small.user}"'))
        options = [f"--volume={tmp_path}/config.toml:{mount['target']}:ro"]
        options += [f"--env={name}={value}" for name, value in exporter["environment"].items()]

        command = [word.replace("7d", "1h") for word in exporter["command"]]
        image(*command, "--once", options=options)
        image(*(word for word in command if word not in ("--history", "1h")), "check", options=options)
        *past, row = server.query("SELECT * FROM ncpus_allocated WHERE partition = 'all'", given["INFLUXDB_DB"])

    assert len(past) >= 60 if not real else past == []
    if real:
        assert row["value"] == sum(map(int, small.shell("squeue -a -h -t running -o %C").split()))
    else:
        assert row["cluster"] == "demo"
