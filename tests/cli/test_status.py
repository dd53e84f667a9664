import json
import os
import pty
import re
import subprocess
import time
from contextlib import suppress

import pytest
from ClusterShell.NodeSet import NodeSet

from exporter.demo import jobs
from exporter.sources.devices.remote.hosts import fold
from tests.support.program import COMMAND
from tests.support.servers.launch import free_port
from tests.support.servers.slurm import GROUPS


def room(script):
    return f'[[room]]\nname = "hall"\nsource = "command"\ncommand = ["sh", "-c", \'{script}\']\n'


def test_it_shows_the_cluster(program, small, netatmo, gpus):
    gpus.cards([{"temperature": 50, "utilization": 100}, {"temperature": 70, "utilization": 50}])
    program.configure(
        small.config + "per_node = false\n" + GROUPS + '[gpu]\nnode_name = "x1"\n' + netatmo.config("hall")
    )
    found = json.loads(program.run("status", "--json", env=gpus.env).stdout)
    batch = next(row for row in found["partitions"] if row["partition"] == "batch")
    figures = [batch[key] for key in ("nodes", "nodes_out", "cpus_used", "cpus_usable", "running_jobs", "pending_jobs")]
    assert figures == [8, 3, 50, 88, 6, 98]
    assert {row["node"] for row in found["nodes_out"]} == {"c06", "c07", "c08", "a3", "s1", "s2"}
    assert [(row["cards"], row["utilization"], row["temperature"]) for row in found["gpu_nodes"]] == [(2, 75, 70)]
    assert [(row["room"], row["temperature"]) for row in found["rooms"]] == [("hall", 21.5)]

    done = program.run("status", env=gpus.env)
    assert (done.returncode, "\x1b" in done.stdout) == (0, False)
    assert re.search(r"^batch +up +8 +3 +50 / 88 +57% +- +6 +98", done.stdout, re.M)
    assert re.search(r"^a3,c08,s\[1-2\] +down .* rack 7 power", done.stdout, re.M)
    assert re.search(r'^c06 +draining .* DIMM B2 \| ticket=4711, "urgent', done.stdout, re.M)


def test_its_own_state_needs_no_source_and_no_server(program, tmp_path):
    influx = f'[influxdb]\nurl = "http://127.0.0.1:{free_port()}"\ndatabase = "d"\n'
    program.configure(influx + room(f"echo >> {tmp_path}/asked; cat {tmp_path}/reading"))
    assert "No round is recorded" in program.run("status", "--own").stdout
    (tmp_path / "reading").write_text("21")
    program.run("--once")
    (tmp_path / "reading").write_text("[bold]\x1b[2Jboiling")
    program.run("--once")

    own = json.loads(program.run("status", "--own", "--json").stdout)["exporter"]
    (hall,) = own["collectors"]
    assert (hall["collector"], hall["state"], bool(hall["last_success"])) == ("room hall", "failing", True)
    assert (own["delivery"]["ok"], own["delivery"]["last_delivery"]) == (False, None)
    assert own["delivery"]["backlog_points"] > 0
    shown = program.run("status", "--own").stdout
    assert "[bold]?[2Jboiling" in shown
    assert "Delivery is failing: cannot reach" in shown
    assert (tmp_path / "asked").read_text() == "\n\n"
    assert program.run("status").returncode == 1


def test_an_exporter_that_has_stopped_is_not_shown_as_well(program, database):
    program.configure(database.config + room("echo 21"))
    program.run("--once")
    path = program.state_dir / "health.json"
    health = json.loads(path.read_text())
    health["data"]["room hall"]["last_round"] -= 3600
    path.write_text(json.dumps(health))
    assert re.search("^room hall +silent", program.run("status", "--own").stdout, re.M)


def test_a_collector_that_left_the_config_is_not_shown_as_silent(program, database):
    def states():
        rows = json.loads(program.run("status", "--own", "--json").stdout)["exporter"]["collectors"]
        return {row["collector"]: row["state"] for row in rows}

    hall, attic, cellar = (room("echo 21").replace("hall", name) for name in ("hall", "attic", "cellar"))
    program.configure(database.config + hall + attic + cellar)
    program.run("--once")
    path = program.state_dir / "health.json"
    health = json.loads(path.read_text())
    for row in health["data"].values():
        row["last_round"] -= 3600
    path.write_text(json.dumps(health))
    program.configure(database.config)  # another config than the exporter's hides no stopped exporter
    assert set(states().values()) == {"silent"}

    program.configure(database.config + hall)
    program.run("--once")
    program.configure(database.config + hall + cellar)
    assert states() == {"room hall": "ok", "room cellar": "silent"}


@pytest.mark.parametrize(("text", "words"), [('{"vers', "is damaged"), ('{"version": 2, "data": 1}', "upgrade")])
def test_a_record_that_cannot_be_read_is_not_taken_for_none(program, text, words):
    program.configure(room("echo 21"))
    program.state_dir.mkdir()
    (program.state_dir / "health.json").write_text(text)
    done = program.run("status", "--own")
    assert (done.returncode, words in done.stdout, "No round" in done.stdout) == (1, True, False)


def test_the_demo_shows_its_idle_jobs(program):
    before = time.time()
    found = json.loads(program.run("--demo", "status", "--json").stdout)
    assert {row["state"] for row in found["exporter"]["collectors"]} == {"ok"}
    wasteful = {
        (str(job.id), len(job.gpus) - len(job.busy), len(job.gpus)): job.start
        for moment in (before, time.time())
        for job in jobs.running(moment)
        if job.gpus != job.busy
    }
    running = {str(job.id) for job in jobs.running(time.time())}
    # A few times a day one has only just begun, and is not idle yet.
    settled = {job for job, start in wasteful.items() if start < before - 180 and job[0] in running}
    shown = {(job["job"], job["idle_gpus"], job["job_gpus"]) for job in found["idle_jobs"]}
    assert settled <= shown <= set(wasteful)


def test_the_demo_shows_its_hung_job_with_the_evidence(program):
    (job,) = (job for job in jobs.running(time.time()) if job.hung)
    if not job.start + 1900 < time.time() < job.end - 300:
        pytest.skip("the demo's hung job is replaced on Monday at midnight")
    (row,) = json.loads(program.run("--demo", "status", "--json").stdout)["stalled_jobs"]
    assert (row["job"], row["stalled_gpus"], row["memory_utilization"]) == (str(job.id), len(job.gpus), 0)
    assert row["stalled_for"] >= 1800 and row["power_draw"] < row["power_limit"] / 4
    assert str(job.id) in program.run("--demo", "status").stdout.partition("Jobs that may be hung")[2]


@pytest.mark.parametrize("command", ["status", "check"])
@pytest.mark.parametrize(("no_color", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
@pytest.mark.slow
def test_a_terminal_gets_colour_unless_it_asks_for_none(command, no_color, coloured):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | no_color
    with subprocess.Popen([COMMAND, "--demo", command], stdout=theirs, env=env), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := terminal.read(65536):
                shown += data
    assert b"slurm" in shown
    assert (b"\x1b[32m" in shown) is coloured


def nagios(program, *options):
    done = program.run("status", "--check", *options)
    (line,) = done.stdout.splitlines()
    assert line.startswith(f"CLUSTER-EXPORTER {('OK', 'WARNING', 'CRITICAL', 'UNKNOWN')[done.returncode]} - ")
    assert done.stderr == "" and line.count("|") == (done.returncode < 3)
    return done.returncode, line


def test_the_check_follows_the_exporter_and_asks_no_source(program, database, tmp_path):
    program.configure(database.config + room(f"echo >> {tmp_path}/asked; cat {tmp_path}/reading"))
    assert nagios(program)[0] == 3
    (tmp_path / "reading").write_text("21")
    program.run("--once")
    figures = "collectors_ok=1;;;0;1 backlog_points=0 refused_points=0 lost_points=0c"
    assert nagios(program) == (0, f"CLUSTER-EXPORTER OK - collecting room hall | {figures}")
    (tmp_path / "reading").write_text("a|b\nc")
    program.run("--once")
    status, line = nagios(program)
    assert (status, "room hall is failing" in line) == (2, True)
    assert program.run("status", "--own").returncode == 0
    assert (tmp_path / "asked").read_text() == "\n\n"


def test_the_check_is_critical_for_a_stopped_exporter_and_for_failed_delivery(program):
    program.configure(f'[influxdb]\nurl = "http://127.0.0.1:{free_port()}"\ndatabase = "d"\n' + room("echo 21"))
    program.run("--once")
    path = program.state_dir / "health.json"
    health = json.loads(path.read_text())
    health["data"]["room hall"]["last_round"] -= 3600
    path.write_text(json.dumps(health))
    status, line = nagios(program)
    assert (status, "room hall is silent; delivery is failing: cannot reach" in line) == (2, True)


def test_the_check_warns_of_refused_points(program, database):
    database.write(['room_temperature,room=hall value="warm"'])
    program.configure(database.config + room("echo 21"))
    program.run("--once")
    status, line = nagios(program)
    assert (status, "refused_points=1" in line) == (1, True)


def test_the_check_warns_of_a_backlog_that_stays(program, database):
    program.configure(database.config + room("echo 21"))
    program.run("--once")
    for age, status in ((10, 0), (3600, 1)):
        (program.state_dir / f"spool/{9999 - age:012}-{int(time.time()) - age}-5-9-aa.v1.ns.lp.gz").touch()
        assert nagios(program)[0] == status


def test_a_check_that_cannot_be_made_is_unknown_and_not_critical(program):
    assert nagios(program, "--json")[0] == 3
    program.configure("intervall = 5")
    status, line = nagios(program)
    assert (status, "did you mean interval" in line) == (3, True)


def test_irregular_node_names_are_folded_and_none_is_lost():
    names = [f"r{at % 71}n{at * 7 % 997:02}{'.ib' * (at % 2)}" for at in range(300)] + ["login", "n1", "n01", "n2"]
    assert sorted(NodeSet(fold(names))) == sorted(names)
    assert fold(["r1n1", "r1n2", "r2n1", "r2n2"]) == "r1n[1-2],r2n[1-2]"


def test_a_folder_as_the_config_is_unknown_to_the_check(program, tmp_path):
    assert nagios(program, "--config", str(tmp_path))[0] == 3
