import errno
import io
import json
import os
import signal
import sys
import threading
import time
import tomllib
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
import trustme

from exporter.core import state
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.sensors.netatmo import account, tokens
from exporter.sources.sensors.registry import open_thermometer
from tests.support.program import eventually, one, parse, select
from tests.support.servers.launch import free_port
from tests.support.standins.netatmo import COACHES, STATIONS, TOKEN, Account, Netatmo, device

HOUR = 3600


@pytest.fixture
def room(netatmo, room_of):
    """Each reading starts from `state_dir` alone, as a run from cron does."""
    return room_of(**tomllib.loads(netatmo.config())["room"][0])


@pytest.fixture
def clock(monkeypatch):
    made = SimpleNamespace(now=time.time(), time=lambda: made.now)
    monkeypatch.setattr(account, "time", made)
    return made


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def saved(folder):
    return "".join(path.read_text() for path in folder.glob("netatmo-*"))


def test_stations_modules_and_coaches_share_a_token_and_a_poll_across_processes(netatmo, program):
    expected = {"Indoor": 21.5, "Cold aisle": 18, "Office": 23.4}
    program.configure("".join(netatmo.config(name, name) for name in expected))
    for run in [program.start("--once", "--stdout") for _ in range(3)]:
        assert (run.popen.wait(120), run.stderr) == (0, "")
        lines = select(parse(run.stdout), "room_temperature")
        assert {line.tags["room"]: line.fields["value"] for line in lines} == expected
    assert [request.path for request in netatmo.requests] == [TOKEN, STATIONS, COACHES]


def test_tokens_are_saved_privately_before_use_and_nothing_personal_is(netatmo, room, context):
    class Watched(dict):
        def __contains__(self, path):
            on_disk[path] = netatmo.account.refresh in saved(context.state.folder)
            return False

    on_disk, netatmo.faults = {}, Watched()
    room.read()
    assert on_disk[STATIONS]
    assert {path.stat().st_mode & 0o777 for path in context.state.folder.glob("netatmo-*")} == {0o600}
    assert not any(text in saved(context.state.folder) for text in ("owner@example.org", netatmo.client_secret))


def test_between_polls_the_reading_is_repeated_with_its_own_time(netatmo, room, clock):
    first = room.read()
    netatmo.account.devices[STATIONS] = [device("Indoor", 25, age=0)]
    clock.now += 200
    assert room.read() == first
    clock.now += 100
    assert room.read().celsius == 25
    assert netatmo.refreshes == 1


@pytest.mark.parametrize(
    ("path", "reply", "most"),
    [
        (None, None, 31),
        (STATIONS, (500, {"error": {"code": 0, "message": "Internal error"}}), 40),
        (STATIONS, (403, {"error": {"code": 2}}), 110),
        (COACHES, (200, b"<html>"), 70),
        (TOKEN, (503, {"error": "too_many_connections"}), 40),
        (TOKEN, (400, {"error": "invalid_grant"}), 1),
        (STATIONS, (403, {"error": {"code": 26}}), 2),
        (STATIONS, (429, {"error": {"code": 26}}), 2),
        (STATIONS, (429, {"error": {"code": 11}}, {"Retry-After": "1800"}), 3),
    ],
)
@pytest.mark.slow
def test_an_hour_of_rounds_stays_far_inside_the_limit_of_500(netatmo, room, clock, context, path, reply, most):
    netatmo.faults[path] = reply
    thermometer = open_thermometer(room.settings(), context)
    good = 0
    for _ in range(0, HOUR, 5):
        try:
            good += thermometer.read(Deadline(30)).celsius == 21.5
        except Failure as failure:
            assert "Netatmo" in str(failure)
        clock.now += 5
    assert len(netatmo.requests) <= most
    assert good == (HOUR / 5 if path in (None, COACHES) else 0)
    netatmo.faults.clear()
    clock.now += 240
    assert thermometer.read(Deadline(30)).celsius == 21.5


def test_an_expired_access_token_is_refreshed(netatmo, room, clock):
    for _ in range(3):
        assert room.read().celsius == 21.5
        netatmo.account.access = "expired"
        clock.now += 3 * HOUR
    assert netatmo.refreshes == 3


@pytest.mark.parametrize("step", [-365 * 24 * HOUR, 365 * 24 * HOUR])
def test_a_stepped_clock_costs_one_poll(netatmo, room, clock, step):
    room.read()
    clock.now += step
    netatmo.account.devices[STATIONS] = [device("Indoor", 25)]
    assert room.read().celsius == room.read().celsius == 25
    assert (netatmo.count(STATIONS), netatmo.refreshes) == (2, 1)


def test_a_new_token_in_the_config_takes_over_at_once(netatmo, room, clock):
    room.read()
    netatmo.account.generate()
    clock.now += HOUR
    assert "make a new one at dev.netatmo.com" in room.fault()
    assert room.read(refresh_token=netatmo.account.first_token).celsius == 21.5


def test_a_corrected_secret_is_tried_at_once(room):
    assert "refuses client_id or client_secret" in room.fault(client_secret="mistaken")
    assert room.read().celsius == 21.5


@pytest.mark.parametrize("faults", [{}, {STATIONS: (500, {})}])
def test_rooms_whose_settings_differ_still_share_the_limits(netatmo, room, clock, faults):
    netatmo.faults = faults
    for _ in range(20):
        for keys in ({}, {"client_secret": "mistaken"}):
            with suppress(Failure):
                room.read(**keys)
    assert netatmo.count(STATIONS) == (2 if faults else 1)


def test_a_config_that_goes_back_to_its_old_token_finds_its_successor(netatmo, room, clock):
    room.read()
    room.fault(refresh_token="mistaken")
    netatmo.account.access = "expired"
    clock.now += HOUR
    assert room.read().celsius == 21.5


def test_two_accounts_of_one_app(netatmo, room, clock):
    other = Account([device("Indoor", 12)])
    netatmo.accounts.append(other)
    for _ in range(2):
        assert (room.read().celsius, room.read(refresh_token=other.first_token).celsius) == (21.5, 12)
        netatmo.account.access, other.access = "expired", "expired too"
        clock.now += HOUR


def test_a_token_with_one_scope_serves_that_kind_of_device(netatmo, room):
    netatmo.account.scopes = {COACHES}
    assert room.read(module="Office").celsius == 23.4
    assert "lacks a scope" in room.fault()


def test_the_refresh_and_the_poll_both_go_through_the_proxy(netatmo, room):
    assert room.read(url=f"http://127.0.0.1:{free_port()}", proxy=netatmo.url).celsius == 21.5


def test_the_refresh_and_the_poll_both_trust_the_ca_file(room_of, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Netatmo(authority.issue_cert("127.0.0.1"))) as netatmo:
        room = room_of(**tomllib.loads(netatmo.config())["room"][0])
        assert "is not trusted" in room.fault()
        assert room.read(ca_file=tmp_path / "ca.pem").celsius == 21.5


def test_the_list_needs_no_right_name(room):
    assert room.offers(module="wrong") == room.offers(module=None) == {"Indoor": 21.5, "Cold aisle": 18, "Office": 23.4}


def test_a_run_waits_for_a_refresh_that_outlasts_its_round(netatmo, program):
    release = threading.Event()
    netatmo.after_rotation = lambda: release.wait(100)
    program.configure(netatmo.config() + 'timeout = "2s"\n')
    run = program.start("--once")
    eventually(lambda: netatmo.refreshes and "did not answer" in run.stderr)
    time.sleep(0.5)  # time in which a run that did not wait would end
    release.set()
    assert run.popen.wait(60) == 1
    program.configure(netatmo.config())
    assert one(parse(program.run("--once").stdout), "room_temperature") == {"value": 21.5}
    assert netatmo.refreshes == 1


@pytest.fixture
def release(netatmo):
    """Netatmo rotates the tokens at once, and answers when this is set."""
    event = threading.Event()
    netatmo.after_rotation = lambda: event.wait(100)
    yield event
    event.set()


@pytest.mark.parametrize(
    ("words", "number", "status"),
    [
        ([], signal.SIGTERM, 0),
        ([], signal.SIGKILL, -signal.SIGKILL),
        (["--once"], signal.SIGINT, 130),
        (["check"], signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_a_refresh_that_is_answered_after_a_stop_is_kept(netatmo, program, room, release, words, number, status):
    program.configure(netatmo.config())
    run = program.start(*words)
    eventually(lambda: netatmo.refreshes)
    assert run.stop(number) == status
    assert "did not answer" in room.fault(timeout=0.2)
    assert netatmo.count(TOKEN) == 1  # the dead token was not tried meanwhile
    release.set()
    assert room.read().celsius == 21.5
    assert netatmo.refreshes == 1


def test_a_reload_during_a_refresh(netatmo, program, release):
    program.configure('interval = "1s"\n' + netatmo.config())
    daemon = program.start()
    eventually(lambda: netatmo.refreshes)
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in daemon.stderr)
    release.set()
    eventually(lambda: select(parse(daemon.stdout), "room_temperature"))
    assert netatmo.count(TOKEN) == 1


def test_a_refresh_that_is_answered_after_it_was_given_up_is_kept(netatmo, room, release, monkeypatch):
    monkeypatch.setattr(account, "REFRESH_SECONDS", 0)
    room.fault(timeout=1)
    eventually(lambda: netatmo.refreshes and "netatmo" not in [thread.name for thread in threading.enumerate()])
    release.set()
    assert room.read().celsius == 21.5
    assert netatmo.refreshes == 1


def refreshing(parent=None):
    [child] = [
        one for one in psutil.Process(parent).children() if "exporter.sources.sensors.netatmo.child" in cmdline_of(one)
    ]
    return child


def cmdline_of(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def test_the_refresh_shows_no_secret_and_outlasts_a_signal_to_every_process(netatmo, program, release):
    program.configure(netatmo.config())
    run = program.start("--once")
    eventually(lambda: netatmo.refreshes)
    child = refreshing(run.pid)
    shown = f"{child.cmdline()} {child.environ()}"
    assert netatmo.client_secret not in shown and netatmo.account.first_token not in shown
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        child.send_signal(number)
    release.set()
    assert run.popen.wait(60) == 0


def test_a_refresh_that_cannot_start_costs_one_round(netatmo, room, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(sys, "executable", "/nonexistent")
        assert "cannot start" in room.fault()
    assert room.read().celsius == 21.5


def test_a_new_refresh_token_is_kept_from_a_reply_without_an_access_token(netatmo, room):
    netatmo.account.rotate()
    netatmo.faults[TOKEN] = (200, {"refresh_token": netatmo.account.refresh})
    assert "is not Netatmo's" in room.fault()
    netatmo.faults.clear()
    assert room.read().celsius == 21.5


def test_a_spare_file_that_cannot_be_read_is_not_taken_for_an_empty_one(netatmo, room, context, clock, monkeypatch):
    room.read()
    [file] = context.state.folder.glob("netatmo-" + "?" * 16 + ".json")
    netatmo.account.rotate()
    file.with_suffix(".spare").write_text(json.dumps({"refresh": netatmo.account.refresh}))
    clock.now += HOUR
    with monkeypatch.context() as broken:
        for module in (os, io):
            broken.setattr(module, "open", failing_for_the_spare(module.open))
        assert "Input/output error" in room.fault()
    assert room.read().celsius == 21.5


def failing_for_the_spare(real):
    def fake(path, *args, **options):
        if str(path).endswith(".spare"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return real(path, *args, **options)

    return fake


def test_no_refresh_without_a_place_to_save_it(netatmo, room, context, monkeypatch):
    context.state.folder.write_text("a file is in the way")
    assert "set state_dir" in room.fault()
    context.state.folder.unlink()
    monkeypatch.setattr(tokens, "write_atomically", no_space)
    assert "was not refreshed" in room.fault()
    assert not netatmo.requests


@pytest.mark.parametrize("spare_fails", [False, True])
def test_a_disk_that_fills_during_the_refresh(netatmo, room, context, monkeypatch, spare_fails):
    thermometer = open_thermometer(room.settings(), context)
    with monkeypatch.context() as full:

        def fill():
            full.setattr(state, "write_atomically", no_space)
            if spare_fails:
                refreshing().rlimit(psutil.RLIMIT_FSIZE, (0, 0))

        netatmo.after_rotation = fill
        for _ in range(2):
            with pytest.raises(Failure, match="No space left"):
                thermometer.read(Deadline(30))
    assert netatmo.count(STATIONS) == 0
    # The spare file carries the tokens to the next run. Without it only this run has them, also after a reload.
    later = context if spare_fails else Context.open(context.state.folder, once=True)
    assert open_thermometer(room.settings(), later).read(Deadline(30)).celsius == 21.5
    assert netatmo.refreshes == 1
    assert not list(context.state.folder.glob("*.spare"))
