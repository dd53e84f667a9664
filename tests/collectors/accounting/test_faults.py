"""Outages, limits and hidden jobs, with a real slurmdbd."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

from exporter.collectors.accounting.warnings import operator_hint
from exporter.core.deadline import Deadline
from exporter.core.times import HOUR
from exporter.sources.slurm.accounting.source import SlurmHistory
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.settings import SlurmSettings
from tests.support.program import eventually, one, parse, select
from tests.support.servers.launch import free_port
from tests.support.slurm.history import check_jobs, check_report, config, report

DAY = ("--since", "2025-10-02", "--until", "2025-10-03")


@contextmanager
def slurmdbd_with(lab, conf):
    lab.dbd.restart(conf)
    try:
        yield
    finally:
        lab.dbd.restart()
        settled(lab)


def settled(lab):
    """The controller has told slurmdbd everything."""
    eventually(lambda: "DBD Agent queue size: 0" in lab.shell("sdiag"))
    time.sleep(1.1)  # a round reads up to the second before its own


def ended_job(lab):
    return lab.shell("id=$(job -A physics --hold --uid=daemon); scancel $id; echo $id").strip()


@pytest.fixture(scope="module", autouse=True)
def _own_association(history):
    if os.geteuid():  # only root submits for others
        history.shell(f"sacctmgr -i add user {history.user} Account=physics")


def stored_jobs(database):
    return [row["job"] for row in database.query("SELECT job FROM slurm_job")]


def test_jobs_that_end_while_slurmdbd_or_influxdb_is_down_are_stored_once(history, program, database):
    keys = 'delay = 0\nsince = "1m"'
    program.configure(config(history, database, keys))
    assert program.run("--once").returncode == 0
    before = stored_jobs(database)
    history.dbd.stop()
    try:
        jobs = [ended_job(history)]
        program.configure(config(history, database, keys).replace("collect = false\n", ""))
        done = program.run("--once")
    finally:
        history.dbd.start()
    assert done.returncode == 1 and "check that slurmdbd runs" in done.stderr
    health = database.query("SELECT last(ok) FROM exporter_collector GROUP BY collector")
    assert {row["collector"]: row["last"] for row in health} == {"slurm": 1, "accounting": 0, "fairshare": 1}
    # slurmdbd answers again before the controller has sent it the job.
    eventually(lambda: program.run("--once").returncode == 0)
    assert stored_jobs(database) == before + jobs

    jobs.append(ended_job(history))
    settled(history)
    program.configure(config(history, database, keys).replace(str(database.server.port), str(free_port())))
    assert program.run("--once").returncode == 1
    program.configure(config(history, database, keys))
    assert program.run("--once").returncode == 0
    assert stored_jobs(database) == before + jobs


def test_a_frozen_slurmdbd_costs_only_its_timeout(history, program):
    program.configure(config(history, keys='timeout = "6s"'))
    slurmdbd = history.servers["slurmdbd"].popen.pid
    os.killpg(slurmdbd, signal.SIGSTOP)
    try:
        done = program.run("--once")
    finally:
        os.killpg(slurmdbd, signal.SIGCONT)
    assert done.returncode == 1 and "did not answer within 6 s" in done.stderr
    assert one(parse(done.stdout), "slurm_share_account", account="physics")["shares"] == 60


def counting_sacct(lab, folder, script=""):
    """A config whose sacct writes a line to `calls` each time, and runs `script` first."""
    for client in lab.bin_dir.iterdir():
        (folder / client.name).symlink_to(client)
    (folder / "sacct").unlink()
    (folder / "sacct").write_text(f'#!/bin/sh\necho "$*" >> {folder}/calls\n{script}\nexec {lab.bin_dir}/sacct "$@"\n')
    (folder / "sacct").chmod(0o755)
    return config(lab).replace(str(lab.bin_dir), str(folder))


def test_a_round_with_nothing_new_makes_one_sacct_call(history, program, database, tmp_path):
    """It stays half an hour behind the last whole hour, so that no hour and no job ends between the rounds."""
    delay = int(time.time()) % HOUR + HOUR // 2
    program.configure(database.config + counting_sacct(history, tmp_path) + f'since = "1m"\ndelay = {delay}\n')
    assert program.run("--once").returncode == 0
    (tmp_path / "calls").unlink()
    time.sleep(1.1)
    assert program.run("--once").returncode == 0
    assert len((tmp_path / "calls").read_text().splitlines()) == 1


def test_a_failed_query_of_slurmdbd_looks_like_no_jobs(history):
    history.dbd.sql("rename table lab_job_table to away")
    try:
        assert history.shell("sacct -an -S 2025-10-01 -E 2025-11-01 2>&1") == ""
    finally:
        history.dbd.sql("rename table away to lab_job_table")


def test_import_loses_no_job_if_each_query_first_fails_in_that_way(history, program, database, tmp_path):
    first_time = f'mkdir {tmp_path}/asked$(echo "$*" | sed "s/--delimiter=[^ ]*//" | cksum | tr -d " ") 2>&- && exit'
    program.configure(database.config + counting_sacct(history, tmp_path, first_time))
    assert program.run("import", "--since", "2025-09-30", "--until", "2025-11-02").returncode == 0
    check_jobs(database, history.release)
    check_report(program)


def test_a_round_that_fails_in_that_way_loses_no_job(history, program, database, tmp_path):
    fails = f"[ ! -e {tmp_path}/fail ] || {{ rm {tmp_path}/fail; exit; }}"
    program.configure(database.config + counting_sacct(history, tmp_path, fails) + 'since = "1m"\ndelay = 0\n')
    assert program.run("--once").returncode == 0
    job = ended_job(history)
    settled(history)
    (tmp_path / "fail").touch()
    assert program.run("--once").returncode == 0 and not (tmp_path / "fail").exists()
    time.sleep(1.1)
    assert program.run("--once").returncode == 0 and stored_jobs(database).count(job) == 1


def test_a_limit_on_the_window_is_kept_or_explained(history, program, database):
    program.configure(config(history, database))
    games = {"SLURM_JWT": history.token("games")}
    with slurmdbd_with(history, "MaxQueryTimeRange=03:00:00\n"):
        done = program.run("import", *DAY, env=games)
    assert done.returncode == 0 and stored_jobs(database) == ["102", "101"], done.stderr
    assert report(program, *DAY, env={})["physics"]["cpu_efficiency_percent"] == 75
    with slurmdbd_with(history, "MaxQueryTimeRange=00:10:00\n"):
        done = program.run("import", *DAY, env=games)
    assert done.returncode == 1 and "raise MaxQueryTimeRange in slurmdbd.conf" in done.stderr


def test_private_data_hides_jobs_from_all_but_operators(history, program, database, context, monkeypatch):
    def hidden_from(user):
        with monkeypatch.context() as patch:
            patch.setenv("SLURM_JWT", history.token(user))
            for module in ("setup", "source"):
                patch.setattr(f"exporter.sources.slurm.accounting.{module}.asking_user", lambda: user)
            clients = Clients(SlurmSettings(bin_dir=history.bin_dir), context.children)
            return SlurmHistory(clients).access(Deadline(60)).jobs_hidden

    for user, command in (("mail", 0), ("bin", 1)):  # slurmdbd knows only the second
        with monkeypatch.context() as patch:
            patch.setattr("exporter.collectors.accounting.warnings.asking_user", lambda user=user: user)
            history.shell(operator_hint().split("`")[1::2][command].replace("sacctmgr", "sacctmgr -i"))
    job = history.shell("start -A physics --uid=daemon; squeue -h -o %A").strip()
    eventually(lambda: "Jobs running:   1" in history.shell("sdiag"))
    assert hidden_from("games") is False
    with slurmdbd_with(history, "PrivateData=jobs,users,events\n"):
        settled(history)
        assert [hidden_from(user) for user in ("games", "mail", "bin")] == [True, False, False]
        games = {"SLURM_JWT": history.token("games")}
        program.configure(config(history, database, 'since = "3h"'))
        done = program.run("--once", env=games)
        assert done.returncode == 0 and "PrivateData hides other users' jobs" in done.stderr
        assert "Slurm hid jobs from the exporter" in program.run("report", "--since", "3h").stderr
        done = program.run("import", *DAY, env=games)
        assert done.returncode == 1 and "AdminLevel=Operator" in done.stderr

        if history.release != "26.05":  # it tells a privileged user nothing of slurmdbd's PrivateData
            assert program.run("import", *DAY).returncode == 0
            assert not {"user", "job_name"} & {key for row in database.query("SELECT * FROM slurm_job") for key in row}
            rows = report(program, *DAY, "--by", "user", env={})
            assert {name: (row["cpu_hours"], row["jobs"]) for name, row in rows.items()} == {"(hidden)": (18, 2)}
        program.configure(config(history, database).replace("collect", "per_user = true\ncollect"))
        assert program.run("import", *DAY).returncode == 0
        rows = report(program, *DAY, "--by", "user", env={})
        assert {name: (row["cpu_hours"], row["jobs"]) for name, row in rows.items()} == {
            "daemon": (16, 1),
            "bin": (2, 1),
        }
    history.shell(f"scancel {job}")


def test_per_user_false_stores_no_name(history, program):
    keys = 'since = "2025-10-02"\ntimeout = "8s"'
    program.configure(config(history, keys=keys).replace("collect", "per_user = false\ncollect"))
    done = program.run("--once")
    assert select(parse(done.stdout), "slurm_usage") and "user=" not in done.stdout and "job_name" not in done.stdout


def test_a_job_that_is_suspended_now_holds_its_cpus_only_while_it_ran(history, program, database):
    """It began at 08:00, paused from 08:30 to 09:15, and has been suspended since 10:45."""
    start = 1735718400
    history.dbd.add_jobs("900 daemon physics RUNNING 2025-01-01T08:00Z 0 - c01 cpu=2,mem=1G suspended=30m+45m")
    history.dbd.sql(f"""
        update lab_job_table set state = 2, time_suspended = {start + 9900 - 2700} where id_job = 900;
        insert into lab_suspend_table (job_db_inx, id_assoc, time_start, time_end)
          select job_db_inx, id_assoc, {start + 9900}, 0 from lab_job_table where id_job = 900""")
    program.configure(config(history, database))
    assert program.run("import", "--since", "2025-01-01 07:00", "--until", "2025-01-01 12:00").returncode == 0
    assert [row["cpu_seconds"] for row in database.query("SELECT * FROM slurm_usage")] == [3600, 5400, 5400, 0]
    program.configure(config(history, keys='since = "2025-01-01 08:00"\ntimeout = "14s"'))
    lines = select(parse(program.run("--once").stdout), "slurm_usage")
    assert [line.fields["cpu_seconds"] for line in lines[:3]] == [3600, 5400, 5400]
    history.dbd.sql("delete from lab_job_table where id_job = 900")


def test_without_slurmdbd_it_says_so_and_the_others_go_on(small, program, database):
    program.configure(small.config + "[accounting]\n")
    done = program.run("--once")
    assert done.returncode == 1 and "this cluster has no slurmdbd" in done.stderr
    assert one(parse(done.stdout), "exporter_collector", collector="slurm")["ok"] == 1
    assert "failed  accounting: " in program.run("check").stdout
    program.configure(database.config + small.config)
    done = program.run("import", *DAY)
    assert done.returncode == 1 and "this cluster has no slurmdbd" in done.stderr
