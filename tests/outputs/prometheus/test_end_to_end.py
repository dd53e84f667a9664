"""The installed command, with Debian's Prometheus, promtool and node_exporter."""

import json
import re
import signal
import socket

import pytest
import trustme
import yaml

from tests.outputs.prometheus.test_metrics import samples
from tests.support.program import eventually, parse
from tests.support.servers.launch import free_port, listening
from tests.support.servers.prometheus import NodeExporter, Prometheus, get, promtool
from tests.support.servers.slurm import GROUPS, expected_lines
from tests.test_docs import ROOT, snippets
from tools.generated import files
from tools.grafana.alerts import rules

RULES = ROOT / "config/prometheus"
CLASSIC = {"ncpus_allocated": "", "nodes": "", "jobs": "", "utilization": "_ratio"}


def page(port):
    return samples(get(f"http://127.0.0.1:{port}/metrics").text) if listening(port) else {}


def test_prometheus_gives_the_right_answers_for_a_real_slurm(small, program, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    section = f'[prometheus]\nlisten = "127.0.0.1:{port}"\ncert_file = "cert.pem"\ntoken = "a token"\n'
    program.configure(f'interval = "1h"\n{section}{small.config}{GROUPS}')
    job = {"job_name": "cluster", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}], "scheme": "https"}
    job |= {"authorization": {"credentials": "a token"}, "tls_config": {"ca_file": str(tmp_path / "ca.pem")}}
    with Prometheus(tmp_path, job, RULES.glob("*.yml")) as prometheus:
        daemon = program.start()
        eventually(lambda: prometheus.value('cluster_exporter_collector_ok{collector="slurm"}'), "the first round")
        for line in parse([f"{line} 0" for line in expected_lines()]):
            labels = ",".join(f'{key}="{value}"' for key, value in line.tags.items())
            found = prometheus.value(f"cluster_{line.measurement}{CLASSIC[line.measurement]}{{{labels}}}")
            assert found == pytest.approx(line.fields["value"], abs=1e-6), line
        wanted = {
            'sum(cluster_slurm_nodes{scope="cluster"})': 14,
            'count(cluster_slurm_node_state{state="down"})': 4,
            "sum(cluster_slurm_node_cpus)": 8 * 16 + 4 * 32 + 2 * 8,
            'cluster_slurm_node_memory_total_bytes{node="s1"}': 32000 * 2**20,
            'cluster_slurm_capacity_gpus_used{scope="cluster"}': 3 + 1 + 2,
            'cluster_slurm_jobs{scope="cluster", state="running"}': 10,
            'cluster_slurm_license_used{license="matlab"}': 3,
            'cluster_utilization_ratio{partition="staff"}': None,
        }
        assert {query: prometheus.value(query) for query in wanted} == wanted
        for text in snippets(ROOT / "docs/prometheus.md", "promql"):
            prometheus.query(text)
        shown = program.run("check").stdout
        assert (
            f"ok      prometheus: an exporter serves /metrics on 127.0.0.1:{port}" in shown and "influxdb" not in shown
        )
        assert (daemon.stop(), daemon.stdout) == (0, "")


def test_scrapes_ask_slurm_nothing_and_a_failure_takes_its_values_away(small, program, database, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    port = free_port()
    for client in ("squeue", "scontrol", "sdiag"):
        (tools / client).write_text(
            f'#!/bin/sh\necho >> {tmp_path}/calls\n[ ! -e {tmp_path}/down ] && exec {small.bin_dir / client} "$@"\n'
        )
        (tools / client).chmod(0o755)
    slurm = small.config.replace(str(small.bin_dir), str(tools))
    program.configure(f'interval = "52w"\n[prometheus]\nlisten = "127.0.0.1:{port}"\n{database.config}{slurm}')
    daemon, running = program.start(), ("jobs", "all", "running")
    eventually(lambda: page(port).get(running) == 10)
    calls = (tmp_path / "calls").read_text()
    assert all(page(port)[running] == 10 for _ in range(10)) and (tmp_path / "calls").read_text() == calls
    assert eventually(lambda: database.query("SELECT value FROM jobs WHERE partition = 'all' AND state = 'running'"))

    (tmp_path / "down").touch()
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: running not in page(port))
    assert [value for key, value in page(port).items() if key[0] == "exporter_collector_ok"] == [0]
    assert not [key for key in page(port) if key[0].startswith("slurm")]
    program.configure(f'[prometheus]\nlisten = "127.0.0.1:{free_port()}"\n{database.config}{slurm}')
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: "prometheus.listen" in daemon.stderr and "needs a restart" in daemon.stderr)


@pytest.mark.server
def test_cron_writes_a_textfile_that_node_exporter_serves(program, gpus, tmp_path):
    gpus.cards([{"temperature": 55, "energy": 5000}])
    program.configure('[prometheus]\ntextfile = "cluster.prom"\n[gpu]\nnode_name = "g1"\n')
    done = program.run("--once", env=gpus.env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (tmp_path / "cluster.prom").stat().st_mode & 0o777 == 0o644
    with NodeExporter(tmp_path) as node_exporter:
        served = page(node_exporter.port)
    assert (served["gpu_temperature_celsius", "g1", gpus.uuid(0)], served["node_textfile_scrape_error",]) == (55, 0)
    assert "gpu" in json.loads((program.state_dir / "health.json").read_text())["data"], "it is no dry run"
    for more, problem in ((["--only", "gpu"], "a part of its metrics"), (["--demo"], "holds real metrics")):
        done = program.run("--once", "--config", "config.toml", *more, env=gpus.env)
        assert done.returncode == 2 and problem in done.stderr

    (tmp_path / "cluster.prom").unlink()
    assert [program.run("--once", "--config", "config.toml", "--demo").returncode for _ in range(2)] == [0, 0]
    (tmp_path / "cluster.prom").unlink()
    assert "gpu_temperature," in program.run("--once", "--stdout", env=gpus.env).stdout
    assert not (tmp_path / "cluster.prom").exists()
    program.configure('[prometheus]\ntextfile = "none/cluster.prom"\n[gpu]\n')
    for done in (program.run(command, env=gpus.env) for command in ("--once", "check")):
        assert done.returncode == 1 and "cannot write" in done.stdout + done.stderr


@pytest.mark.server
def test_the_demos_page_passes_promtool_and_leaves_accounting_out(program):
    program.configure(f'[prometheus]\nlisten = "127.0.0.1:{(port := free_port())}"\n')
    program.start("--demo", "--config", "config.toml")
    wanted = {"slurm", "gpu", "jobs", "job_usage", "room", "fairshare"}
    eventually(lambda: {key[2] for key in page(port) if key[0] == "exporter_collector_ok"} == wanted)
    assert promtool("check", "metrics", input=get(f"http://127.0.0.1:{port}/metrics").text) == (0, "")


def test_a_port_in_use_and_a_round_with_nowhere_to_go_are_clear_errors(program):
    with socket.create_server(("127.0.0.1", port := free_port())):
        program.configure(f'[prometheus]\nlisten = "127.0.0.1:{port}"\n')
        done = program.run("--demo", "--config", "config.toml")
    assert done.returncode == 1 and f"cannot listen on 127.0.0.1:{port}, as the port is in use" in done.stderr
    done = program.run("--demo", "--config", "config.toml", "--once")
    assert done.returncode == 2 and "set textfile" in done.stderr


@pytest.mark.server
def test_the_rules_pass_their_tests_and_each_has_a_firing_and_a_quiet_case():
    status, said = promtool("test", "rules", RULES / "tests/rules.yml")
    assert status == 0, said
    tests = yaml.safe_load((RULES / "tests/rules.yml").read_text())["tests"]
    cases = {(case["alertname"], bool(case.get("exp_alerts"))) for test in tests for case in test["alert_rule_test"]}
    assert len(cases) == 2 * len(rules())


def test_the_manual_and_the_rules_tests_name_only_metrics_that_exist():
    known = set(re.findall(r"`(cluster_\w+)", files()["docs/metrics.md"]))
    for path in (ROOT / "docs/prometheus.md", ROOT / "docs/migrating.md", RULES / "tests/rules.yml"):
        assert (named := set(re.findall(r"\bcluster_\w+", path.read_text()))) and named <= known, named - known
