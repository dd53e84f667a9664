"""Jobs of a real slurmdbd, with spelled-out points in a real InfluxDB."""

import pytest

from tests.support.job_command import rows, text, words
from tests.support.servers.launch import free_port
from tests.support.standins.influx_releases import THREE, InfluxDB2, on

GB = 2**30
START_117, START_119 = 1760263200, 1760431500  # ten hours on four GPUs of a1, and three hours on c[01-04]


def usage(node, cpus, gb, *, minutes=180, job=119, start=START_119, more=""):
    return [
        f"job_usage,node={node},slot=0 job_id={job}i,cpus=16i,cpu_seconds={cpus * 60.0 * minute},cpus_used={cpus:f},"
        f"memory={gb * GB}i,memory_peak={gb * GB}i{more} {(start + 60 * minute) * 10**9}"
        for minute in range(1, minutes + 1)
    ]


def gpu(idx, utilization, *, job="117", stalled=0):
    """A point each ten minutes, and the one period that covers the run."""
    series, end = f"node=a1,idx={idx},view=node", START_117 + 36000
    who = f'job="{job}",user="daemon",account="physics",partition="gpu",job_start={START_117}i,job_gpus=4i'
    who += f',uuid="GPU-{idx}"'
    period = (
        f"since={START_117},seen_seconds=36000,idle_seconds={0 if utilization else 36000},instant_idle_seconds=0,"
        f"stalled_seconds={stalled},utilization_seconds={36000 * utilization},energy=3600000,energy_estimated=0,"
        f"memory_peak={20 * GB}i,memory_total={80 * GB}i"
    )
    now = f'state="busy",utilization={utilization},power_draw=100,memory_used={20 * GB}i,sm_activity={utilization / 2}'
    return [
        *(f"gpu_job,{series} {who},{now} {at * 10**9}" for at in range(START_117 + 600, end, 600)),
        f"gpu_job_summary,{series} {who},{period} {end * 10**9}",
    ]


@pytest.fixture
def stored(history, program, database):
    program.configure(database.config + history.config)
    return database.write


def idle_ranks():
    lines = usage("c01", 15, 8, more=",oom_kills=0i,io_pressure=40")
    return lines + [line for node in ("c02", "c03", "c04") for line in usage(node, 0.01, 1)]


def test_an_idle_rank_stands_out(stored, program):
    stored(idle_ranks())
    stored([line.replace("slot=0", "slot=1") for line in usage("c02", 9, 50, job=5)])  # a neighbour
    page = words(text(program, "119"))
    assert "c01 16 15 8 GB c02 16 0.01 1 GB idle c03" in page and "Memory 256 GB 11 GB at most 4%" in page
    assert "On c01, some of its tasks waited for I/O 40% of the time." in page
    assert "3 of its 4 nodes did almost nothing" in page and "--nodes=1" in page and "--mem=10G" in page
    assert "sacct counts 128 GB of memory" in page and "InfluxDB has no" not in page


@pytest.mark.parametrize("minutes", [0, 60], ids=["has no exporter", "was read for a third of the run"])
def test_no_node_is_called_idle_if_one(stored, program, minutes):
    stored([line for line in idle_ranks() if "c04" not in line] + usage("c04", 0.01, 1, minutes=minutes))
    page = words(text(program, "119"))
    assert "idle" not in page and "almost nothing" not in page and "Memory 256 GB 128 GB at most 50%" in page
    assert ("no CPU and memory readings of all of its nodes" in page) == (not minutes)


def test_each_gpu_and_what_hit_it(stored, program):
    stored([*gpu(0, 80), *gpu(1, 0), *gpu(2, 0), *gpu(3, 0), *usage("a1", 4, 9, minutes=600, job=117, start=START_117)])
    at = (START_117 + 3600) * 10**9
    stored(
        [
            f"gpu_xid,node=a1,uuid=GPU-0,code=79 events=1i,critical=1i {at}",
            f"gpu_xid,node=a1,uuid=GPU-1,code=13 events=2i,critical=0i {at}",
            f"gpu_xid,node=a1,uuid=GPU-2,code=48 events=1i,critical=1i {(START_117 - 1) * 10**9}",
            f"gpu_xid,node=a1,uuid=GPU-9,code=48 events=1i,critical=1i {at}",
            *(f"gpu_card,node=a1,uuid=GPU-0 throttled_thermal={int(n < 30)}i {at + n * 60 * 10**9}" for n in range(60)),
        ]
    )
    (row,) = rows(program, "117")
    assert [(one["idx"], one["utilization_percent"]) for one in row["gpu_use"]] == [(0, 80), (1, 0), (2, 0), (3, 0)]
    assert (row["gpu_utilization_percent"], row["gpu_energy_kwh"], row["memory_peak_bytes"]) == (20, 4, 9 * GB)
    assert row["events"] == [
        "GPU a1:1 reported Xid 13 2 times, first at 2025-10-12 11:00 UTC. A program can cause that.",
        "GPU a1:0 reported Xid 79 at 2025-10-12 11:00 UTC. That points at the hardware: tell your administrators.",
        "GPU a1:0 was slowed by heat for about 30 min.",
    ]
    page = words(text(program, "117"))
    assert "a1:0 80% 40% 20 of 80 GB 100 W - a1:1 0% 0% 20 of 80 GB 100 W 10 h" in page
    assert "It used 1 of 4 GPUs" in page and "--gpus-per-node=1" in page


def test_the_same_figures_once_the_raw_points_have_expired(history, program, places):
    """c02 works in the run's first 15 minutes, which end an hour, so a plain mean of hours would be too high."""
    c02 = usage("c02", 9, 1, minutes=15) + usage("c02", 0.5, 1)[15:]
    unfinished = gpu(1, 30)[-2].replace(" job=", f" since={START_117},seen_seconds=35400,idle_seconds=0,job=")
    hot = [
        f"gpu_card,node=a1,uuid=GPU-0 throttled_thermal={int(n < 30)}i {(START_117 + 3600 + n * 60) * 10**9}"
        for n in range(60)
    ]
    places.write([*(line for line in idle_ranks() if "c02" not in line), *c02, *gpu(0, 80), unfinished, *hot])
    program.configure(places.database.config + history.config)
    before = [rows(program, job)[0] for job in ("117", "119")]
    for start in (START_117, START_119):
        places.roll_up(start // 3600 * 3600, start // 3600 * 3600 + 11 * 3600)
    places.expire()
    program.configure(places.config + history.config)
    after = [rows(program, job)[0] for job in ("117", "119")]
    assert (after[0]["gpu_use"], len(after[0]["gpu_use"])) == (before[0]["gpu_use"], 2)
    assert after[0]["events"] == ["GPU a1:0 was slowed by heat for about 30 min."]
    assert after[1]["node_use"] == [pytest.approx(node, abs=0.02) for node in before[1]["node_use"]]
    assert after[1]["node_use"][1]["cpus_used"] == pytest.approx((15 * 9 + 165 * 0.5) / 180, rel=0.01)
    assert (after[1]["advice"], "hourly means" in text(program, "119")) == (before[1]["advice"], True)


def test_a_hung_job_is_told_only_that(stored, program):
    stored([line for idx in range(4) for line in gpu(idx, 100, stalled=30000)])
    (sentence,) = rows(program, "117")[0]["advice"]
    assert sentence.startswith("It may have hung: for 8 h 20 min")


def test_the_gpus_of_another_job_or_cluster_are_not_its_own(stored, program):
    stored([*gpu(0, 0, job="1170"), *(line.replace(",node=", ",cluster=other,node=") for line in gpu(1, 0))])
    assert rows(program, "117")[0]["gpu_use"] == [] and "no readings of its GPUs" in text(program, "117")


def test_an_oom_kill_that_the_job_survived(stored, program):
    stored(usage("c01", 15, 8, more=",oom_kills=2i"))
    page = text(program, "119")
    assert "On c01, a process was killed for lack of memory 2 times." in page and "--mem=128G" in page


def test_the_page_has_the_time_lines(stored, program, browser, tmp_path):
    stored([*gpu(0, 80), *gpu(1, 0), *usage("a1", 4, 9, minutes=600, job=117, start=START_117)])
    (tmp_path / "job.html").write_text(text(program, "117", "--format", "html"))
    browser.open(tmp_path / "job.html")
    shown = browser.evaluate("document.body.innerText")
    charts = ("Busy CPUs", "Memory in GB", "GPU utilization", "GPU SM activity", "GPU memory", "GPU power")
    assert [title for title in charts if title not in shown] == []
    assert browser.evaluate("document.querySelectorAll('svg').length") == len(charts)
    assert (browser.errors, browser.requests) == ([], [(tmp_path / "job.html").as_uri()])


@on(InfluxDB2, *THREE)
def test_later_influxdb_releases_give_the_same_page(stored, history, program, server):
    lines = [*idle_ranks(), *gpu(0, 80), *gpu(1, 0)]
    stored(lines)
    expected = [text(program, job) for job in ("117", "119")]
    server.write("cluster", lines)
    program.configure(server.config("cluster") + history.config)
    assert [text(program, job) for job in ("117", "119")] == expected and "a1:1" in expected[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('url = "http://127.0.0.1:{port}"\ndatabase = "d"', "refused"),
        ('url = "{url}"\ndatabase = "absent"', "absent"),
        ('url = "{url}"\ndatabase = "d"\nusername = "u"\npassword_file = "/nowhere/password"', "for a read login"),
    ],
)
def test_without_access_to_influxdb_it_shows_what_slurm_knows(history, program, influxdb, keys, cause):
    program.configure(f"[influxdb]\n{keys.format(port=free_port(), url=influxdb.url)}\n{history.config}")
    page = words(text(program, "119"))
    assert "CPUs 64 48 on average 75%" in page and cause in page.partition("This is only what Slurm knows")[2]


def test_a_read_login_is_enough(stored, history, program, database):
    stored(idle_ranks())
    logins = 'username = "w"\npassword_file = "/nowhere"\nread_username = "r"\nread_password = "open"\n'
    program.configure(database.config + logins + history.config)
    assert len(rows(program, "119")[0]["node_use"]) == 4
