"""The ssh source, against a real sshd."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.remote.ssh import SshReader
from exporter.sources.devices.settings import GpuSettings
from tests.support.program import eventually, one, parse, select
from tests.support.servers.launch import free_port
from tests.support.standins.nvml import HANG, LOST, MIB, MISMATCH


def probes(gpus):
    """The living nvidia-smi processes of that node."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "nvidia-smi" and process.environ().get("NVML_STANDIN") == str(gpus.folder):
                found.append(process)
    return found


def queries(gpus):
    return sum(count for call, count in gpus.calls.items() if "--query-gpu" in call)


def test_each_failure_has_its_point_and_the_rest_arrive(sshd, make_gpus, program):
    nodes = {name: make_gpus(name) for name in ("good1", "good2", "hangs", "lost", "mismatch")}
    for gpus in nodes.values():
        gpus.cards(2)
        sshd.add(gpus)
    nodes["good2"].set(1, temperature=77)
    nodes["hangs"].set_node(init=HANG)
    nodes["lost"].set(0, error=LOST)
    nodes["mismatch"].set_node(init=MISMATCH)
    sshd.add_host("closed", Port=free_port())
    sshd.add_host("pam", User="jobless", LogLevel="QUIET")
    sshd.add_host("newkey", HostKeyAlias="unknown")
    program.configure(sshd.config(nodes=",".join([*nodes, "closed", "pam", "stranger", "newkey"]), node_timeout=8))

    done = program.run("--once", env=sshd.env)

    assert (done.returncode, done.stderr) == (0, "")
    lines = parse(done.stdout)
    assert {line.tags["node"]: line.fields["state"] for line in select(lines, "gpu_node")} == {
        "good1": "ok",
        "good2": "ok",
        "hangs": "hung",
        "lost": "degraded",
        "mismatch": "driver_mismatch",
        "pam": "pam_slurm_adopt",
        "closed": "unreachable",
        "stranger": "login_refused",
        "newkey": "login_refused",
    }
    assert {(line.tags["uuid"], line.fields["value"]) for line in select(lines, "gpu_temperature")} == {
        (nodes["good1"].uuid(0), 61),
        (nodes["good1"].uuid(1), 61),
        (nodes["good2"].uuid(0), 61),
        (nodes["good2"].uuid(1), 77),
        (nodes["lost"].uuid(1), 61),
    }
    assert one(lines, "gpu_health", uuid=nodes["lost"].uuid(0))["lost"] == 1
    assert one(lines, "gpu_node", node="hangs").items() >= {"ok": 0, "reachable": 1, "hung": 1}.items()
    assert one(lines, "gpu_node", node="closed")["reachable"] == 0
    assert "pam_access" in one(lines, "gpu_node", node="pam")["problem"]
    assert "known_hosts" in one(lines, "gpu_node", node="newkey")["problem"]
    assert len({line.time for line in lines if "node" in line.tags}) == 1
    eventually(lambda: not probes(nodes["hangs"]), "the remote command to end")


@pytest.fixture
def reader(sshd, context, monkeypatch):
    for name, value in sshd.env.items():
        monkeypatch.setenv(name, value)

    def make(**keys):
        return SshReader(GpuSettings(source="ssh", ssh_options=("-F", str(sshd.client_config)), **keys), context)

    return make


def test_a_hung_node_holds_up_no_other_and_closing_ends_every_ssh(sshd, make_gpus, reader):
    hangs = sshd.add(make_gpus("hangs"))
    hangs.set_node(init=HANG)
    sshd.add(make_gpus("good"))
    ssh = reader(node_timeout=200)
    readings = ssh.read(["hangs", "good"], 1, Deadline(400))

    assert next(readings).node == "good"
    eventually(lambda: probes(hangs))
    clients = [child for child in psutil.Process().children(recursive=True) if child.name() == "ssh"]
    assert clients
    ssh.close()
    eventually(lambda: not any(client.is_running() and client.status() != "zombie" for client in clients))
    readings.close()


def test_a_node_that_never_greets_is_unreachable_and_those_behind_it_are_out_of_time(sshd, reader):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        sshd.add_host("mute*", Port=mute.getsockname()[1])
        nodes = [f"mute{number}" for number in range(4)]
        readings = list(reader(fanout=1, node_timeout=6).read(nodes, 1, Deadline(11)))

    assert sorted(reading.node for reading in readings) == nodes
    assert [reading.fault for reading in readings] == ["unreachable", "out_of_time", "out_of_time", "out_of_time"]


def test_no_second_probe_starts_on_a_node_while_one_is_stuck_also_under_cron(sshd, make_gpus, program, context, reader):
    gpus = sshd.add(make_gpus("gpu1"))
    gpus.set_node(init=HANG, unkillable=1)
    (first,) = reader(node_timeout=4).read(["gpu1"], 1, Deadline(60))
    program.configure(sshd.config(nodes="gpu1"))  # another process, with the same state

    done = program.run("--once", env=sshd.env)

    assert first.fault == "hung"
    assert done.returncode == 1
    assert "still stuck" in one(parse(done.stdout), "gpu_node")["problem"]
    assert queries(gpus) == 1
    gpus.set_node(init=0)
    eventually(lambda: not probes(gpus))
    assert one(parse(program.run("--once", env=sshd.env).stdout), "gpu_node")["state"] == "ok"


def test_processes_come_with_their_cgroups_and_cards_with_their_minor_numbers(sshd, make_gpus, reader):
    gpus = sshd.add(make_gpus("gpu1"), login="echo Welcome; printf 'no line end'")
    gpus.cards([{"minor": 1, "processes": [(os.getpid(), 512 * MIB), (4_194_303, None)]}, {"minor": 0}])

    (node,) = reader().read(["gpu1"], 1, Deadline(60))

    assert [(card.index, card.minor) for card in node.cards] == [(0, 1), (1, 0)]
    assert [(process.pid, process.memory, process.cgroup) for process in node.cards[0].processes] == [
        (os.getpid(), 512 * MIB, Path("/proc/self/cgroup").read_text()),
        (4_194_303, None, None),
    ]
    assert node.cards[1].processes == []


def test_unknown_columns_are_remembered_for_each_node(sshd, make_gpus, reader):
    old, new = sshd.add(make_gpus("old")), sshd.add(make_gpus("new"))
    old.set_node(unknown=["gpu_recovery_action", "memory.reserved"])
    list(reader().read(["old", "new"], time.time(), Deadline(60)))
    assert (queries(old), queries(new)) == (3, 1)

    second = {node.node: node.cards[0] for node in reader().read(["old", "new"], time.time(), Deadline(60))}

    assert (queries(old), queries(new)) == (4, 2)
    assert (second["old"].memory_reserved, second["new"].memory_reserved) == (None, 600 * MIB)


def test_the_sites_options_cannot_bring_back_a_prompt(sshd, make_gpus, program, tmp_path):
    askpass = tmp_path / "askpass"
    askpass.write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    askpass.chmod(0o755)
    program.configure(sshd.config(nodes="stranger", ssh_options=["-F", str(sshd.client_config), "-oBatchMode=no"]))

    done = program.run("--once", env=sshd.env | {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"})

    assert done.returncode == 1
    assert "stranger: the login was refused" in done.stderr
    assert not (tmp_path / "asked").exists()


def test_all_four_sources_give_the_same_lines(sshd, make_gpus, program, tmp_path):
    gpus = sshd.add(make_gpus("gpu1"))
    gpus.cards([{}, {"utilization": 0, "power_draw": 58.004, "temperature": 30, "processes": [(7, MIB)]}])
    columns = "index,uuid,name,temperature.gpu,utilization.gpu,utilization.memory,power.draw"
    (tmp_path / f"gpu1_{int(time.time())}.csv").write_bytes(
        gpus.nvidia_smi(f"--query-gpu={columns}", "--format=csv,noheader")
    )
    configs = {
        "nvml": ('[gpu]\nsource = "nvml"\nnode_name = "gpu1"', gpus.env),
        "nvidia-smi": ('[gpu]\nsource = "nvidia-smi"\nnode_name = "gpu1"', gpus.smi_env),
        "ssh": (sshd.config(nodes="gpu1"), sshd.env),
        "files": (f'[gpu]\nsource = "files"\ndirectory = "{tmp_path}"', {}),
    }
    expected = [
        f"gpu_{name},node=gpu1,uuid={gpus.uuid(card)} value={value}"
        for card, values in enumerate([(61.0, 312.46, 97.0, 41.0), (30.0, 58.0, 0.0, 41.0)])
        for name, value in zip(("temperature", "power_draw", "utilization", "memory_utilization"), values, strict=True)
    ]
    for source, (config, env) in configs.items():
        program.configure(config)
        lines = program.run("--once", env=env).stdout.splitlines()
        assert [line.rpartition(" ")[0] for line in lines if " value=" in line] == expected, source
