"""Shares and limits of a real controller. The cluster `history` sets them."""

import os

import pytest

from tests.support.program import eventually, one, parse, select
from tests.support.slurm.history import config

GPU = "-p gpu --gres=gpu:3 --mem=1G"


def collect(program):
    done = program.run("--once", "--stdout")
    assert done.returncode == 0, done.stderr
    return parse(done.stdout)


def test_shares_and_limits(history, program, database):
    user = history.owner("sys")
    if os.geteuid():  # only root submits for others
        history.shell(f"sacctmgr -i add user {user} Account=physics")
    history.shell(f"start -A physics -q scavenger -n 24 --uid=sys {GPU}")
    program.configure(config(history, database, 'since = "1m"'))
    lines = collect(program)

    assert one(lines, "slurm_share_account", account="physics").items() >= {"parent": "science", "shares": 60}.items()
    assert one(lines, "slurm_share_account", account="physics")["normalized_shares"] == pytest.approx(0.6)
    assert one(lines, "slurm_share_account", account="teaching")["parent"] == "root"
    assert "shares" not in one(lines, "slurm_share_user", user="games", account="teaching")
    assert {line.tags["account"] for line in select(lines, "slurm_share_user", user="sys")} == {"physics", "biology"}

    account = {"account": "physics", "limit_name": "GrpTRES"}
    assert one(lines, "slurm_limit", **account, resource="cpu") == {"used": 24, "maximum": 96, "used_percent": 25}
    assert one(lines, "slurm_limit", **account, resource="gres/gpu") == {"used": 3, "maximum": 6, "used_percent": 50}
    own = {"qos": "scavenger", "user": user, "limit_name": "MaxTRESPU", "resource": "cpu"}
    assert one(lines, "slurm_limit", **own) == {"used": 24, "maximum": 64, "used_percent": 37.5}
    assert not select(lines, "slurm_limit", account="biology"), "its MaxJobs is for each of its users"

    assert program.run("--once").returncode == 0
    history.shell("scancel -p gpu; until_count 0 squeue -h")
    assert one(collect(program), "slurm_limit", **own) == {"used": 0, "used_percent": 0}

    # The controller works usage out once a minute, or when it reads its config.
    def theirs():
        text = history.shell("scontrol reconfigure; sleep 1; sshare -nP -A physics -o User,RawUsage")
        return int(next(line for line in text.splitlines() if line.startswith("|"))[1:])

    usage = eventually(theirs, seconds=120)
    share = one(collect(program), "slurm_share_account", account="physics")
    assert share["raw_usage"] == pytest.approx(usage, abs=1)
