"""What the `small` cluster cannot show of pyslurm's newer classes. The values follow pyslurm 25.11's source."""

import json
from types import SimpleNamespace

import pytest

from exporter.sources.slurm.pyslurm import modern
from exporter.sources.slurm.rest.parsers import rest_parsers


class Module(SimpleNamespace):
    __hash__ = object.__hash__


class Record(SimpleNamespace):
    """pyslurm decodes and parses an attribute only when it is read, and so that may raise."""

    def __getattribute__(self, name):
        value = super().__getattribute__(name)
        if isinstance(value, ValueError):
            raise value
        return value.decode() if isinstance(value, bytes) else value

    def __getattr__(self, name):
        return None


def loaded(record, accounted):
    config = SimpleNamespace(accounting_storage_tres=["cpu", *accounted])
    records = SimpleNamespace(load=lambda: {1: record})
    return Module(Nodes=records, Jobs=records, slurmctld=SimpleNamespace(Config=SimpleNamespace(load=lambda: config)))


def read_job(**attributes):
    job = Record(**{"id": 7, "state": "PENDING", "cpus": 1, "gres": {}, "gres_per_node": {}} | attributes)
    (read,) = rest_parsers().jobs([json.dumps({"jobs": modern.jobs(loaded(job, ["gres/gpu"]))}).encode()], [])
    return read


def read_node(accounted, **attributes):
    node = Record(
        name="g1",
        state="MIXED+DRAIN",
        partitions=["a"],
        cpu_load=1.25,
        current_watts=300,
        total_cpus=8,
        effective_cpus=8,
        allocated_cpus=2,
        real_memory=1000,
        allocated_memory=10,
        **attributes,
    )
    pyslurm = loaded(node, accounted)
    (read,) = rest_parsers().nodes([json.dumps({"nodes": modern.nodes(pyslurm)}).encode()], [])
    return read


def test_gpus_in_use_come_from_the_tres_where_they_are_accounted_for():
    read = read_node(
        ["gres/gpu", "gres/gpu:a100"],
        configured_gres={"gpu:a100": 4, "gpu:t4": 2},
        allocated_gres={"gpu": 4, "gpu:a100": 3, "gpumem": "16G"},
    )
    assert (read.gpus.total, read.gpus.used, read.gpus.use_known, read.load, read.watts) == (6, 4, True, 1.25, 300)
    assert {kind.name: kind.used for kind in read.gpus.types} == {"a100": 3, "t4": 1}


@pytest.mark.parametrize(
    ("accounted", "allocated", "used"),
    [(["gres/gpu"], {}, None), (["gres/gpu", "gres/mps"], {}, 0), (["gres/gpu", "gres/mps"], {"mps": 50}, 1)],
)
def test_a_node_with_mps_needs_that_accounted_for_too(accounted, allocated, used):
    gpus = read_node(accounted, configured_gres={"gpu": 2, "mps": 200}, allocated_gres=allocated).gpus
    assert (gpus.used if gpus.use_known else None) == used


def test_text_that_is_not_utf_8_loses_no_job_or_node():
    assert read_job(account=b"caf\xe9").account == "caf\ufffd"
    assert read_node([], configured_gres={}, allocated_gres={}, reason=b"caf\xe9").reason == "caf\ufffd"


def test_a_request_that_pyslurm_cannot_parse_loses_no_job():
    error = ValueError("invalid literal for int() with base 10: '10G'")
    assert read_job(gres=error, gres_per_node=error, tres_per_task=error).gpus is None


def test_a_running_jobs_gpus_are_those_of_its_layout():
    layout = {name: {"gres": {"gpu:a100": {"count": 2, "indexes": "0,3"}}} for name in ("g1", "g2")}
    assert read_job(state="RUNNING", allocated_nodes="g[1-2]", get_resource_layout_per_node=lambda: layout).gpus == 4
