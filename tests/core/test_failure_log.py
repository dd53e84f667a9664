import time

from exporter.core.failure_log import FailureLog
from exporter.core.state import State


def test_a_failure_is_logged_at_its_start_and_end_with_a_rare_reminder_across_runs(tmp_path, caplog, monkeypatch):
    logged = {}
    for minute in range(8 * 60 + 2):
        monkeypatch.setattr(time, "time", lambda minute=minute: 1_700_000_000 + minute * 60)
        run = FailureLog(State(tmp_path))
        if minute < 8 * 60:
            run.failing("slurm", f"no answer from process {minute}")
        else:
            run.working("slurm")
        logged |= dict.fromkeys([minute], caplog.text) if caplog.text else {}
        caplog.clear()
    assert list(logged) == [0, 360, 480]
    assert "back to normal" in logged[480]


def test_a_new_cause_is_logged_but_not_each_swing_between_two(tmp_path, caplog):
    for cause in ["refused", "bad password"] * 3:
        FailureLog(State(tmp_path)).failing("influxdb", cause)
    assert caplog.messages == ["influxdb: refused", "influxdb: bad password"]


def test_a_person_is_told_of_a_failure_that_an_earlier_run_logged(tmp_path, caplog):
    FailureLog(State(tmp_path)).failing("slurm", "down")
    interactive = FailureLog(State(tmp_path), interactive=True)
    interactive.failing("slurm", "down")
    interactive.failing("slurm", "down")
    assert [message.partition(" (since")[0] for message in caplog.messages] == ["slurm: down"] * 2
