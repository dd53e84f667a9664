"""What the GPU collector takes from a real Slurm: which nodes to read, what each should have, and this host's name."""

import socket
import time

import pytest

from tests.support.program import one, parse, select
from tests.support.servers.slurm import Lab
from tests.support.standins.nvml import NO_DRIVER

CLUSTER = f"""\
GresTypes=gpu
NodeName=cpu1 CPUs=4 RealMemory=8000
NodeName=g[1-3] CPUs=4 RealMemory=8000 Gres=gpu:a100:2
NodeName=mig1 CPUs=4 RealMemory=8000 Gres=gpu:1g.10gb:3
NodeName=alias NodeHostname={socket.gethostname().partition(".")[0]} CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
---
scontrol update nodename=g2 state=drain reason=fan
scontrol update nodename=g3,alias state=down reason=power
"""


@pytest.fixture(scope="module")
def lab():
    with Lab(CLUSTER) as made:
        yield made


def counts(done):
    return {
        line.tags["node"]: (line.fields["state"], line.fields.get("expected"), line.fields.get("missing"))
        for line in select(parse(done.stdout), "gpu_node")
    }


def test_ssh_reads_slurms_gpu_nodes_and_goes_on_while_slurm_is_out(lab, sshd, make_gpus, program, database):
    sshd.add(make_gpus("g1")).cards(2)
    sshd.add(make_gpus("g2")).cards(1)
    sshd.add(make_gpus("mig1")).set(0, mig=1, instances=[{"profile": "1g.10gb", "gpu_instance": n} for n in range(3)])
    program.configure(database.config + lab.config + sshd.config())

    done = program.run("--once", env=sshd.env)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert {
        row["node"]: (row["state"], row["expected"], row["missing"]) for row in database.query("SELECT * FROM gpu_node")
    } == {
        "g1": ("ok", 2, 0),
        "g2": ("degraded", 2, 1),
        "mig1": ("ok", 3, 0),
    }
    assert [row["value"] for row in database.query("SELECT value FROM gpu_temperature")] == [61] * 4
    program.configure('[slurm]\nbin_dir = "/nowhere"\n' + sshd.config())
    assert counts(program.run("--once", env=sshd.env)) == dict.fromkeys(("g1", "g2", "mig1"), ("ok", None, None))


def test_ssh_with_no_word_from_slurm_says_so(sshd, program):
    program.configure('[slurm]\nbin_dir = "/nowhere"\n' + sshd.config())
    assert "see the error of the slurm collector" in program.run("--once", env=sshd.env).stderr


def test_only_gpu_over_ssh_does_not_blame_a_sound_slurm(lab, sshd, program):
    program.configure(lab.config + sshd.config())
    done = program.run("--once", "--only", "gpu", env=sshd.env)
    assert (done.returncode, "--only slurm,gpu" in done.stderr, "[slurm]" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(("keys", "suggested"), [("", True), ('source = "nvml"', False)])
def test_a_bare_gpu_section_on_a_host_without_a_driver_suggests_ssh(lab, gpus, program, keys, suggested):
    gpus.set_node(init=NO_DRIVER)
    program.configure(f"{lab.config}[gpu]\n{keys}")
    done = program.run("--once", env=gpus.env)
    assert (done.returncode, 'source = "ssh"' in done.stderr) == (1, suggested)


def test_files_are_expected_from_slurms_gpu_nodes_unless_they_are_down(lab, program, tmp_path):
    now = int(time.time())
    for name in (f"g1_{now}", f"g3_{now - 5000}", f"mig1_{now}", f"desktop_{now}"):
        (tmp_path / f"{name}.csv").write_text(f"0, GPU-{name}, A100, 50\n")
    program.configure(f'{lab.config}[gpu]\nsource = "files"\ndirectory = "{tmp_path}"')

    assert counts(program.run("--once")) == {
        "g1": ("degraded", 2, 1),
        "g2": ("no_file", 2, None),
        "mig1": ("ok", 3, None),  # the file does not say how many instances the card has
        "desktop": ("ok", None, None),
    }


@pytest.mark.parametrize("collect", ["true", "false"])
def test_a_node_goes_by_its_name_in_slurm_and_knows_what_it_should_have(lab, gpus, program, collect):
    program.configure(f"{lab.config}collect = {collect}\n[gpu]")
    assert counts(program.run("--once", env=gpus.env)) == {"alias": ("degraded", 2, 1)}


def test_a_node_without_a_slurm_section_never_asks_the_controller_and_remembers_its_name(lab, gpus, program, database):
    def questions():
        return {line for line in lab.shell("sdiag").splitlines() if "REQUEST_" in line and "STATS" not in line}

    before = questions()
    program.configure(database.config + "[gpu]")
    assert program.run("--once", env=gpus.env | lab.env).returncode == 0
    assert questions() == before
    assert counts(program.run("--once", "--stdout", env=gpus.env)) == {"alias": ("ok", None, None)}


def test_an_scontrol_that_hangs_costs_only_the_alias(gpus, program, tmp_path):
    (tmp_path / "scontrol").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "scontrol").chmod(0o755)
    program.configure(f'[slurm]\ncollect = false\nbin_dir = "{tmp_path}"\n[gpu]')
    lines = parse(program.run("--once", env=gpus.env).stdout)
    assert one(lines, "gpu_temperature", node=socket.gethostname().partition(".")[0]) == {"value": 61}


def test_a_short_slurm_timeout_shortens_the_wait_for_the_alias(gpus, program, tmp_path):
    (tmp_path / "scontrol").write_text("#!/bin/sh\nsleep 1.5\necho late\n")
    (tmp_path / "scontrol").chmod(0o755)
    program.configure(f'[slurm]\ncollect = false\ntimeout = 1\nbin_dir = "{tmp_path}"\n[gpu]')
    assert one(
        parse(program.run("--once", env=gpus.env).stdout), "gpu_node", node=socket.gethostname().partition(".")[0]
    )
