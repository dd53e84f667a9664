import re
import tomllib

import pytest

from tests.support.servers.slurm import GROUPS
from tests.support.standins.netatmo import STATIONS
from tests.support.standins.nvml import LOST, UNKNOWN


def test_it_says_what_each_source_has_and_writes_nothing(program, small, database, netatmo, gpus):
    gpus.cards(2)
    program.configure(database.config + small.config + GROUPS + '[gpu]\nnode_name = "x1"\n' + netatmo.config("hall"))
    done = program.run("check", env=gpus.env)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for words in (
        "slurm: 14 nodes with 272 CPUs and 17 GPUs in 4 partitions; 10 jobs running, 100 pending",
        "gpu: 2 cards on x1",
        "room hall: 21.5 °C, 40 % humidity",
        "takes writes to database",
    ):
        assert re.search(f"^ok .*{words}", done.stdout, re.M), done.stdout
    assert 'module = "Indoor"  # 21.5 °C' in done.stdout
    assert re.search(r"covers an outage of about [\d,]+ hours", done.stdout)
    assert database.query("SHOW MEASUREMENTS") == []
    assert {path.name.partition("-")[0] for path in program.state_dir.iterdir()} == {"netatmo"}


def test_each_failure_has_its_cause_and_mend(program, influxdb, netatmo, tmp_path):
    influx = f'[influxdb]\nurl = "{influxdb.url}"\ndatabase = "absent"\n'
    program.configure(f'{influx}[slurm]\nbin_dir = "{tmp_path}"\n' + netatmo.config("hall", "Indor"))
    done = program.run("check")
    assert done.returncode == 1
    assert re.search("^failed +slurm: .*squeue was not found: set bin_dir", done.stdout, re.M)
    assert re.search('^failed +room hall: no sensor is named "Indor"', done.stdout, re.M)
    assert 'module = "Indoor"' in done.stdout
    assert """influx -execute 'CREATE DATABASE "absent"'""" in done.stdout


def test_an_offered_sensor_can_be_pasted_into_the_config(program, netatmo):
    name = 'Kälte 19" rack\\top'
    netatmo.account.devices[STATIONS][0]["module_name"] = name
    program.configure(netatmo.config("hall", "Office"))
    offered = re.findall("module = .*", program.run("check").stdout)
    assert {"module": name} in map(tomllib.loads, offered)


def test_it_names_the_classic_series_that_a_cluster_tag_would_fork(program, small, database):
    database.write(["ncpus_allocated,partition=batch value=1i"])
    path = program.configure(database.config + small.config)
    assert "1 stored series go on" in program.run("--config", path, "check").stdout
    program.configure('cluster = "zbox"\n' + database.config + small.config)
    forked = "ncpus_allocated,partition=batch -> ncpus_allocated,cluster=zbox,partition=batch"
    assert forked in program.run("check").stdout


def test_what_the_daemon_would_log_is_a_warning(program, small):
    program.configure(small.config + '[slurm.groups]\ncpu = ["batch", "bach"]\n')
    done = program.run("check")
    assert done.returncode == 0
    assert re.search("^warning slurm groups: Slurm has no partition 'bach'", done.stdout, re.M)


def test_a_bad_config_is_status_2(program):
    program.configure('[influxdb]\nbucket = "b"\ntoken_file = "absent"\n[slurm]\n')
    done = program.run("check")
    assert (done.returncode, done.stdout, "influxdb.token_file: cannot read" in done.stderr) == (2, "", True)


def test_a_ca_file_without_a_certificate_is_named_as_the_cause(program, database, tmp_path):
    (tmp_path / "ca.cer").write_bytes(b"\x30\x82\x03\x0b")  # DER, as Windows exports it
    influx = database.config.replace("http:", "https:")
    program.configure(f'{influx}ca_file = "ca.cer"\n[slurm]\nbin_dir = "{tmp_path}"\n')
    done = program.run("check")
    assert re.search("^failed +influxdb: .*ca_file .*PEM", done.stdout, re.M), done.stdout


def test_a_group_named_like_a_partition_is_a_bad_config_here_as_in_a_round(program, small):
    program.configure(small.config + '[slurm.groups]\nbatch = ["debug"]\n')
    assert [program.run(word).returncode for word in ("check", "--once")] == [2, 2]


@pytest.mark.parametrize("fault", [{"error": LOST}, {"temperature": UNKNOWN}])
def test_a_faulty_gpu_is_not_blamed_on_the_config(program, database, gpus, fault):
    gpus.cards(2)
    program.configure(database.config + '[gpu]\nnode_name = "x1"\n')
    program.run("--once", env=gpus.env)
    gpus.set(1, **fault)
    shown = program.run("check", env=gpus.env).stdout
    assert "x1: GPU 1: " in shown and "would stop" not in shown
    gpus.cards(1)  # with no fault to explain it, a card that has gone is named
    assert "would stop 4 stored series" in program.run("check", env=gpus.env).stdout
