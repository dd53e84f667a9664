"""The daemon, cron and `import` each store what history.expected lists, from a real slurmdbd."""

import pytest

from tests.support.program import eventually
from tests.support.slurm.history import LAST_END, OCTOBER, ZURICH, check_jobs, check_report, config, report

IMPORT = ("import", "--since", "2025-09-29", "--until", "2025-11-02")
SINCE = 'since = "2025-09-29"\n'


def has_october(database):
    return database.query(f"SELECT * FROM slurm_accounting WHERE time > {LAST_END}s LIMIT 1")


def everything(database):
    names = "slurm_job, slurm_usage, slurm_usage_user, slurm_accounting"
    return database.query(f"SELECT * FROM {names} WHERE time >= {OCTOBER[0]}s AND time <= {LAST_END + 1}s")


def test_the_daemon(history, program, database):
    program.configure(config(history, database, SINCE + 'interval = "1s"\ntimeout = "20s"'))
    daemon = program.start()
    eventually(lambda: has_october(database), seconds=120)
    assert daemon.stop() == 0
    check_jobs(database, history.release)
    check_report(program)


def test_cron_and_then_an_import_that_changes_nothing(history, program, database):
    program.configure(config(history, database, SINCE + 'timeout = "14s"'))
    log = ""
    for _ in range(20):
        done = program.run("--once")
        assert done.returncode == 0, done.stderr
        log += done.stderr
        if has_october(database):
            break
    check_jobs(database, history.release)
    check_report(program)
    before = everything(database)
    assert program.run(*IMPORT).returncode == 0
    assert everything(database) == before


@pytest.fixture(scope="module")
def imported(history, influxdb, tmp_path_factory):
    from tests.support.program import Program

    program, database = Program(tmp_path_factory.mktemp("imported")), influxdb.new_database()
    # Node c01 is down for six hours of October 6, and a1 is drained from 22:30 on the last day.
    history.dbd.sql("""
        update lab_event_table set time_start = 1756684800 where node_name = '';
        insert into lab_event_table (node_name, state, time_start, time_end, tres, reason, cluster_nodes) values
          ('c01', 1, 1759730400, 1759752000, '1=16', 'x', ''), ('a1', 514, 1761946200, 1761960000, '1=32', 'x', '')""")
    program.configure(config(history, database, "price_per_kwh = 0.5\nprice_per_gpu_hour = 2\nco2_grams_per_kwh = 100"))
    done = program.run(*IMPORT, env={"STATE_DIRECTORY": program.state_dir})
    assert done.returncode == 0, done.stderr
    assert done.stdout == "Stored 29 jobs and the hourly usage from 2025-09-29 00:00 UTC to 2025-11-02 00:00 UTC.\n"
    assert "1 job running far past the time limit (125)" in done.stderr
    yield program, database
    influxdb.query(f"DROP DATABASE {database.name}")


def test_import(history, imported):
    program, database = imported
    check_jobs(database, history.release)
    check_report(program)


def test_what_else_is_stored_about_a_run(imported):
    jobs = {row["job"]: row for row in imported[1].query("SELECT * FROM slurm_job")}
    wanted = {
        "102": {"exit_code": 2, "exit_signal": 0, "time_limit": 3600, "qos": "normal", "partition": "batch"},
        "105": {"exit_code": None, "start": None, "node_list": None, "memory": None, "nodes": 0},
        "108": {"qos": "scavenger"},
        "117": {"gpu_type": "a100", "billing": 80, "memory": 2**37, "cpu_time": 144000, "partition": "gpu"},
        "119": {"node_list": "c[01-04]", "nodes": 4, "memory_peak": 2**37},
        "120": {"job_name": "a|b, c=d é"},
        "121": {"job_name": "two␊999|lines"},
    }
    assert {job: {key: jobs[job][key] for key in fields} for job, fields in wanted.items()} == wanted


def test_the_other_figures_of_the_report(imported):
    rows = report(imported[0], "--month", "2025-10")
    outcomes = {key.removeprefix("jobs_"): value for key, value in rows["biology"].items() if "jobs_" in key and value}
    assert outcomes == {"completed": 5, "failed": 2, "out_of_memory": 1, "cancelled": 1, "preempted": 1}
    physics, teaching = rows["physics"], rows["teaching"]
    # Its twelve eligible waits: 0, 120, 300, 600, 600, 900, 900, 1200, 2700, 3600, 3600 and 7200.
    assert (physics["wait_median_seconds"], physics["wait_p90_seconds"]) == (900, 3600)
    # Of its jobs, only 120 and 123 were measured: one CPU for an hour at 95%, and two for half an hour at 25%.
    assert (teaching["cpu_efficiency_percent"], teaching["memory_efficiency_percent"]) == (60, 25)
    assert (physics["energy_kwh"], physics["cost"], physics["co2_kg"]) == (19, 19 * 0.5 + 43 * 2, 1.9)
    assert (teaching["energy_kwh"], teaching["co2_kg"], teaching["idle_gpu_hours"]) == (None, None, None)
    by_partition = report(imported[0], "--month", "2025-10", "--by", "partition")
    assert by_partition["gpu"]["cpu_hours"] == 16 * 10 + 2 * 3 + 12 * 3


def sreport(lab, words, start, end):
    text = lab.shell(f"sreport -nP -t seconds cluster {words} Start={start} End={end}", TZ="UTC0")
    return [line.split("|") for line in text.splitlines()]


def test_each_hour_and_the_time_out_of_service_equal_sreport(history, imported):
    """116 is suspended from 09:02 to 11:02."""
    program, database = imported
    history.dbd.roll_up(1759276800, 1761955200)
    for hour in range(8, 15):
        start, end = (f"2025-10-11T{at:02}:00" for at in (hour, hour + 1))
        (stored,) = database.query(f"SELECT sum(cpu_seconds) FROM slurm_usage WHERE time = '{start}:00Z'")
        theirs = sreport(history, "AccountUtilizationByUser format=Account,Used", start, end)
        assert stored["sum"] == sum(int(used) for account, used in theirs if account == "root"), start
    ((down, whole),) = sreport(history, "utilization format=Down,Reported", "2025-10-01", "2025-11-01")
    assert int(down) == 16 * 6 * 3600 + 32 * 2.5 * 3600
    row = report(program, "--month", "2025-10", env={"TZ": "UTC"})["physics"]
    assert row["cluster_availability_percent"] == round(100 - 100 * int(down) / int(whole), 2) < 100


@pytest.mark.parametrize(
    ("options", "zone", "hours"),
    [
        # 101 starts at 08:10 on 8 CPUs, and 102 runs from 09:00:30 to 09:30:30 on 4.
        (("--since", "2025-10-02 08:05", "--until", "2025-10-02T09:15:30"), "UTC", {"daemon": 8 * 65.5 / 60, "bin": 1}),
        (("--since", "2025-10-02 09:40", "--until", "2025-10-02 09:55"), "UTC", {"daemon": 2}),
        # The runaway has no end, and 126 starts at 20:00 on 12 CPUs.
        (("--since", "2025-11-01", "--until", "2025-11-01 02:00"), "Asia/Kolkata", {"bin": 2, "sys": 6}),
    ],
)
def test_a_window_may_cut_an_hour(imported, options, zone, hours):
    rows = report(imported[0], *options, "--by", "user", env={"TZ": zone})
    assert {name: row["cpu_hours"] for name, row in rows.items()} == pytest.approx(hours)


def test_it_says_which_part_has_no_data(imported):
    program = imported[0]
    assert "no data" not in program.run("report", "--month", "2025-10", env=ZURICH).stdout
    sentence = "There is no data for 28 d of these 30 d: from 2025-09-01 00:00 UTC to 2025-09-29 00:00 UTC."
    assert sentence in program.run("report", "--month", "2025-09").stdout
    assert sentence in program.run("report", "--month", "2025-09", "--format", "html").stdout
    assert sentence in program.run("report", "--month", "2025-09", "--format", "csv").stderr
    done = program.run("report", "--month", "2025-08", "--format", "json")
    assert (done.returncode, done.stdout) == (0, "[]\n") and "import --since 2025-08-01" in done.stderr
