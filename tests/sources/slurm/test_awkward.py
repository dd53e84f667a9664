"""A real controller with hard jobs and text, with PrivateData, with no jobs, and gone."""

import pytest

from tests.support.program import one, parse, select
from tests.support.servers.slurm import Lab
from tests.support.slurm.expected import UNKNOWN_TO_V38, check_awkward, check_text, collect, has, steady

pytestmark = pytest.mark.server

TINY = "NodeName=n1 CPUs=4 RealMemory=8000\nPartitionName=main Nodes=n1 Default=YES\n---\n"


@pytest.fixture(scope="module")
def awkward():
    with Lab("awkward") as lab:
        yield lab


@pytest.fixture(scope="module")
def private():
    with Lab(TINY + "job --hold --uid=bin; job --hold --uid=sys", conf="PrivateData=jobs") as lab:
        yield lab


def test_both_sources_read_it_right(awkward, program):
    lines = collect(program, awkward.config)
    check_awkward(lines)
    has(one(lines, "slurm_account", account="a|b c"), running_cpus=2)
    has(one(lines, "slurm_capacity", partition="main"), memory_unusable=(3 * 64000 + 4000) * 2**20)
    from_rest = collect(program, awkward.rest_config() + "per_user = true\n")
    has(one(from_rest, "slurm_capacity", partition="main"), **dict.fromkeys(UNKNOWN_TO_V38))
    assert steady(from_rest, UNKNOWN_TO_V38) == steady(lines, UNKNOWN_TO_V38)


@pytest.mark.parametrize("source", ["cli", "rest"])
def test_a_capture_has_no_names_and_replays_to_the_same_values(awkward, program, tmp_path, source):
    config = awkward.config if source == "cli" else awkward.rest_config()
    live = collect(program, config)
    assert program.run("capture", "report").returncode == 0
    saved = "".join(path.read_text() for path in (tmp_path / "report").iterdir())
    for private_word in ("daemon", "a|b c", "lines", "/tmp", "eyJ", *{awkward.user} - {"root"}):
        assert private_word not in saved
    replayed = collect(program, '[slurm]\nsource = "replay"\ndirectory = "report"\n')
    check_awkward(replayed)
    for measurement in ("slurm_account", "slurm_user", "slurm_capacity", "slurm_pending"):
        before, after = (sorted(str(line.fields) for line in select(lines, measurement)) for lines in (live, replayed))
        assert before == after


def test_free_text_changes_no_count(program):
    check_text(program)


def test_a_capture_overwrites_nothing(awkward, program, tmp_path):
    program.configure(awkward.config)
    done = program.run("capture", tmp_path)
    assert done.returncode == 2 and "is not empty" in done.stderr


def test_private_data_withholds_user_names_unless_the_config_asks(private, program):
    for config in (private.config, private.rest_config()):
        lines = collect(program, config)
        has(one(lines, "slurm_queue", scope="cluster"), pending_jobs=2)
        has(one(lines, "slurm_snapshot"), jobs_hidden=0)
        assert not select(lines, "slurm_user")
        assert select(collect(program, config + "per_user = true\n"), "slurm_user", user=private.owner("bin"))


def test_hidden_jobs_are_reported(private, program):
    program.configure(private.config)
    done = program.run("--once", "--stdout", env={"SLURM_JWT": private.token("nobody")})
    assert done.returncode == 0 and "PrivateData hides" in done.stderr
    has(one(parse(done.stdout), "slurm_snapshot"), jobs_hidden=1, private_data=1, job_records=0)


def test_a_held_task_leaves_its_array_the_limit_and_the_reason(program):
    script = """
job -n 4; until_count 1 squeue -h -t running
scontrol hold "$(job --array=1-100%5)_50"
"""
    with Lab(TINY + script) as lab:
        queue = one(collect(program, lab.config), "slurm_queue", scope="cluster")
    has(queue, pending_jobs=100, backlog_jobs=5, throttled_jobs=94, held_jobs=1)


def test_an_empty_queue_is_zeros_and_a_dead_controller_is_no_counts(program):
    with Lab(TINY, conf="MessageTimeout=3") as lab:
        configs = (lab.config, lab.rest_config())
        for config in configs:
            assert one(collect(program, config), "jobs", partition="main", state="pending") == {"value": 0}
        lab.servers["slurmctld"].kill()
        for config in configs:
            program.configure(config)
            done = program.run("--once", "--stdout")
            assert done.returncode == 1 and "check that slurmctld runs" in done.stderr
            assert {line.measurement for line in parse(done.stdout)} == {"exporter_collector", "exporter_process"}
