"""A daemon on a node does not list the processes of a job without GPUs in every round."""

from exporter.collectors.gpu_jobs.node import NodeJobSource
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.sources.devices.records import Process
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.node_jobs.details import JobDetailCache
from exporter.sources.slurm.settings import SlurmSettings
from tests.collectors.gpu_jobs.scene import T0, gres, record
from tests.support.standins.cgroups import Cgroups


def test_its_new_process_on_a_card_and_its_next_run_are_still_seen(context, tmp_path):
    tree, replies = Cgroups(tmp_path / "cgroup", node="g1"), {"show job 1": record(1, {"g1": ""})}

    def show(commands, _deadline):
        return [replies.get(command, "") for command in commands]

    details = JobDetailCache(show, None, context.state, "details", max_queries=9, interval=60, jitter=0)
    source = NodeJobSource(
        tree.root, Clients(SlurmSettings(), context.children), details, context, per_user=True, required=True
    )

    def listed(minute):
        return source.list_jobs(["g1"], Round(T0 + 60 * minute, Deadline(10))).nodes["g1"]

    tree.start(1, pid=11, stepd=10)
    assert [job.gpus for job in listed(0).jobs] == [0]
    tree.start(1, steps=["0"], pid=13, stepd=12)
    assert [listed(1).owner(Process(pid)) for pid in (13, 99)] == ["1", None]
    tree.end(1)
    tree.start(1, pid=21, stepd=20)
    replies["show job 1"] = record(1, {"g1": gres(0)})
    assert [job.gpus for job in listed(2).jobs] == [1]
