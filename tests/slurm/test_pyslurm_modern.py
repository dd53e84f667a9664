"""What the `small` cluster cannot show of pyslurm's newer classes. The values follow pyslurm 25.11's source."""

import json
from types import SimpleNamespace

from exporter.slurm.libslurm import modern
from exporter.slurm.rest.dialect import JSON


class Module(SimpleNamespace):
    __hash__ = object.__hash__


def test_gpus_in_use_come_from_the_tres_where_they_are_accounted_for():
    node = SimpleNamespace(
        **dict.fromkeys(("memory_reserved_for_system", "free_memory", "reason", "reason_time")),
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
        configured_gres={"gpu:a100": 4, "gpu:t4": 2},
        allocated_gres={"gpu": 4, "gpu:a100": 3, "gpumem": "16G"},
    )
    config = SimpleNamespace(accounting_storage_tres=["cpu", "gres/gpu", "gres/gpu:a100"])
    pyslurm = Module(
        Nodes=SimpleNamespace(load=lambda: {"g1": node}),
        slurmctld=SimpleNamespace(Config=SimpleNamespace(load=lambda: config)),
    )
    (read,) = JSON.nodes([json.dumps({"nodes": modern.nodes(pyslurm)}).encode()], [])
    assert (read.gpus.total, read.gpus.used, read.gpus.use_known, read.load, read.watts) == (6, 4, True, 1.25, 300)
    assert {kind.name: kind.used for kind in read.gpus.types} == {"a100": 3, "t4": 1}
