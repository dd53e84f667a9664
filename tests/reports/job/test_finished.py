"""Finished jobs from a real slurmdbd, with no InfluxDB."""

from datetime import datetime

import pytest

from tests.support.job_command import rows, text, words
from tests.support.slurm.history import JOBS

_KEYS = {"job": "job", "user": "user", "account": "account", "wait": "wait_seconds", "run": "run_seconds"}
_KEYS |= {"cpu%": "cpu_efficiency_percent", "mem%": "memory_efficiency_percent"}


@pytest.fixture
def job(history, program):
    program.configure(history.config)
    return lambda job, *options: text(program, job, *options)


def test_every_run_agrees_with_the_expected_table(job, program):
    for id in sorted({run["job"][:3] for run in JOBS}):
        wanted = sorted((run for run in JOBS if run["job"][:3] == id), key=lambda run: (run["submit"], run["job"]))
        found = rows(program, id)
        assert len(found) == len(wanted), id
        for row, run in zip(found, wanted, strict=True):
            assert {key: row[name] for key, name in _KEYS.items()} == {key: run[key] for key in _KEYS}
            assert (row["state"].upper(), datetime.fromisoformat(row["end"]).timestamp()) == (run["state"], run["end"])
            assert row["energy_kwh"] == (run["joules"] and pytest.approx(run["joules"] / 3.6e6))
            assert not row["start"] or (row["cpus"], row["gpus"]) == (run["cpus"], run["gpus"])


def test_the_request_stands_beside_the_use(job):
    page = words(job("117"))
    assert "User daemon, account physics" in page and "after a wait of 2 h." in page
    assert "CPUs 16 4 on average 25%" in page and "Memory 128 GB 32 GB at most 25%" in page and "GPUs 4 (a100)" in page
    assert "15 kWh" in page and "try --mem=40G" in page and "--cpus-per-task=5" in page
    assert "This is only what Slurm knows" in page and "there is no config with [influxdb]" in page


@pytest.mark.parametrize(
    ("id", "expected"),
    [
        ("102", ["failed with exit code 2", "None: a run that ended early"]),
        ("103", ["ran out of time", "try --time=06:00:00"]),
        ("104", ["ran out of memory", "try --mem=4G"]),
        ("105", ["It never started", "CPUs 16 Memory 32 GB"]),
        ("107", ["Every run with this id", "node_fail", "It needed 5 h of 1 d: try --time=08:00:00"]),
        ("101", ["(reused): completed", "User bin", "101 daemon completed"]),
        ("109", ["Array 109", "3 cancelled, 2 completed, 1 failed", "Each task asks for 2 CPUs, 4 GB"]),
        ("109_[4-6%2]", ["Array 109"]),
        ("109_2", ["Job 109_2", "CPUs 2 1 on average 50%"]),
        ("113", ["Job 113+0", "Job 113+1"]),
        ("121", ["CPUs 2 - - Memory 2 GB - -"]),
        ("122", ["--mem=3G"]),
        ("124", ["None: there is too little data."]),
        ("100", ["Nothing in these figures calls for a change"]),
        ("125", ["The controller does not know this job any more"]),
    ],
)
def test_each_kind_of_job(job, id, expected):
    page = words(job(id))
    assert [part for part in expected if part not in page] == [], page


def test_an_arrays_advice_also_fits_the_task_that_failed(job, history):
    task = "{} bin biology {} 2025-11-08T08:00Z 1m {}h c01 cpu=1,mem=64G id_array_job=200 id_array_task={}\n"
    task += "  batch 0 1h c01 1 1h {}G {}G\n"
    runs = [("COMPLETED", 1, 2), ("COMPLETED", 2, 4), ("FAILED", 4, 8)]
    history.dbd.add_jobs(
        "".join(task.format(200 + at, state, hours, at, gb, gb) for at, (state, hours, gb) in enumerate(runs))
    )
    page = job("200")
    assert "try --mem=10G" in page and "try --time=06:00:00" in page


def test_one_task_or_component_comes_alone(job, program):
    assert [[row["job"] for row in rows(program, id)] for id in ("109_1", "113+1", "111")] == [
        ["109_1"],
        ["113+1"],
        ["109_2"],
    ]


def test_a_name_stays_text(job, history, program, browser, tmp_path):
    name = "</title><script>window.ran=1</script><b>\x1b[2J&amp;"
    history.dbd.sql(f"update lab_job_table set job_name = '{name}' where id_job = 123")
    assert "\x1b" not in job("123") and job("121").partition("\n")[0].endswith("999|lines): completed")
    assert [rows(program, id)[0]["name"] for id in ("120", "123")] == ["a|b, c=d é", name]
    (tmp_path / "job.html").write_text(job("123", "--format", "html"))
    browser.open(tmp_path / "job.html")
    assert "<script>window.ran=1</script><b>" in browser.evaluate("document.querySelector('h1').textContent")
    assert (browser.evaluate("window.ran"), browser.errors) == (None, [])


def test_an_unknown_job(job, program):
    done = program.run("job", "999")
    assert (done.returncode, done.stdout) == (1, "") and "Slurm shows you no job 999" in done.stderr


def test_private_data_hides_the_jobs_of_others_though_influxdb_has_them(history, program, database):
    program.configure(database.config + history.config)
    database.write(["job_usage,node=c07,slot=0 job_id=100i,cpu_seconds=1,memory=1i 1759260000000000000"])
    history.dbd.restart("PrivateData=jobs\n")
    try:
        done = program.run("job", "100", env={"SLURM_JWT": history.token("games")})
        assert (done.returncode, done.stdout) == (1, "") and "PrivateData" in done.stderr
        assert [node["node"] for node in rows(program, "100", {"SLURM_JWT": history.token("bin")})[0]["node_use"]] == [
            "c07"
        ]
    finally:
        history.dbd.restart()


def test_while_slurmdbd_is_down_the_controller_still_tells(job, history, program):
    id = history.shell("start -A physics --uid=daemon -c 2; squeue -h -o %A").strip()
    history.dbd.stop()
    try:
        page, done = words(job(id)), program.run("job", "100")
    finally:
        history.dbd.start()
        history.shell(f"scancel {id}")
    assert "running" in page and "CPUs 2" in page and "Slurm's figures for CPU time and memory are missing" in page
    assert done.returncode == 1 and "cannot find job 100" in done.stderr and "slurmdbd" in done.stderr


@pytest.mark.parametrize("id", ["abc", "0", "12;id", "1,2", "7.batch", "9" * 10, "", "-5"])
def test_what_is_no_job_id(program, id):
    done = program.run("job", "--", id)
    assert done.returncode == 2 and "is not a job id: write one like 1234" in done.stderr
