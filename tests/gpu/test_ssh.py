"""The ssh source, against a real sshd."""

import psutil

from tests.program import eventually, one, parse, select
from tests.servers.launch import free_port
from tests.standins.nvml import HANG, LOST, MISMATCH

PAM = "echo 'Access denied by pam_slurm_adopt: you have no active jobs on this node' >&2; kill -KILL $PPID; exit"


def probes(gpus):
    """The living nvidia-smi processes of that node."""
    return [
        process
        for process in psutil.process_iter(["name", "environ"])
        if process.info["name"] == "nvidia-smi"
        and (process.info["environ"] or {}).get("NVML_STANDIN") == str(gpus.folder)
    ]


def queries(gpus):
    return sum(count for call, count in gpus.calls.items() if "--query-gpu" in call)


def test_each_failure_has_its_point_and_the_rest_arrive(sshd, make_gpus, program):
    nodes = {name: make_gpus(name) for name in ("good1", "good2", "hangs", "lost", "mismatch", "pam", "closed")}
    for name, gpus in nodes.items():
        gpus.cards(2)
        sshd.add(gpus, login=PAM if name == "pam" else "", **({"Port": free_port()} if name == "closed" else {}))
    nodes["good2"].set(1, temperature=77)
    nodes["hangs"].set_node(init=HANG)
    nodes["lost"].set(0, error=LOST)
    nodes["mismatch"].set_node(init=MISMATCH)
    sshd.add_host("newkey", HostKeyAlias="unknown")
    program.configure(sshd.config(nodes=",".join([*nodes, "stranger", "newkey"]), node_timeout=8))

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
    assert len({line.time for line in lines}) == 1
    eventually(lambda: not probes(nodes["hangs"]), "the remote command to end")
