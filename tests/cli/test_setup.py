"""`setup` on a real InfluxDB 1 that asks for a login and logs every request and query."""

import grp
import os
import shlex
import uuid

import pytest
from click.testing import CliRunner

from exporter.agent.config import load
from exporter.cli.check.influxdb import check_influxdb
from exporter.cli.check.retention import check_retention
from exporter.cli.main import cli
from exporter.core.errors import ConfigError, Failure
from exporter.store.setup import secret_files
from tests.support.servers.influxdb import InfluxDB

pytestmark = pytest.mark.server

ADMIN_PASSWORD = "the admin's own"
SECTION = '[influxdb.long_term]\nretention_policy = "long_term"\n'
DAY_35, WEEK_52 = f"{35 * 24}h0m0s", f"{52 * 7 * 24}h0m0s"
LOGGING = {f"INFLUXDB_{key}_ENABLED": "true" for key in ("HTTP_AUTH", "HTTP_LOG", "DATA_QUERY_LOG")}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with InfluxDB(folder, LOGGING) as server:
        server.query("CREATE USER admin WITH PASSWORD 'the admin\\'s own' WITH ALL PRIVILEGES")
        server.http.auth = ("admin", ADMIN_PASSWORD)
        server.log = folder / "log"
        yield server


def setup(config, *options):
    return CliRunner().invoke(cli, ["setup", "--config", str(config), *map(str, options)], catch_exceptions=False)


class Site:
    def __init__(self, server, folder):
        self.server, self.folder, self.name = server, folder, f"db{uuid.uuid4().hex[:8]}"
        self.config = folder / "config.toml"
        self.logins = (
            f'username = "{self.name}-w"\npassword_file = "w"\n'
            f'read_username = "{self.name}-r"\nread_password_file = "r"\n'
        )
        (folder / "admin").write_text(f"{ADMIN_PASSWORD}\r\n")

    def configure(self, text):
        self.config.write_text(f"[influxdb]\nurl = '{self.server.url}'\ndatabase = '''{self.name}'''\n{text}")

    def run(self, *options):
        done = setup(self.config, "--admin-user", "admin", "--admin-password-file", self.folder / "admin", *options)
        assert done.exit_code == 0, done.output
        return done.stdout

    def policies(self, database=None):
        rows = self.server.query("SHOW RETENTION POLICIES", database or self.name)
        return {row["name"]: (row["duration"], row["shardGroupDuration"], row["default"]) for row in rows}

    def grants(self, user):
        return {row["database"]: row["privilege"] for row in self.server.query(f'SHOW GRANTS FOR "{user}"')}

    def everything(self):
        files = {path.name: path.read_bytes() for path in self.folder.iterdir()}
        return files, self.server.query("SHOW DATABASES; SHOW USERS")

    def passes_check(self):
        return {one.verdict for one in check_influxdb(load(self.config).influxdb, rollups=True)} == {"ok"}


@pytest.fixture
def site(guarded, tmp_path):
    return Site(guarded, tmp_path)


def test_it_prints_the_plan_and_then_applies_it_once(site):
    site.configure(site.logins + SECTION)
    before = site.everything()
    plan = site.run()
    assert site.everything() == before
    done = site.run("--apply")
    assert [line[8:] for line in plan.splitlines()[:-1]] == [line[8:] for line in done.splitlines()[:-1]]
    assert site.policies() == {"autogen": (DAY_35, "24h0m0s", True), "long_term": ("0s", WEEK_52, False)}
    assert [site.grants(f"{site.name}-{end}") for end in "wr"] == [{site.name: "WRITE"}, {site.name: "READ"}]
    assert site.passes_check()
    after = site.everything()
    assert site.run("--apply").endswith("There is nothing to create.\n")
    assert site.everything() == after

    log = site.server.log.read_text()
    assert f'CREATE USER \\"{site.name}-w' in log and "POST /query" in log
    for secret in ("the admin", "the+admin", *((site.folder / name).read_text().strip() for name in "wr")):
        assert secret not in log + plan + done


def test_only_the_owner_and_the_services_group_may_read_a_new_password(site, monkeypatch):
    site.configure(site.logins)
    (site.folder / "r").write_text('it\'s \\ "mine"\n')
    monkeypatch.setattr(secret_files, "_SERVICE_GROUP", grp.getgrgid(os.getgid()).gr_name)
    site.run("--apply")
    assert (site.folder / "w").stat().st_mode & 0o777 == 0o640
    assert site.passes_check()
    monkeypatch.setattr(secret_files, "_SERVICE_GROUP", site.name)
    secret_files.write_secret(site.folder / "other", lambda: "secret")
    assert (site.folder / "other").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("login", ["", 'username = "admin"\npassword_file = "admin"\n'], ids=["none", "the admin's"])
def test_a_config_without_logins_of_its_own_gets_the_lines_to_add(site, login):
    site.configure(login)
    shown = setup(site.config, "--apply").stdout if login else site.run("--apply")
    site.configure("\n".join(line for line in shown.splitlines() if " = " in line))
    assert site.passes_check()
    assert site.policies()["autogen"][0] == "0s", "without the section, nothing may expire"
    assert site.grants(f"{site.name}_writer") == {site.name: "WRITE"}


def test_what_exists_is_kept_and_the_printed_commands_work(site):
    name = site.name
    site.server.query(
        f"CREATE DATABASE {name}; CREATE RETENTION POLICY long_term ON {name} DURATION 400d REPLICATION 1;"
        f"""CREATE USER "{name}-w" WITH PASSWORD 'old'; GRANT READ ON {name} TO "{name}-w" """
    )
    site.configure(f"{site.logins}{SECTION}[slurm]")
    before = site.policies()
    shown = site.run("--apply")
    assert site.policies() == before
    assert site.grants(f"{name}-w") == {name: "ALL PRIVILEGES"}
    assert "first run `cluster-exporter rollup`" in shown and f"put it into {site.folder / 'w'}" in shown
    (site.folder / "w").write_text("old")
    assert site.passes_check()
    for line in shown.splitlines():
        if "influx -execute" in line:
            site.server.query(shlex.split(line)[2])
    assert site.policies() == {"autogen": (DAY_35, "24h0m0s", True), "long_term": ("0s", WEEK_52, False)}
    assert "note" not in site.run()


@pytest.mark.parametrize(("hours", "too_short"), [(24, True), (7 * 24, False), (400 * 24, False)])
def test_a_raw_retention_stays_and_one_that_a_weekend_outlasts_is_pointed_out(site, hours, too_short):
    site.server.query(f"CREATE DATABASE {site.name} WITH DURATION {hours}h")
    site.configure(site.logins + SECTION)
    shown = site.run("--apply")
    assert site.policies()["autogen"][0] == f"{hours}h0m0s"
    findings, _ = check_retention(load(site.config).influxdb, keeps_records=False)
    assert (shown.count("ALTER"), len(findings)) == (too_short, too_short)
    for finding in findings:
        command = finding.text.splitlines()[-1]
        assert command in shown
        site.server.query(shlex.split(command)[2])
        assert site.policies()["autogen"][0] == DAY_35


def test_it_says_so_if_this_config_would_let_raw_points_expire_without_rollups(site):
    said = []
    for text in (f"{SECTION}[gpu]", f"{SECTION}rollups = true\n[gpu]", f"{SECTION}[slurm]", "[gpu]"):
        site.configure(text)
        said.append("makes no rollups" in site.run())
    assert said == [True, False, False, False]


def test_another_database_and_names_that_need_quoting(site):
    logins, site.name = site.logins, site.name + '"; DROP DATABASE "it\'s x'
    site.configure(f'retention_policy = "a b"\n{logins}[influxdb.long_term]\ndatabase = "ä {site.folder.name}"\n')
    site.run("--apply")
    assert site.policies() == {"a b": (DAY_35, "24h0m0s", True)}
    assert site.policies(f"ä {site.folder.name}") == {"autogen": ("0s", WEEK_52, True)}
    assert site.passes_check()


@pytest.mark.parametrize(
    ("existing", "raw", "long_term"),
    [
        ("", "", 'retention_policy = "autogen"'),
        ("", 'retention_policy = "raw"', "database = 'DB'"),
        ("CREATE DATABASE DB WITH NAME long_term", "", 'retention_policy = "long_term"'),
    ],
)
def test_one_place_for_both_through_the_default_policy_is_refused(site, existing, raw, long_term):
    if existing:
        site.server.query(existing.replace("DB", site.name))
    site.configure(f"{raw}\n[influxdb.long_term]\n{long_term.replace('DB', site.name)}\n")
    before = site.everything()
    with pytest.raises(ConfigError, match="holds the raw points too"):
        site.run("--apply")
    assert site.everything() == before


def test_a_login_that_is_no_administrators_changes_nothing(site, program):
    site.configure(site.logins + SECTION)
    (site.folder / "admin").write_text("wrong")
    before = site.everything()
    for options in ((), ("--admin-user", "admin", "--admin-password-file", "admin")):
        done = program.run("setup", "--apply", *options)
        assert (done.returncode, "name an administrator with --admin-user" in done.stderr) == (1, True)
    assert "give --admin-password-file" in setup(site.config, "--admin-user", "admin").stderr
    assert site.everything() == before


def test_a_password_that_cannot_be_saved_makes_no_user(site):
    site.configure(site.logins.replace('"w"', '"absent/w"'))
    with pytest.raises(Failure, match=r"cannot write .*absent/w"):
        site.run("--apply")
    assert f"{site.name}-w" not in {row["user"] for row in site.server.query("SHOW USERS")}


def test_a_server_without_logins_needs_no_option_and_gets_no_user(influxdb, tmp_path):
    site = Site(influxdb, tmp_path)
    site.configure(SECTION)
    assert "asks for no login" in setup(site.config, "--apply").stdout
    assert (set(site.policies()), influxdb.query("SHOW USERS")) == ({"autogen", "long_term"}, [])
    assert site.passes_check()
