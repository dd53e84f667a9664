import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.agent.config import load
from exporter.core.config import load as loading
from exporter.core.config.keys import parse_seconds, parse_size
from exporter.core.config.load import locate
from exporter.core.errors import ConfigError

EXAMPLES = Path(__file__).resolve().parents[2] / "config"
INFLUX = '[influxdb]\ndatabase = "d"\nusername = "u"\n'
LONG_TERM = '[influxdb]\ndatabase = "d"\n[influxdb.long_term]\n'
LONG_TERM_V2 = LONG_TERM.replace("database", "bucket")
ROOM = '[[room]]\nname = "a"\nsource = "command"\ncommand = ["true"]\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "site.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "site.toml")

    return read


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('intervall = "1m"', "intervall: unknown key; did you mean interval?"),
        ("[Slurm]", "Slurm: unknown key; did you mean slurm?"),
        ('[slurm]\nbindir = "/x"', "slurm.bindir: unknown key; did you mean bin_dir?"),
        (
            '[slurm]\nstate_dir = "/x"',
            "slurm.state_dir: unknown key; it belongs at the top, before the first [section]",
        ),
        ('database = "d"', "database: unknown key; it belongs under [influxdb]"),
        ('[gpu]\nsource = "nvidia_smi"', 'did you mean "nvidia-smi"?'),
        ('interval = "soon"', "interval: 'soon' is not a duration: write one like \"30s\""),
        ('interval = "500ms"', "interval: is too small: make it 1s or more"),
        ("interval = true", "interval: 'True' is not a duration"),
        ("interval = 60s", 'with text and durations in quotes, such as interval = "60s"'),
        ("cluster = \u201czbox\u201d", "replace the curly quotes"),
        ("cluster = 7", "cluster: must be text in quotes"),
        ('cluster = ""', "cluster: is empty"),
        ('state_dir = "a\\u0000"', "state_dir: holds a NUL"),
        ('[slurm]\ncollect = "no"', "slurm.collect: must be true or false"),
        ('[slurm.groups]\ncpu = "a,b"', "slurm.groups: must be a table"),
        ("[slurm]\n[slurm]", "give each key and each section once"),
        ('slurm = "cli"', "slurm: must be a section"),
        ('[room]\nname = "a"', "room: must be a list of sections: write [[room]]"),
        (ROOM + '[[room]]\nsource = "netatmoo"', "room[2].source: must be one of"),
        (ROOM.replace('name = "a"\n', ""), "room[1].name: missing: add name ="),
        (ROOM + "scale = inf", "room[1].scale: must be a finite number"),
        (ROOM * 2, "two rooms are named 'a'"),
        (INFLUX + 'password = "a"\npassword_env = "B"', "influxdb.password: password_env is given too"),
        (LONG_TERM, 'influxdb.long_term.retention_policy: missing: add retention_policy = "long_term"'),
        (LONG_TERM_V2 + "rollups = true", 'influxdb.long_term.bucket: missing: add bucket = "d/long_term"'),
        (LONG_TERM + 'bucket = "b"', "long_term.bucket: [influxdb] names a database: replace it with retention_policy"),
        (LONG_TERM_V2 + 'retention_policy = "p"', "long_term.retention_policy: [influxdb] names a bucket"),
        (LONG_TERM_V2 + 'database = "e"', "long_term.database: [influxdb] names a bucket"),
        (LONG_TERM_V2 + 'bucket = "b"\ndatabase = "e"', "influxdb.long_term.bucket: database is given too"),
        (LONG_TERM_V2 + 'bucket = "d"', 'long_term.bucket: bucket "d" holds the raw points too'),
        (LONG_TERM + 'database = "d"', 'database "d" holds the raw points too'),
        (
            LONG_TERM.replace("\n[", '\nretention_policy = "p"\n[') + 'retention_policy = "p"',
            'retention policy "p" of database "d" holds the raw points too',
        ),
        ("#" * 2**20 + "\n", "1 MiB at most"),
        ("a = " + "[" * 100_000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_file_the_key_and_the_mend(read, tmp_path, text, words):
    with pytest.raises(ConfigError, match=f"^{re.escape(str(tmp_path))}/site.toml: .*{re.escape(words)}"):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_loads_as_any_editor_saves_it(read, encoding, end):
    config = read(end.join(["# 21 °C", 'cluster = "Zürich"', 'interval = "5m"', "[slurm]"]).encode(encoding))
    assert (config.cluster, config.interval, config.slurm.source) == ("Zürich", 300, "cli")


def test_the_end_of_file_mark_of_dos_is_ignored(read):
    assert read('cluster = "a"\r\n\x1a').cluster == "a"


def test_a_path_starts_at_the_config_or_at_home(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert [read(f'state_dir = "{path}"').state_dir for path in ("a", "~/a")] == [
        tmp_path / "a",
        Path("/home/someone/a"),
    ]


def test_a_secret_comes_from_the_config_a_file_a_credential_or_a_variable(read, tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes("from file\r\n".encode("utf-8-sig"))
    monkeypatch.setenv("THE_SECRET", "from variable")
    keys = ['password = "inline"', 'password_file = "secret"', 'password_env = "THE_SECRET"']
    assert [read(INFLUX + key).influxdb.password.reveal() for key in keys] == ["inline", "from file", "from variable"]
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/secret").write_text("from systemd")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    assert read(INFLUX + keys[1]).influxdb.password.reveal() == "from systemd"


@pytest.mark.parametrize("key", ["password_file", "password_env"])
def test_a_missing_secret_is_a_config_error(read, key):
    with pytest.raises(ConfigError, match=f"site.toml: influxdb.{key}: "):
        read(f'{INFLUX}{key} = "NOT_THERE"').check_secrets()


@pytest.mark.parametrize(
    "line",
    [
        "password = hunter2",
        'password = "hunter2',
        'password = ["hunter2"]',
        'url = "http://u:hunter2@127.0.0.1"\npassword = "x"',
    ],
)
def test_no_error_quotes_a_secret(read, line):
    with pytest.raises(ConfigError) as raised:
        read(INFLUX + line)
    assert "hunter2" not in str(raised.value)
    assert "hunter2" not in repr(read(INFLUX + 'password = "hunter2"'))


def test_a_missing_default_is_empty_and_a_missing_named_config_is_an_error(tmp_path, monkeypatch, program):
    monkeypatch.setattr(loading, "DEFAULT_PATH", tmp_path / "default.toml")
    assert locate(None) == Path(os.devnull)
    assert locate(Path("named")) == Path("named")
    monkeypatch.delenv("CLUSTER_EXPORTER_CONFIG")
    assert locate(None) is None
    (tmp_path / "default.toml").touch()
    assert locate(None) == tmp_path / "default.toml"
    done = program.run("--once", "--config", "absent.toml")
    assert (done.returncode, "absent.toml: cannot read the config" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", ["config.toml", "gpu-node.toml"])
def test_an_example_loads_as_it_is_and_with_every_line_switched_on(read, name):
    text = (EXAMPLES / name).read_text()
    assert read(text).influxdb.database == "cluster"
    assert read(re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.M)).cluster == "zbox"


def test_durations_and_sizes():
    texts = ["90", ".5", "250ms", "30 s", "10min", "1h30m", "7d", "2w"]
    assert [parse_seconds(text) for text in texts] == [90, 0.5, 0.25, 30, 600, 5400, 604800, 1209600]
    assert [parse_size(text) for text in ("512", "500MB", "1GiB", "1.5k")] == [512, 500_000_000, 2**30, 1536]


def test_any_value_for_any_key_loads_or_is_a_config_error(read):
    reference = (EXAMPLES / "reference.toml").read_text()
    places, header = [], ""
    for table, key in re.findall(r"^# (?:(\[.*\])|(\w+) = )", reference, re.M):
        header = table or header
        places += [(header, key)] * bool(key)
    assert ("[influxdb]", "database") in places and ("[[room]]", "scale") in places
    values = [
        '""',
        '"x"',
        '"["',
        "0",
        "-1",
        "1e400",
        "nan",
        "9" * 30,
        "true",
        "[]",
        '[""]',
        "[1]",
        "{}",
        "{a=1}",
        "2026-01-01",
    ]
    sources = ["netatmo", "snmp", "ipmi", "redfish", "sysfs", "http", "command"]

    @given(st.sampled_from(places), st.sampled_from(values), st.sampled_from(sources))
    def check(place, value, source):
        header, key = place
        keys = ({"name": '"a"', "source": f'"{source}"'} if header == "[[room]]" else {}) | {key: value}
        try:
            read("\n".join([header, *(f"{name} = {text}" for name, text in keys.items())]))
        except ConfigError as error:
            assert "site.toml: " in str(error)

    check()
