"""GRES of other names that count as GPUs. tests/collectors/gpu_jobs/test_vendors.py has a real Slurm."""

import json

import pytest

from exporter.core.config.keys import BadKey
from exporter.sources.slurm.accounting.sacct_rows import parse_runs
from exporter.sources.slurm.gres import as_gpu
from exporter.sources.slurm.rest.parsers import rest_parsers
from exporter.sources.slurm.settings import SlurmSettings
from tests.sources.slurm.accounting.test_sacct_rows import BAR, JOB, row


def test_only_a_whole_name_is_replaced():
    text = "npu,npu(CNT:2),gres:npu:1,gres/npu:a=2,npumem:1,xnpu:1,fpga:npu:1,license/npu=1"
    assert as_gpu(text, ("npu",)) == "gpu,gpu(CNT:2),gres:gpu:1,gres/gpu:a=2,npumem:1,xnpu:1,fpga:npu:1,license/npu=1"


def test_slurmrestds_nodes_and_jobs():
    node = {"name": "h1", "state": ["MIXED"], "cpus": 8, "alloc_cpus": 1, "real_memory": 1}
    node |= {"gres": "npu:8", "gres_used": "npu:(null):2(IDX:0,3)"}
    jobs = [
        {"job_id": 1, "cpus": 1, "job_state": ["RUNNING"], "gres_detail": ["npu:2(IDX:0,3)"]},
        {"job_id": 2, "cpus": 1, "job_state": ["PENDING"], "node_count": 2, "tres_per_node": "gres/npu:4"},
    ]
    parsers, reply = rest_parsers(("npu",)), [json.dumps({"nodes": [node], "jobs": jobs}).encode()]
    gpus = parsers.nodes(reply, [])[0].gpus
    assert (gpus.total, gpus.held, [job.gpus for job in parsers.jobs(reply, [])]) == (8, {0, 3}, [2, 8])


def test_finished_jobs():
    text = row(**JOB | {"AllocTRES": "cpu=2,gres/gpu=1,gres/npu:910b=4,gres/npu=4,node=2"}).encode()
    runs = [parse_runs(text, BAR, names)[0] for names in ((), ("npu",), ("gpu", "npu"))]
    assert [(run.gpus, run.gpu_type) for run in runs] == [(1, None), (5, "910b"), (5, "910b")]


@pytest.mark.parametrize(("name", "source"), [("gres/npu", "cli"), ("", "cli"), ("shard", "cli"), ("npu", "pyslurm")])
def test_a_bad_setting(name, source):
    with pytest.raises(BadKey):
        SlurmSettings(gpu_gres=(name,), source=source)
