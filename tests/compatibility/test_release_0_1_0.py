"""What release 0.1.0 offered still works, and what it stored still opens. That release itself wrote the test data."""

import json
import shutil
import time
from pathlib import Path

import pytest

from tests.collectors.gpu_jobs.scene import Scene, gres
from tests.compatibility.interface import json_keys, offered
from tests.support.program import one
from tests.support.servers.slurm import GROUPS, expected_lines

RELEASE = Path(__file__).with_name("testdata") / "0.1.0"
PROMISED = set((RELEASE / "interface.txt").read_text().splitlines())
CELLAR = '[[room]]\nname = "cellar"\nsource = "command"\ncommand = ["echo", "19.5"]\n'


@pytest.fixture
def state(program):
    """After 15 minutes of an idle job, a round with one refused line, and a round during an outage."""
    return shutil.copytree(RELEASE / "state", program.state_dir)


def test_its_flags_config_keys_measurements_and_python_names_are_there():
    assert {line for line in PROMISED if not line.startswith("json")} - offered() == set()


def test_its_json_keys_are_there(program, database):
    def keys(label, *words):
        return set(json_keys(label, json.loads(program.run(*words).stdout)))

    now = int(time.time())
    fields = f'job="1",job_start={now}i,job_gpus=1i,since={now - 60},seen_seconds=60,idle_seconds=0'
    database.write([f"gpu_job_summary,node=g1,idx=0,view=node {fields}"])
    program.configure(database.config)
    found = keys("status", "--demo", "status", "--json") | keys("status", "status", "--own", "--json")
    for by in ("job", "user", "account"):
        found |= keys(f"waste-by-{by}", "waste", "--by", by, "--format", "json")
    assert {line for line in PROMISED if line.startswith("json")} - found == set()


def test_its_spool_is_delivered_with_the_refused_line(program, database, state):
    program.configure(database.config)
    assert program.run("spool", "--resend").returncode == 0
    stored = [(row["room"], row["value"]) for row in database.query("SELECT * FROM room_temperature, room_humidity")]
    assert sorted(stored) == [("cellar", 18.5), ("cellar", 40), ("hall", 21.5), ("hall", 40)]


def test_its_counters_health_and_logged_failures_go_on(program, database, state):
    program.configure(database.config + CELLAR)
    own = json.loads(program.run("status", "--own", "--json").stdout)["exporter"]
    assert own["collectors"][0].items() >= {"collector": "room cellar", "last_success": 1798215724}.items()
    assert (own["delivery"]["stored"], own["delivery"]["refused"], own["delivery"]["ok"]) == (5, 1, False)
    assert "delivery: back to normal" in program.run("--once").stderr


def test_its_idle_job_stays_idle_and_is_not_asked_about_again(state):
    scene = Scene(state)
    scene.start(1, gres(0))
    fields = one(scene.round(960), "gpu_job")
    assert (fields["state"], fields["idle_seconds"], fields["energy"], scene.asked) == ("idle", 960, 960 * 60, [])
    assert "utilization_seconds" not in fields  # its mean would count the earlier time as 0%


def test_its_netatmo_token_is_used(program, netatmo, state):
    netatmo.account.first_token = "5c81|6ed31baeb7960334b91a8db32d0c5233"  # in the config, and dead
    netatmo.account.refresh = "5c81|717b6543b9bc5f1bed7b8812343824e4"
    next(state.glob("netatmo-*-poll.json")).unlink()
    program.configure(netatmo.config())
    assert (program.run("--once").returncode, netatmo.refreshes) == (0, 1)


def test_its_capture_replays(program):
    program.configure(f'[slurm]\nsource = "replay"\ndirectory = "{RELEASE / "capture"}"\n{GROUPS}')
    assert {line.rpartition(" ")[0] for line in program.run("--once").stdout.splitlines()} >= set(expected_lines())


def test_its_recording_gives_a_report(program, tmp_path):
    root = shutil.copytree(RELEASE / "recordings", tmp_path / "recordings")
    done = program.run("monitor", "finalize", "run_20261225_162205", env={"RESOURCE_MONITOR_DATA_ROOT": root})
    report = (root / "gpu_monitor_bundle_run_20261225_162205/report.html").read_text()
    assert done.returncode == 0 and "sleep 1" in report and 'id="utilization" class="">40 %' in report


def test_its_shards_resume(program, gpus, tmp_path):
    gpus.cards(2)
    (tmp_path / "out/shard_0").mkdir(parents=True)
    shutil.copy(RELEASE / "shards.json", tmp_path / "out")
    done = program.run("shard", "--resume", "--range", "0-9", "--out", "out", "touch", "{seeds}", env=gpus.env)
    assert (done.returncode, [path.name for path in tmp_path.glob("?-?")]) == (0, ["5-9"])
