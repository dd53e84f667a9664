"""`shard --resume` without its command."""

import json
import os
import shutil
import subprocess

import pytest

from exporter.core.errors import ConfigError
from exporter.recording.shard import invocation, plan
from tests.compatibility.test_release_0_1_0 import RELEASE
from tests.recording.test_shard import FLAKY, arguments, attempts
from tests.support.program import COMMAND

RESUME = ["shard", "--resume", "--out", "out"]


@pytest.fixture
def fail_once(program, gpus, tmp_path):
    """Runs `shard` on two of three GPUs, and lets its second shard fail."""

    def run(*words, env=()):
        gpus.cards(3)
        (tmp_path / "fail-5").touch()
        assert program.run(words[0], "--gpus", "1,2", *words[1:], env=gpus.env | dict(env)).returncode == 1
        (tmp_path / "fail-5").unlink()
        attempts(tmp_path)

    return run


def test_it_repeats_the_exact_command_and_the_merge_in_their_folder(fail_once, gpus, tmp_path):
    words = ["two\nlines", "a\\nb", os.fsdecode(b"\xff"), "é %41 '", "", "{target}"]
    merge = ["--merge", "sh -c 'echo merge $0 >> attempts' {target}"]
    fail_once(*arguments(f'printf "%s|" "$@" > words-{{first}}\n{FLAKY}', "--target", "6", *merge), "sh", *words)
    (tmp_path / "words-5").unlink()
    subprocess.run([COMMAND, *RESUME[:-1], "."], cwd=tmp_path / "out", env=os.environ | gpus.env, check=True)
    assert attempts(tmp_path) == ["5-9 on 2", "merge 6"]
    assert (tmp_path / "words-5").read_bytes() == os.fsencode("|".join([*words[:-1], "3", ""]))


def test_options_are_remembered_unless_they_are_given(program, gpus, tmp_path):
    script = "sleep 1; [ -e quick ] || sleep 600"
    assert program.run(*arguments(script, "--timeout", "0.2", "--merge", "false"), env=gpus.env).returncode == 1
    assert "timed out after 0.2 s" in program.run(*RESUME, env=gpus.env).stderr
    (tmp_path / "quick").touch()
    assert program.run(*RESUME, "--timeout", "1h", "--merge", "sh -c 'exit 4'", env=gpus.env).returncode == 4
    assert program.run(*RESUME, "--merge", "sh -c 'exit 5'", env=gpus.env).returncode == 5
    assert program.run(*RESUME, env=gpus.env).returncode == 5
    assert "was started with --range 0-9," in program.run(*RESUME, "--range", "0-5", env=gpus.env).stderr


def test_a_command_that_is_given_replaces_the_last_and_takes_none_of_its_options(fail_once, program, gpus, tmp_path):
    fail_once(*arguments(FLAKY, "--merge", "touch merged {out}"))
    fixed = "echo fixed {seeds} >> attempts; [ -e ok ]"
    assert program.run(*RESUME, "sh", "-c", fixed, env=gpus.env).returncode == 1
    (tmp_path / "ok").touch()
    assert program.run(*RESUME, env=gpus.env).returncode == 0
    assert (attempts(tmp_path), (tmp_path / "merged").exists()) == (["fixed 5-9"] * 2, False)


def test_another_job_uses_its_own_gpus(fail_once, program, gpus, tmp_path):
    fail_once(*arguments(FLAKY))
    assert program.run(*RESUME, env=gpus.env | {"SLURM_JOB_ID": "42", "CUDA_VISIBLE_DEVICES": "0"}).returncode == 0
    assert attempts(tmp_path) == ["5-9 on 0"]


def test_secrets_go_nowhere_new(fail_once, program, gpus, tmp_path):
    fail_once(*arguments(f"{FLAKY} # in-command"), env={"TOKEN": "in-environment"})
    done = program.run(*RESUME, env=gpus.env)
    assert (done.returncode, "in-command" in done.stdout + done.stderr) == (0, False)
    files = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert not any(b"in-environment" in data for data in files.values())
    holders = {path.name for path, data in files.items() if b"in-command" in data}
    assert holders == {".resume.json", "shards.json", "run.json", "report.html"}
    assert (tmp_path / "out/.resume.json").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def old_plan(tmp_path):
    (tmp_path / "out/shard_0").mkdir(parents=True)
    path = shutil.copyfile(RELEASE / "shards.json", tmp_path / "out/shards.json")
    path.chmod(0o644)
    return path


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_the_command_that_0_1_0_stored_is_run(program, gpus, old_plan):
    done = program.run(*RESUME, env=gpus.env)
    assert "shard 1 (5-9) failed: exit status 1" in done.stderr  # it is `test {first} = 0`
    assert "give --merge and the other options again" in done.stderr and "[shard 0]" not in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: edit(path, command=r"sh -c 'true\ntouch ran'"), "does not hold the exact command"),
        (lambda path: edit(path, command="sh -c 'touch ran"), "does not hold the exact command"),
        (lambda path: path.chmod(0o664), "other users can write"),
    ],
)
def test_a_command_of_0_1_0_that_is_in_doubt_is_asked_for(program, gpus, old_plan, change, message):
    change(old_plan)
    before = old_plan.read_text()
    done = program.run(*RESUME, env=gpus.env)
    assert (done.returncode, message in done.stderr, old_plan.read_text()) == (2, True, before), done.stderr
    assert program.run(*RESUME, "true", env=gpus.env).returncode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: edit(path, command=["true"]), "is not the one in shards.json"),
        (lambda path: path.write_text("{"), "is damaged"),
        (lambda path: path.chmod(0o606), "other users can write"),
    ],
)
def test_a_remembered_command_that_is_in_doubt_is_asked_for(fail_once, program, gpus, tmp_path, change, message):
    fail_once(*arguments(FLAKY))
    change(tmp_path / "out/.resume.json")
    done = program.run(*RESUME, env=gpus.env)
    assert message in done.stderr and done.stderr.endswith("give the command again, after --\n")
    assert (done.returncode != 0, attempts(tmp_path)) == (True, [])
    assert program.run(*RESUME, "true", env=gpus.env).returncode == 0


def test_a_refused_run_does_not_replace_the_remembered_command(fail_once, program, gpus, tmp_path):
    fail_once(*arguments(FLAKY))
    assert "contains an earlier run" in program.run(*arguments("false"), env=gpus.env).stderr
    assert (program.run(*RESUME, env=gpus.env).returncode, attempts(tmp_path)) == (0, ["5-9 on 2"])


def test_a_command_that_was_given_for_the_merge_alone_is_remembered(program, gpus):
    assert program.run(*arguments("true", "--merge", "false"), env=gpus.env).returncode == 1
    assert program.run(*RESUME, "--merge", "sh -c 'exit 4'", "other", env=gpus.env).returncode == 4
    assert program.run(*RESUME, env=gpus.env).returncode == 4


def test_another_users_command_is_not_run(old_plan, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: old_plan.stat().st_uid + 1)
    with pytest.raises(ConfigError, match="belongs to another user"):
        invocation.recall(old_plan.parent, plan.load(old_plan.parent))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (RESUME, "has no run to resume: give --range and a command"),
        (["shard", "--out", "out", "true"], "give --range"),
        (["shard", "--out", "out", "--range", "0-9"], "give a command"),
    ],
)
def test_what_is_missing_is_named(program, gpus, tmp_path, words, message):
    done = program.run(*words, env=gpus.env)
    assert (done.returncode, message in done.stderr, (tmp_path / "out").exists()) == (2, True, False), done.stderr
