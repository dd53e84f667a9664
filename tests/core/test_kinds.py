"""Each field's kind fits what its name says, so that a rollup may trust it."""

import re

from exporter.core.points import Kind
from tools.metrics_reference import declared

FIELDS = {f"{name}.{key}": field for name, one in declared().items() for key, field in one.fields.items()}


def named(pattern):
    return {field.kind for name, field in FIELDS.items() if re.search(pattern, name)}


def test_what_is_made_for_summing_is_a_delta():
    assert named(r"_increase$|\.energy_used$|^gpu_(jobs_\w+|job_summary)\.(\w+_seconds|energy\w*)$") == {Kind.DELTA}


def test_what_has_an_increase_or_runs_on_is_a_counter():
    counted = {FIELDS[name.removesuffix("_increase")].kind for name in FIELDS if name.endswith("_increase")}
    assert counted == named(r"\.ecc_|^gpu_job\.\w+_seconds$|delivery\.(stored|evicted)$") == {Kind.COUNTER}


def test_text_is_text_and_the_classic_values_are_gauges():
    assert all((field.kind is Kind.TEXT) == (field.type is str) for field in FIELDS.values())
    assert named(r"\.value$") == {Kind.GAUGE}


def test_the_events():
    accounting = {"slurm_job", "slurm_usage", "slurm_usage_user", "slurm_accounting"}
    assert {name for name, one in declared().items() if one.event} == {
        "gpu_xid",
        "gpu_job_summary",
        "gpu_job_wait",
        *accounting,
        *("exporter_rollup_hour", "gpu_job_periods", "gpu_job_reading"),
    }
