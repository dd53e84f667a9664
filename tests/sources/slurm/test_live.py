"""The installed command against a real slurmctld and slurmrestd, and what it costs them."""

import re

import pytest

from tests.support.program import one, parse, select
from tests.support.servers.slurm import GROUPS
from tests.support.slurm.expected import UNKNOWN_TO_V38, check_small, collect, has, steady

NAMES = "per_user = true\n"


def requests(lab):
    return {name: int(count) for name, count in re.findall(r"(REQUEST_\w+) .* count:(\d+)", lab.shell("sdiag"))}


def test_the_clients_give_the_right_answers(small, program):
    lines = collect(program, small.config + GROUPS)
    check_small(lines)
    assert one(lines, "slurm_node", node="c07")["reason_user"] == small.user
    assert {line.tags["user"] for line in select(lines, "slurm_user")} == set(
        map(small.owner, ("daemon", "bin", "sys"))
    )


@pytest.mark.parametrize("unix", [False, True])
def test_slurmrestd_agrees_with_the_clients(small, program, unix):
    lines = collect(program, small.rest_config(unix=unix) + NAMES + GROUPS)
    check_small(lines)
    assert steady(lines, UNKNOWN_TO_V38) == steady(collect(program, small.config + GROUPS), UNKNOWN_TO_V38)


@pytest.mark.parametrize("source", ["cli", "rest"])
def test_a_round_asks_once_for_jobs_and_once_for_nodes(small, program, source):
    config = small.config if source == "cli" else small.rest_config()
    before = requests(small)
    collect(program, config)
    after = requests(small)
    assert [after[rpc] - before[rpc] for rpc in ("REQUEST_JOB_INFO", "REQUEST_NODE_INFO")] == [1, 1]


def test_the_administrators_variables_change_nothing(small, program):
    env = {
        **{f"SQUEUE_{name}": "nobody" for name in ("USERS", "PARTITION", "ACCOUNT", "NAMES", "QOS")},
        "SQUEUE_STATES": "failed",
        "SQUEUE_ARRAY": 1,
        "SQUEUE_PRIORITY": 1,
        "SQUEUE_FORMAT2": "name",
        "SCONTROL_FUTURE": 1,
        "SLURM_TIME_FORMAT": "relative",
        "SLURM_BITSTR_LEN": 4,
        "TZ": "Asia/Tokyo",
        "SLURM_CLUSTERS": "other",
    }
    check_small(collect(program, small.config + GROUPS, env=env))


def test_without_a_config_the_clients_are_found_on_the_path(small, program):
    assert one(collect(program, "", env=small.env | {"PATH": small.bin_dir}), "ncpus_allocated", partition="all") == {
        "value": 64
    }


def test_a_group_with_an_unknown_partition_is_counted_and_reported(small, program):
    program.configure(small.config + '[slurm.groups]\ncpu = ["batch", "debgu"]\nnone = ["gone"]\n')
    done = program.run("--once", "--stdout")
    assert done.returncode == 0
    assert "no partition 'debgu' in group 'cpu'" in done.stderr and "debug" in done.stderr
    assert one(parse(done.stdout), "ncpus_allocated", partition="cpu") == {"value": 46}
    assert not select(parse(done.stdout), "ncpus_allocated", partition="none")


def test_a_group_named_like_a_partition_is_an_error_that_keeps_the_other_points(small, program):
    program.configure(small.config + '[slurm.groups]\ndebug = ["batch", "debug"]\n')
    done = program.run("--once", "--stdout")
    assert done.returncode == 2 and "slurm.groups.debug: Slurm has a partition of that name" in done.stderr
    assert one(parse(done.stdout), "ncpus_allocated", partition="debug") == {"value": 4}


def test_detail_can_be_switched_off(small, program):
    lines = collect(program, small.config + "per_node = false\nper_user = false\nper_account = false\n")
    assert not {"slurm_node", "slurm_user", "slurm_account"} & {line.measurement for line in lines}
    has(one(lines, "slurm_nodes", scope="cluster"), total=14)


def test_a_bad_token_is_named_and_not_shown(small, program):
    program.configure(re.sub('token = ".*"', 'token = "not-a-token"', small.rest_config()))
    done = program.run("--once", "--stdout")
    assert done.returncode == 1 and "token" in done.stderr
    assert "not-a-token" not in done.stderr + done.stdout
    assert not select(parse(done.stdout), "jobs")


def test_a_token_command_runs_again_when_its_token_is_refused(small, program, tmp_path):
    script = tmp_path / "token"
    script.write_text(f"echo >> {tmp_path}/runs; [ $(wc -l < {tmp_path}/runs) = 1 ] && echo old || scontrol token\n")
    keys = f'token_command = ["sh", "{script}"]\nbin_dir = "{small.bin_dir}"'
    check_small(collect(program, re.sub('token = ".*"', keys, small.rest_config()) + GROUPS))
    assert (tmp_path / "runs").read_text() == "\n\n"
