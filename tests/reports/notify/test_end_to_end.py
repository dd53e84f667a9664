"""The installed command, with real Slurm, InfluxDB and SMTP servers. Only the cards and the chat are stand-ins."""

import json
import signal
import sys
import time

import pytest

from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.points import encode
from tests.collectors.gpu_jobs.test_end_to_end import BUSY, IDLE, on_node
from tests.support.program import eventually
from tests.support.servers.launch import free_port
from tests.support.servers.slurm import RELEASES
from tests.support.servers.slurmd import GpuLab
from tests.test_docs import ROOT, snippets

NAME = "a|b\n.\n<!channel> `id`"


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    """The jobs hold the GPUs in this order."""
    with GpuLab({"g1": 4}, release=request.param, conf="MessageTimeout=5\n") as made:
        options = {
            "idle": f"--gres=gpu:2 --uid=daemon -J '{NAME}'",
            "working": "--gres=gpu:1 --uid=bin",
            "excused": "--gres=gpu:1 --uid=sys --array=5 --comment='\nsetup, idle-ok=2h'",
        }
        made.jobs = {}
        for name, words in options.items():
            made.pid(job := made.submit(words), "g1")
            made.jobs[name] = job + "_5" * (name == "excused")
        yield made


@pytest.mark.server
def test_an_idle_job_leads_to_one_mail_and_one_call_whatever_fails(lab, gpus, database, smtp, chat, program):
    def configure(influxdb=database.config, slurm=lab.config):
        keys = f'[notify]\nidle_for = "1s"\nmax_idle_ok = "8h"\n{chat.config}'
        program.configure(f'{influxdb}{slurm}{keys}{smtp.config}domain = "example.org"\n')

    def send():
        done = program.run("notify", "--send")
        return done.returncode, len(smtp.mails), len(chat.texts)

    gpus.cards([IDLE, IDLE, BUSY, IDLE])
    program.configure('interval = "1s"\n' + database.config + on_node(lab, "g1"))
    exporter = program.start(env=gpus.env)
    eventually(
        lambda: len({row["idx"] for row in database.query("SELECT idx, job FROM gpu_job WHERE idle_for > 2")}) == 3
    )
    exporter.stop()

    configure(influxdb=database.config.replace(str(database.server.port), str(free_port())))
    assert send() == (1, 0, 0)
    configure()
    controller = lab.servers["slurmctld"].popen
    controller.send_signal(signal.SIGSTOP)
    try:
        assert program.run("notify", "--send", "--timeout", "2s").returncode == 1
    finally:
        controller.send_signal(signal.SIGCONT)
    smtp.stop()
    assert send() == (1, 0, 1)
    smtp.start()
    overlapping = [program.start("notify", "--send") for _ in range(3)]
    assert [one.popen.wait(120) for one in overlapping] == [0] * 3
    assert send() == (0, 1, 1)

    job, (mail,) = lab.jobs["idle"], smtp.mails
    assert (smtp.recipients, mail["Subject"]) == (
        [f"{lab.owner('daemon')}@example.org"],
        f"Job {job} is not using its GPUs",
    )
    assert f"{job} (a|b . <!channel> `id`)\n  GPUs    g1 (IDX 0,1)\n" in mail.get_content()
    assert "none of its GPUs is idle" in program.run("notify", "--explain", lab.jobs["working"]).stdout
    assert "Its comment allows it 2 h" in program.run("notify", "--explain", lab.jobs["excused"]).stdout
    assert lab.shell("squeue -h -o %T").split() == ["RUNNING"] * 3


@pytest.mark.server
def test_a_run_that_is_killed_while_it_hands_a_message_over_does_not_repeat_it(lab, database, program):
    job = lab.jobs["working"]
    start = int(lab.shell(f"SLURM_TIME_FORMAT=%s squeue -h -j {job} -o %S"))
    idle = {"job": job, "job_start": start, "job_gpus": 1, "state": "idle", "idle_for": 9999}
    database.write(encode([JOB.point(time.time(), "g1", "2", "node", **idle)]))
    command = json.dumps(["sh", "-c", "cat >> input; kill -KILL $PPID"])
    program.configure(f"{database.config}{lab.config}[notify]\ncommand = {command}\n")
    assert [program.run("notify", "--send").returncode for _ in range(2)] == [-signal.SIGKILL, 0]
    assert json.loads((program.folder / "input").read_text())["job"] == job


@pytest.mark.server
def test_the_manuals_command_cancels_the_idle_job_and_no_other(lab, database, program):
    starts = dict(map(str.split, lab.shell("SLURM_TIME_FORMAT=%s squeue -h -o '%i %S'").splitlines()))
    holders = [("idle", 60), ("idle", 60), ("working", 1)]  # with their samples
    for idx, (name, samples) in enumerate(holders):
        job = {"job": lab.jobs[name], "job_start": int(starts[lab.jobs[name]]), "job_gpus": 1 + (name == "idle")}
        reading = JOB.point(time.time(), "g1", str(idx), "node", **job, state="idle", idle_for=9999, samples=samples)
        database.write(encode([reading]))
    command = json.dumps([sys.executable, "-c", *snippets(ROOT / "docs/notify.md", "python")])
    program.configure(f"{database.config}{lab.config}[notify]\ncommand = {command}\n")
    done = program.run("notify", "--send", env=lab.env)
    assert (done.returncode, done.stdout.count("Sent to")) == (0, 2)
    assert set(lab.shell("squeue -h -t running -o %i").split()) == {lab.jobs["working"], lab.jobs["excused"]}


def test_the_demo_shows_messages_and_digests_and_cannot_send(program):
    shown = program.run("--demo", "notify", "--digest").stdout
    assert "@example.org)\nSubject: Job " in shown and "\nTo: the administrators (hpc@example.org)\n" in shown
    assert "Subject: Your jobs on demo left" in shown and "\n  - It" in shown
    assert program.run("--demo", "notify", "--send").returncode == 2


def test_check_tries_each_channel_without_sending(program, smtp, chat):
    keys = f'[notify]\n{chat.config}command = ["/nonexistent"]\n'
    program.configure(f'{keys}{smtp.config}domain = "example.org"\n')
    done = program.run("--demo", "--config", "config.toml", "check")
    verdicts = [line.partition(":")[0].split() for line in done.stdout.splitlines() if "notify by" in line]
    assert [(words[0], words[-1]) for words in verdicts] == [("ok", "mail"), ("ok", "webhook"), ("failed", "command")]
    assert (done.returncode, smtp.mails, chat.requests) == (1, [], [])
