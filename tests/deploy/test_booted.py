"""The steps of docs/install.md and docs/deploy.md, on a machine that runs real systemd."""

import json
import re
import shutil
import threading
import time
from contextlib import closing

import pytest

from tests.deploy.machine import PASSWORD, Machine
from tests.deploy.package import copy_sources, wheelhouse
from tests.support.program import eventually
from tests.support.standins.netatmo import Netatmo

pytestmark = [pytest.mark.system, pytest.mark.timeout(1200)]

HEAD, GPU, ONCE = "cluster-exporter", "cluster-exporter-gpu", "cluster-exporter-once"
CONFIG = "/etc/cluster-exporter/config.toml"
INFLUXDB = """
interval = "2s"
[influxdb]
database = "cluster"
username = "exporter"
password_file = "influxdb-password"
"""
CPUS = "SELECT value FROM ncpus_allocated WHERE partition = 'batch'"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """One job holds 3 CPUs. The installation is in an awkward place: under /home, with a space in its path."""
    folder = tmp_path_factory.mktemp("machine")
    with Machine(folder) as machine:
        wheelhouse(copy_sources(folder / "sources"), machine.root / "srv/wheelhouse")
        machine.shell("""
            python3 -m venv '/home/site tools'
            '/home/site tools/bin/pip' install --no-index --find-links /srv/wheelhouse cluster-exporter
            ln -s '/home/site tools/bin/cluster-exporter' /usr/local/bin/
            sbatch --ntasks=3 --output=/dev/null --wrap='sleep infinity'
        """)
        eventually(lambda: machine.shell("squeue --noheader --format=%T") == "RUNNING", "the job")
        yield machine


@pytest.fixture
def machine(installed):
    installed.query("CREATE DATABASE cluster; GRANT WRITE ON cluster TO exporter")
    yield installed
    print(installed.shell("journalctl --unit='cluster-exporter*' --unit=cron --cursor-file=/run/cursor"))
    installed.shell("""
        rm -f /etc/cron.d/cluster-exporter
        systemctl stop 'cluster-exporter*'
        systemctl reset-failed
        rm -rf /etc/systemd/system/{,*.wants/}cluster-exporter*
        rm -rf /etc/{cluster-exporter,credstore} /var/lib/cluster-exporter
        systemctl daemon-reload
    """)
    installed.query("DROP DATABASE cluster")


def set_up(machine, role, config=None):
    """Without a config, the role's own with its InfluxDB user switched on. Returns the next step that `files` gave."""
    said = machine.shell(f"umask 077; cluster-exporter files --install {role} 2>&1")
    assert "cluster-exporter: " not in said.replace("/cluster-exporter: ", ""), said
    shipped = machine.shell(f"cat {CONFIG}")
    machine.write(CONFIG, config or re.sub("^# (?=username|password_file)", "", shipped, flags=re.MULTILINE))
    machine.shell("systemd-sysusers")
    machine.shell("install -m 640 -g cluster-exporter /dev/stdin /etc/cluster-exporter/influxdb-password", PASSWORD)
    return said.splitlines()[-1]


def drop_in(machine, unit, *lines):
    machine.write(f"/etc/systemd/system/{unit}.service.d/test.conf", "\n".join(["[Service]", *lines, ""]))


def stored(machine, query, seconds=60):
    return {row["value"] for row in eventually(lambda: machine.query(query), query, seconds)}


def status_of(machine, unit):
    text = machine.shell(f"cat /proc/{machine.show(unit, 'MainPID')}/status")
    return {key: value.split() for key, _, value in (line.partition(":") for line in text.splitlines())}


def test_the_service_stores_slurm_from_its_sandbox_as_its_own_user(machine):
    machine.shell(set_up(machine, "head-node"))
    assert machine.show(HEAD, "ActiveState") == "active"
    assert machine.show(HEAD, "UnitFileState") == "enabled"
    assert stored(machine, CPUS) == {3}

    status = status_of(machine, HEAD)
    assert set(status["Uid"]) == {machine.shell("id -u cluster-exporter")} != {"0"}
    assert (status["NoNewPrivs"], int(status["CapBnd"][0], 16)) == (["1"], 0)
    inside = f"nsenter --mount --target {status['Pid'][0]} touch"
    assert machine.works(f"{inside} /var/lib/cluster-exporter/probe")
    assert not machine.works(f"{inside} /var/lib/probe")

    machine.shell(f"systemctl stop {HEAD}")
    assert machine.show(HEAD, "Result") == "success"
    assert stored(machine, "SELECT ok AS value FROM exporter_collector") == {1}


def test_a_reload_takes_a_good_config_and_survives_a_bad_one(machine):
    machine.shell(set_up(machine, "head-node", INFLUXDB + "[slurm]"))
    pid = machine.show(HEAD, "MainPID")
    machine.write(CONFIG, 'cluster = "renamed"' + INFLUXDB + "[slurm]")
    machine.shell(f"systemctl reload {HEAD}")
    assert stored(machine, f"{CPUS} AND cluster = 'renamed'") == {3}

    machine.write(CONFIG, "intervall = 2")
    machine.shell(f"systemctl reload {HEAD}")
    eventually(lambda: "keeping the old config" in machine.journal(HEAD))
    assert stored(machine, f"{CPUS} AND cluster = 'renamed' AND time > {machine.shell('date +%s')}s") == {3}
    assert (machine.show(HEAD, "MainPID"), machine.show(HEAD, "ActiveState")) == (pid, "active")


def test_the_watchdog_spares_a_working_service_and_restarts_a_frozen_one(machine):
    start = set_up(machine, "head-node", INFLUXDB + "[slurm]")
    drop_in(machine, HEAD, "WatchdogSec=5")  # the unit's own minute would only slow the test
    machine.shell(start)
    eventually(lambda: len(machine.query(CPUS)) > 6, "twice the watchdog's time")
    assert machine.show(HEAD, "NRestarts") == "0"

    machine.shell(f"kill -STOP {machine.show(HEAD, 'MainPID')}")
    eventually(lambda: machine.show(HEAD, "NRestarts") == "1", "the restart")
    assert stored(machine, f"{CPUS} AND time > {machine.shell('date +%s')}s") == {3}
    journal = machine.shell(f"journalctl --unit={HEAD}")
    assert "Watchdog timeout" in journal
    assert "most recent call first" in journal


def test_a_bad_config_fails_the_start_with_its_cause_and_no_loop(machine):
    assert not machine.works(set_up(machine, "head-node", "intervall = 2") + f" && systemctl is-active {HEAD}")
    eventually(lambda: "intervall" in machine.journal(HEAD))
    assert (machine.show(HEAD, "ActiveState"), machine.show(HEAD, "ExecMainStatus")) == ("failed", "2")


def test_a_secret_that_only_root_may_read_arrives_as_a_credential(machine):
    start = set_up(machine, "head-node", INFLUXDB.replace("influxdb-password", "cluster-exporter.influxdb") + "[slurm]")
    machine.shell("install -D -m 600 /dev/stdin /etc/credstore/cluster-exporter.influxdb", PASSWORD)
    machine.shell(start)
    assert stored(machine, CPUS) == {3}
    machine.shell("CREDENTIALS_DIRECTORY=/etc/credstore cluster-exporter check")


def test_a_round_by_root_before_the_first_start_is_sent_by_the_service(machine):
    start = set_up(machine, "head-node", 'cluster = "early"' + INFLUXDB + 'url = "http://localhost:8087"\n[slurm]')
    assert not machine.works("cluster-exporter --once")
    machine.write(CONFIG, INFLUXDB + "[slurm]")
    machine.shell(start)
    assert stored(machine, f"{CPUS} AND cluster = 'early'") == {3}


def test_an_upgrade_keeps_the_config_the_drop_ins_and_the_backlog(machine):
    start = set_up(machine, "head-node", INFLUXDB + "[slurm]")
    drop_in(machine, HEAD, "Nice=7")
    machine.query("REVOKE WRITE ON cluster FROM exporter")
    machine.shell(start)
    eventually(lambda: machine.works("find /var/lib/cluster-exporter -name '*.gz' | xargs zgrep ncpus_allocated"))
    stopped = machine.shell(f"systemctl stop {HEAD}; date +%s")
    machine.query("GRANT WRITE ON cluster TO exporter")
    machine.shell(f"""
        echo '# as an older release wrote it' >>/etc/systemd/system/{HEAD}.service
        '/home/site tools/bin/pip' install --force-reinstall --no-index --find-links /srv/wheelhouse cluster-exporter
        cluster-exporter files --install head-node --force
        cluster-exporter check
        systemctl daemon-reload
        systemctl start {HEAD}
    """)
    assert stored(machine, f"{CPUS} AND time <= {stopped}s") == {3}
    assert machine.show(HEAD, "Nice") == "7"
    assert "older release" not in machine.shell(f"systemctl cat {HEAD}")


def test_check_and_status_as_the_services_account_see_its_state(machine):
    machine.shell(set_up(machine, "head-node", INFLUXDB + "[slurm]"))
    stored(machine, CPUS)
    machine.shell("runuser -u cluster-exporter -- cluster-exporter check")
    assert "batch" in machine.shell("runuser -u cluster-exporter -- cluster-exporter status")
    assert not machine.works("test -e /var/lib/cluster-exporter/.local")


@pytest.mark.parametrize(("role", "unit"), [("head-node", HEAD), ("timer", ONCE)])
def test_a_stop_waits_for_a_netatmo_refresh_that_outlasts_the_exporter(machine, role, unit):
    with closing(machine.on_its_network(Netatmo)) as netatmo:
        release = threading.Event()
        netatmo.after_rotation = lambda: release.wait(100)
        set_up(machine, role, INFLUXDB + netatmo.config())
        machine.shell(f"systemctl daemon-reload; systemctl start --no-block {unit}")
        eventually(lambda: netatmo.refreshes)
        machine.shell(f"systemctl stop --no-block {unit}")
        eventually(lambda: machine.show(unit, "MainPID") == "0", "the exporter's end")
        time.sleep(1)  # time in which systemd would kill what is left
        release.set()
        eventually(lambda: machine.show(unit, "ActiveState") in ("inactive", "failed"))
        machine.shell(f"systemctl start --no-block {unit}")
        assert stored(machine, "SELECT value FROM room_temperature", seconds=20) == {21.5}
        assert netatmo.refreshes == 1


def test_the_timer_stores_a_round(machine):
    machine.shell(set_up(machine, "timer"))
    assert stored(machine, CPUS, seconds=120) == {3}
    eventually(lambda: machine.show(ONCE, "ActiveState") == "inactive")
    assert machine.show(ONCE, "Result") == "success"


_SCRAPE = (
    """python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:9817/metrics").read().decode())'"""
)


@pytest.mark.parametrize("role", ["head-node", "gpu-node"])
def test_the_services_serve_prometheus_from_their_sandbox(machine, role):
    machine.shell(set_up(machine, role, "[prometheus]\n[slurm]"))
    eventually(lambda: machine.works(f"""{_SCRAPE} | grep -F 'cluster_ncpus_allocated{{partition="batch"}} 3.0'"""))


def test_the_timer_writes_a_textfile_for_another_user(machine):
    start = set_up(machine, "timer", '[prometheus]\ntextfile = "/var/lib/textfiles/cluster.prom"\n[slurm]')
    machine.shell("install -d -o cluster-exporter /var/lib/textfiles")
    drop_in(machine, ONCE, "ReadWritePaths=/var/lib/textfiles")
    machine.shell(f"{start} && systemctl start {ONCE}")
    read = "setpriv --reuid=nobody --regid=nogroup --clear-groups cat /var/lib/textfiles/cluster.prom"
    assert 'cluster_ncpus_allocated{partition="batch"} 3.0' in machine.shell(read)


def test_notify_tells_of_a_job_once_from_its_sandbox(machine):
    unit, told = "cluster-exporter-notify", "/var/lib/cluster-exporter/told"
    start = set_up(machine, "notify", f'{INFLUXDB}[notify]\ncommand = ["tee", "-a", "{told}"]\n')
    machine.query("GRANT ALL ON cluster TO exporter")
    job, began = machine.shell("SLURM_TIME_FORMAT=%s squeue --noheader --format='%i %S'").split()
    fields = f'job="{job}",job_start={began}i,job_gpus=1i,state="idle",idle_for=9999'
    client = f"influx -username exporter -password '{PASSWORD}' -database cluster"
    machine.shell(f'{client} -execute "$(cat)"', f"INSERT gpu_job,node=head,idx=0,view=node {fields}")
    machine.shell(f"{start} && systemctl start {unit} && systemctl start {unit}")
    assert machine.show(f"{unit}.timer", "ActiveState") == "active"
    assert json.loads(machine.shell(f"cat {told}"))["job"] == job


def test_the_cron_line_stores_a_round(machine):
    machine.shell(set_up(machine, "cron"))
    assert stored(machine, CPUS, seconds=150) == {3}
    assert machine.shell("ls /var/lib/cluster-exporter")
    assert not machine.works("test -e /var/lib/cluster-exporter/.local")


def install_gpus(machine, gpus):
    """Two cards, at 55 and 77 degrees, with the stand-ins where a driver puts the real things."""
    gpus.cards([{"temperature": 55}, {"temperature": 77}])
    shutil.copytree(gpus.folder, machine.root / "srv/gpus", dirs_exist_ok=True)
    machine.shell("ln -sf /dev/null /srv/gpus/calls")  # the stand-ins' log, which the sandbox may not write
    shutil.copy(shutil.which("nvidia-smi", path=gpus.env["PATH"]), machine.root / "usr/bin")
    shutil.copy(gpus.env["LD_LIBRARY_PATH"].split(":")[0] + "/libnvidia-ml.so.1", machine.root / "usr/lib")
    return "NVML_STANDIN=/srv/gpus CLUSTER_EXPORTER_DRIVER_DIR=/srv/gpus/driver"


@pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])
def test_the_gpu_service_reads_the_cards(machine, gpus, source):
    start = set_up(machine, "gpu-node", INFLUXDB + f'[gpu]\nsource = "{source}"')
    drop_in(machine, GPU, f"Environment={install_gpus(machine, gpus)}")
    machine.shell(start)
    assert stored(machine, "SELECT value FROM gpu_temperature WHERE node = 'head'") == {55, 77}
    assert gpus.uuid(1) in machine.journal(GPU)  # from the nvidia-smi that root runs first
    assert set(status_of(machine, GPU)["Uid"]) == {machine.shell("id -u cluster-exporter")}

    machine.shell(f"systemctl kill --kill-who=main --signal=USR1 {GPU}; systemctl reload {GPU}")
    eventually(lambda: "reloaded" in machine.journal(GPU))
    assert machine.show(GPU, "NRestarts") == "0"


def test_the_gpu_service_reports_a_node_without_a_driver(machine):
    machine.shell("rm -f /usr/bin/nvidia-smi /usr/lib/libnvidia-ml.so.1")
    machine.shell(set_up(machine, "gpu-node"))
    assert stored(machine, "SELECT ok AS value FROM exporter_collector WHERE collector = 'gpu'") == {0}


@pytest.mark.parametrize("route", ["", "ProxyJump localhost"])
def test_ssh_works_from_the_sandbox(machine, gpus, route):
    start = set_up(machine, "head-node", INFLUXDB + '[gpu]\nsource = "ssh"\nnodes = "gpu1"')
    machine.write("/etc/ssh/sshd_config.d/gpus.conf", f"SetEnv {install_gpus(machine, gpus)}\n")
    machine.shell(f"""
        systemctl reload ssh
        id gpu-reader || useradd --create-home gpu-reader
        install -d -m 700 -o cluster-exporter -g cluster-exporter /var/lib/cluster-exporter/{{,.ssh}}
        cd /var/lib/cluster-exporter/.ssh
        runuser -u cluster-exporter -- ssh-keygen -q -t ed25519 -N '' -f id_ed25519
        install -D -m 644 id_ed25519.pub /home/gpu-reader/.ssh/authorized_keys
        echo "gpu1,localhost $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >known_hosts
        printf 'User gpu-reader\\nHost gpu1\\n{route}\\n' >config
    """)
    machine.shell(start)
    assert stored(machine, "SELECT value FROM gpu_temperature WHERE node = 'gpu1'") == {55, 77}
