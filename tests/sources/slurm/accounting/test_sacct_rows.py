"""Rows that the cluster `history` does not have."""

import pytest

from exporter.core.errors import Failure
from exporter.sources.slurm.accounting.sacct_rows import COLUMNS, count_runs, parse_runs

BAR = "|0a1b2c"
JOB = {
    "JobIDRaw": "7",
    "JobID": "7",
    "Submit": "900",
    "Eligible": "900",
    "Start": "1000",
    "End": "2000",
    "ElapsedRaw": "1000",
    "TimelimitRaw": "60",
    "AllocTRES": "cpu=2,mem=1024M,node=1",
    "ExitCode": "0:0",
    "State": "COMPLETED",
    "User": "daemon",
    "Account": "physics",
    "Partition": "batch",
    "JobName": "name",
}


def row(**cells):
    return "".join(cells.get(column, "") + BAR for column in COLUMNS) + "\n"


def step(name="0", start=1000, end=2000, cpu="00:00:00", usage=""):
    return row(JobIDRaw=f"7.{name}", Start=str(start), End=str(end), TotalCPU=cpu, TRESUsageInTot=usage)


def run(*steps, **cells):
    (found,) = parse_runs((row(**JOB | cells) + "".join(steps)).encode(), BAR)
    return found


@pytest.mark.parametrize("name", ["", "\n", "\nfirst", "last\n", "a|b\n8|c", "7.0", "\r\n\x1b[2J"])
def test_a_name_stays_in_its_field(name):
    text = row(**JOB | {"JobName": name}) + row(**JOB | {"JobIDRaw": "8"})
    assert [(one.id, one.name) for one in parse_runs(text.encode(), BAR)] == [(7, name), (8, "name")]


@pytest.mark.parametrize("limit", ["UNLIMITED", "Partition_Limit", ""])
def test_a_time_limit_may_be_no_number(limit):
    assert run(TimelimitRaw=limit).time_limit is None


def test_slurms_no_value_is_no_energy():
    assert run(AllocTRES="cpu=2,energy=18446744073709551614").energy is None


@pytest.mark.parametrize(("held", "gpus"), [("gres/gpu=4,gres/gpu:a100=4", 4), ("gres/gpu:a=1,gres/gpu:b=2", 3)])
def test_typed_gpus_count_once(held, gpus):
    assert run(AllocTRES=f"cpu=2,{held}").gpus == gpus


def test_a_resized_run_starts_when_it_was_resized():
    resized = run(Submit="1400")
    assert (resized.start, resized.elapsed) == (1400, 600)


@pytest.mark.parametrize(("cpu", "seconds"), [("01:02.500", 62.5), ("03:00:01", 10801), ("2-00:00:10", 172810)])
def test_cpu_time(cpu, seconds):
    assert run(step(cpu=cpu)).cpu_time == seconds


def test_cpu_time_that_only_the_tres_has():
    assert run(step(usage="cpu=00:10:00,mem=5")).cpu_time == 600


def test_a_long_step_that_reported_nothing_leaves_the_usage_unknown():
    """Else a job whose node died would look as if it had done nothing."""
    batch = step("batch", cpu="00:01.000", usage="mem=1000")
    assert (run(batch, step()).cpu_time, run(batch, step()).memory_peak) == (None, None)
    assert run(batch, step("extern"), step(start=1990)).cpu_time == 1


@pytest.mark.parametrize(
    ("held", "usage", "peak"),
    [
        ("gres/gpu=2", "gres/gpuutil=150,gres/gpumem=9", 75),
        ("gres/gpu=2", "gres/gpuutil=0,gres/gpumem=9", 0),
        ("gres/gpu=2", "gres/gpuutil=0,gres/gpumem=0", None),
        ("gres/gpu=1,gres/gpu:1g.10gb=1", "gres/gpuutil=0,gres/gpumem=9", None),
    ],
)
def test_a_card_that_slurm_could_not_read_is_not_idle(held, usage, peak):
    assert run(step(usage=usage), AllocTRES=f"cpu=2,{held}").gpu_peak == peak


@pytest.mark.parametrize("text", ["Welcome!\n", row(**JOB)[:-20], row(**JOB | {"Submit": "2025-10-01T00:00:00"})])
def test_other_output_is_a_failure(text):
    with pytest.raises(Failure, match="sacct printed"):
        parse_runs(text.encode(), BAR)


def test_runs_are_counted_without_their_steps():
    text = row(**JOB) + row(JobIDRaw="7.batch") + row(JobIDRaw="7.0") + row(**JOB | {"JobName": "a\n8|b"})
    assert (count_runs(text.encode(), BAR), count_runs(b"", BAR)) == (2, 0)
