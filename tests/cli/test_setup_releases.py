"""`setup`, and `check` after it, on mocks of the InfluxDB releases that cannot be installed."""

import pytest

from exporter.agent.config import load
from exporter.cli.check.influxdb import check_influxdb
from exporter.cli.check.retention import check_retention
from exporter.core.errors import ConfigError, Failure
from exporter.core.times import DAY
from tests.cli.test_setup import setup
from tests.support.standins.influx_admin import (
    ADMIN_TOKEN,
    ORG,
    ORG_ID,
    Guarded2,
    Guarded30,
    Guarded35,
    Guarded310,
    GuardedCloud,
)
from tests.support.standins.influx_releases import on

RAW, KEPT = "cluster", "cluster/long_term"
BUCKET, SECTION = f'bucket = "{RAW}"\norg = "{ORG}"\n', f'[influxdb.long_term]\nbucket = "{KEPT}"\n'
TOKENS = 'token_file = "w"\nread_token_file = "r"\n'
AS_ADMIN = 'token_file = "admin"\n'


class Site:
    def __init__(self, server, folder):
        self.server, self.folder, self.config = server, folder, folder / "config.toml"
        (folder / "admin").write_text(ADMIN_TOKEN)

    def configure(self, text):
        self.config.write_text(f'[influxdb]\nurl = "{self.server.url}"\n{text}')
        return load(self.config).influxdb

    def run(self, *options):
        return setup(self.config, "--admin-token-file", self.folder / "admin", *options).stdout

    def changes(self):
        return [request.path for request in self.server.requests if request.body and "write" not in request.path]

    def rights(self, name):
        return self.server.tokens[(self.folder / name).read_text().strip()]


@pytest.fixture
def site(server, tmp_path):
    return Site(server, tmp_path)


def verdicts(settings):
    return [finding.verdict for finding in check_influxdb(settings, rollups=True)]


@on(Guarded2, GuardedCloud)
def test_it_makes_buckets_mappings_and_two_tokens_once(site, server):
    settings = site.configure(BUCKET + TOKENS + SECTION)
    plan = site.run()
    assert site.changes() == []
    done = site.run("--apply")
    assert [line[8:] for line in plan.splitlines() if line.startswith("create")] == [
        line[8:] for line in done.splitlines() if line.startswith("created")
    ]
    assert {name: rule["everySeconds"] for name, rule in server.rules.items()} == {RAW: 35 * DAY, KEPT: 0}
    cloud = isinstance(server, GuardedCloud)
    assert server.rules[KEPT].get("shardGroupDurationSeconds") == (None if cloud else 52 * 7 * DAY)
    mappings = [(one["retention_policy"], one["default"]) for one in server.dbrps]
    assert mappings == ([("autogen", True), ("long_term", False)] if cloud else [])
    assert site.rights("w") == {("write", RAW), ("write", KEPT)} and site.rights("r") == {("read", RAW), ("read", KEPT)}
    assert verdicts(settings) == ["ok"] * 4
    assert check_retention(settings, keeps_records=True)[1].seconds == 35 * DAY
    made = site.changes()
    assert (site.run("--apply").endswith("nothing to create.\n"), site.changes()) == (True, made)
    shown = plan + done + str([request.params for request in server.requests])
    assert not any(token in shown for token in (ADMIN_TOKEN, *server.tokens))


@on(Guarded2)
def test_a_token_that_lacks_the_new_bucket_is_kept_and_gets_one_successor(site, server):
    server.create(RAW)
    (site.folder / "influxdb-write-token").write_text(old := server.add_token("write", RAW))
    site.configure(f'{BUCKET}token_file = "influxdb-write-token"\n{SECTION}'.replace(ORG, ORG_ID))
    site.run("--apply")
    shown = site.run("--apply")
    assert ((site.folder / "influxdb-write-token").read_text(), len(server.tokens)) == (old, 3)
    assert f"influx bucket update --id {server.id_of(RAW)} --retention 35d" in shown and RAW not in server.rules
    lines = "".join(f"{line}\n" for line in shown.splitlines() if "_file = " in line)
    assert verdicts(site.configure(BUCKET + lines + SECTION)) == ["ok"] * 4


@on(Guarded2)
def test_an_existing_bucket_with_weekly_shards_gets_the_command_for_longer_ones(site, server):
    server.create(KEPT)
    site.configure(BUCKET + SECTION)
    assert f"--id {server.id_of(KEPT)} --retention 0 --shard-group-duration 364d" in site.run()


@on(GuardedCloud)
def test_a_mapping_to_another_bucket_stops_it_before_any_change(site, server):
    server.create("other")
    mapping = {"database": RAW, "retention_policy": "autogen", "default": True, "bucketID": server.id_of("other")}
    server.dbrps.append(mapping | {"id": "1", "orgID": ORG_ID})
    site.configure(BUCKET)
    with pytest.raises(Failure, match="leads to another bucket"):
        site.run("--apply")
    assert site.changes() == []


@on(Guarded2)
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (BUCKET, "give an all-access or operator token"),
        (BUCKET + 'token = "WRITER"', "does not see the organization"),
        (AS_ADMIN + BUCKET.replace(ORG, "typo"), "correct org"),
        (AS_ADMIN + 'bucket = "b"', "influxdb.org: missing"),
        (AS_ADMIN + 'database = "d"', "replace database with bucket and org"),
        (AS_ADMIN + BUCKET + SECTION.replace('long_term"', 'autogen"'), "holds the raw points too"),
    ],
)
def test_what_stands_in_the_way_is_named(site, server, keys, words):
    site.configure(keys.replace("WRITER", server.add_token("write", RAW)))
    with pytest.raises(Failure, match=words):
        setup(site.config, "--apply")
    assert site.changes() == []


@pytest.mark.parametrize("keys", [BUCKET, 'database = "d"'])
def test_a_login_page_is_not_taken_for_influxdb(standin, tmp_path, keys):
    standin.always((200, b"<html>Sign in</html>"))
    site = Site(standin, tmp_path)
    site.configure(keys)
    with pytest.raises(Failure, match=r"did not answer as InfluxDB|does not see the organization"):
        site.run("--apply")


@pytest.mark.parametrize(
    ("server", "kept"), [(Guarded310, KEPT), (Guarded35, "kept"), (Guarded30, "kept")], indirect=["server"]
)
def test_3_gets_its_databases_once_with_a_retention_where_it_has_them(site, server, kept):
    settings = site.configure(BUCKET + AS_ADMIN + SECTION.replace(KEPT, kept))
    site.run()
    assert (verdicts(settings), server.buckets) == (["failed", "failed"], {})
    assert ("keeps points for 35 days" in setup(site.config, "--apply").stdout) == server.expires
    assert (list(server.buckets), server.days) == ([RAW, kept], {RAW: 35} if server.expires else {})
    assert verdicts(settings) == ["ok"] * 4
    assert check_retention(settings, keeps_records=True)[1].seconds == (35 * DAY if server.expires else None)
    assert site.run("--apply").endswith("nothing to create.\n")


@pytest.mark.parametrize(
    ("server", "raw", "long_term"),
    [
        (Guarded30, BUCKET, f'bucket = "{KEPT}"'),
        (Guarded35, BUCKET, f'bucket = "{KEPT}"'),
        (Guarded35, f'database = "{RAW}"\n', 'retention_policy = "long_term"'),
    ],
    indirect=["server"],
)
def test_a_name_that_3_refuses_stops_it_before_any_change_and_the_offered_name_works(site, server, raw, long_term):
    start = f"{raw}{AS_ADMIN}[influxdb.long_term]\n"
    site.configure(start + long_term)
    with pytest.raises(ConfigError, match=r"upgrade to 3\.6") as refusal:
        site.run("--apply")
    assert server.buckets == {}
    settings = site.configure(start + str(refusal.value).rpartition(" with ")[2])
    site.run("--apply")
    assert verdicts(settings) == ["ok"] * 4


@on(Guarded35)
def test_a_name_with_a_slash_that_3_has_already_serves_only_the_v1_api(site, server):
    server.create(KEPT)
    settings = site.configure(f'database = "{RAW}"\n{AS_ADMIN}[influxdb.long_term]\nretention_policy = "long_term"')
    site.run("--apply")
    assert verdicts(settings) == ["ok"] * 4
    assert 'takes no "/" in a bucket' in check_influxdb(site.configure(BUCKET + AS_ADMIN + SECTION))[-1].text


@on(Guarded310)
@pytest.mark.parametrize(("raw", "long_term"), [("", "default"), ('retention_policy = "raw"\n', "RAW")])
def test_two_policies_that_3_takes_for_one_database_are_refused(site, server, raw, long_term):
    keys = f'database = "d"\n{AS_ADMIN}{raw}[influxdb.long_term]\nretention_policy = "{long_term}"'
    (finding,), _ = check_retention(site.configure(keys), keeps_records=False)
    assert (finding.verdict, finding.bad_config) == ("failed", True)
    with pytest.raises(ConfigError, match="holds the raw points too"):
        site.run("--apply")
    assert server.buckets == {}
