"""Delivery through the installed command."""

import os
import subprocess

import pytest

from tests.support.delivery import line, lines, values
from tests.support.program import COMMAND, eventually
from tests.support.standins.influx import HANG, TRICKLE


@pytest.fixture
def configured(program, rig, room_config):
    influx = f'[influxdb]\nurl = "{rig.influx["url"]}"\ndatabase = "{rig.influx["database"]}"\ntimeout = "1h"\n'
    program.configure(f'interval = "1s"\n{influx}[spool]\nmin_free = 0\n{room_config}')
    return program


def outcome(done):
    return done.returncode, done.stdout, done.stderr


def test_cron_hears_of_an_outage_at_its_start_and_end_and_loses_nothing(configured, rig, proxy, database):
    proxy.always((502, b""))
    first, second = configured.run("--once"), configured.run("--once")
    assert (first.returncode, first.stderr.count("\n"), outcome(second)) == (1, 1, (1, "", ""))
    waiting = rig.zcat()
    proxy.always(None)
    third, fourth = configured.run("--once"), configured.run("--once")
    assert (third.returncode, "back to normal" in third.stderr, outcome(fourth)) == (0, True, (0, "", ""))
    stamps = {int(text.split()[-1]) for text in waiting if text.startswith("exporter_process")}
    assert stamps
    assert stamps <= {row["time"] for row in database.query("SELECT threads FROM exporter_process")}


def test_the_exporter_reports_its_backlog_and_counters(configured, rig, database):
    rig.backlog(lines(7))
    (file,) = rig.files()
    sequence, written, rest = file.name.split("-", 2)
    file.rename(file.with_name(f"{sequence}-{int(written) - 1000}-{rest}"))
    assert configured.run("--once").returncode == 0
    (during,) = database.query("SELECT * FROM exporter_delivery")
    assert (during["ok"], during["backlog_points"], during["backlog_bytes"], during["stored"]) == (0, 7, 4096, 0)
    assert 1000 <= during["backlog_age"] < 1200
    assert "cannot reach" in during["last_error"]
    count = sum(len(database.query(f"SELECT * FROM {row['name']}")) for row in database.query("SHOW MEASUREMENTS"))
    assert configured.run("--once").returncode == 0
    after = database.query("SELECT * FROM exporter_delivery")[-1]
    assert (after["ok"], after["backlog_points"], after["backlog_age"], after["stored"]) == (1, 0, 0, count)


@pytest.mark.parametrize("fault", [HANG, TRICKLE])
def test_sigterm_ends_the_daemon_while_the_server_hangs(configured, rig, proxy, fault):
    proxy.always(fault)
    daemon = configured.start()
    hung = eventually(lambda: proxy.requests)[0].lines
    assert daemon.stop() == 0
    assert set(hung) <= set(rig.zcat())
    assert "Traceback" not in daemon.stderr


def test_what_a_run_leaves_belongs_to_the_owner_of_the_state_folder(configured, rig, proxy):
    """As root, that is another user."""
    rig.state_dir.mkdir()
    if os.geteuid() == 0:
        os.chown(rig.state_dir, 65534, 65534)
    proxy.refuse("room_temperature", (400, {"error": "field type conflict"}))
    configured.run("--once")
    proxy.always((500, b""))
    configured.run("--once")
    rig.files()[0].write_bytes(b"")
    proxy.always(None)
    configured.run("--once")
    proxy.always((500, b""))
    configured.run("--once")
    assert all((rig.files(), rig.files("refused"), rig.files("damaged")))
    for path in rig.state_dir.rglob("*"):
        assert (path.stat().st_uid, path.stat().st_mode & 0o600) == (rig.state_dir.stat().st_uid, 0o600), path


@pytest.mark.system
@pytest.mark.parametrize("spoil", ["cat /dev/zero > state/filler 2> /dev/null", "mount -o remount,ro state"])
def test_a_really_full_or_read_only_disk(configured, database, spoil):
    script = f'mkdir state && mount -t tmpfs -o size=1m none state && {{ {spoil}; "$0" --once --config config.toml; }}'
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, COMMAND], cwd=configured.folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"points wait in memory only" in done.stderr
    assert values(database, "room_temperature") == [21.5]


def test_spool_on_a_new_host_changes_nothing(program):
    done = program.run("spool")
    assert (done.returncode, "nothing has been spooled here" in done.stdout) == (0, True)
    assert not program.state_dir.exists()
    assert program.run("spool", "--resend").returncode == 2


def test_spool_shows_the_backlog_and_the_refused_and_sends_them_again(configured, rig, database):
    database.write([line(0).replace("0i", "0.5")])
    assert not rig.once(lines(1, 4))
    rig.backlog([line(number, "other") for number in range(1200)])
    shown = configured.run("spool").stdout
    for words in ("1,200 points in 1 file", "3 refused points", "field type conflict", line(1), "cannot reach"):
        assert words in shown
    printed = configured.run("spool", "--refused").stdout.splitlines()
    assert [text for text in printed if not text.startswith("# HTTP 400")] == lines(1, 4)

    early = configured.run("spool", "--resend")
    assert (early.returncode, rig.refused, len(values(database, "other"))) == (1, lines(1, 4), 1200)
    database.query("DROP MEASUREMENT probe")
    fixed = configured.run("spool", "--resend")
    assert (fixed.returncode, rig.refused, values(database)) == (0, [], [1, 2, 3])
    assert "Stored: 3. Refused: 0. Still waiting: 0." in fixed.stdout


def test_resending_during_an_outage_loses_nothing(configured, rig, proxy):
    proxy.always((400, {"error": "field type conflict"}))
    rig.once(lines(3))
    proxy.always((500, b""))
    assert configured.run("spool", "--resend").returncode == 1
    assert rig.zcat() == lines(3)


def test_a_servers_words_cannot_steer_the_terminal_or_become_a_line(configured, rig, proxy):
    proxy.always((400, {"error": "unable to parse \x1b[2J\nprobe value=666i"}))
    rig.once(lines(1))
    assert "\x1b" not in configured.run("spool").stdout
    assert rig.refused == lines(1)
