"""Verifies and completes each of a round's replies with the others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from exporter.core.errors import excerpt
from exporter.sources.slurm.node_jobs.allocations import ALLOCATED_STATES, hosts_or_empty
from exporter.sources.slurm.snapshot import Job, Node, Partition


def confirmed_nodes(nodes: list[Node], partitions: Sequence[Partition], unreadable: list[str]) -> list[Node]:
    """Free text can imitate a node's partitions, or a whole node. It cannot change the partitions' own lists."""
    member_of: dict[str, tuple[str, ...]] = {}
    for partition in partitions:
        if len(members := hosts_or_empty(partition.node_list)) != partition.node_count:
            return nodes
        for name in members:
            member_of[name] = (*member_of.get(name, ()), partition.name)
    confirmed = []
    for node in nodes:
        if (listed := member_of.get(node.name, ())) == node.partitions:
            confirmed.append(node)
        elif listed:
            confirmed.append(replace(node, partitions=listed))
        else:
            unreadable.append(f"node {excerpt(node.name, 60)} is in no partition's list: a comment may imitate it")
    return confirmed


def active_jobs(jobs: Iterable[Job]) -> list[Job]:
    return [job for job in jobs if job.state in ALLOCATED_STATES or job.state == "completing"]


def allocated_gpus(active: Sequence[Job], nodes: Sequence[Node]) -> dict[int, int]:
    """By job id, the GPUs of the jobs that hold more than their record says.

    For a source that gives only a job's request: the job holds those of its nodes' GPUs that no other job does.
    """
    in_use = {node.name: node for node in nodes if node.gpus.total and node.gpus.use_known}
    requests = [job.gpus for job in active]
    if None not in requests and sum(filter(None, requests)) >= sum(node.gpus.whole for node in in_use.values()):
        return {}
    node_names = {job.id: hosts_or_empty(job.node_list) for job in active if job.gres_detail is None}
    on_node = defaultdict(list)
    for job in active:
        for name in node_names.get(job.id) or hosts_or_empty(job.node_list):
            on_node[name].append(job)
    return {
        job.id: gpus
        for job in active
        if job.id in node_names
        and (gpus := _allocated(job, node_names[job.id], in_use, on_node))
        and gpus > (job.gpus or 0)
    }


def _allocated(
    job: Job, names: Sequence[str], in_use: Mapping[str, Node], on_node: Mapping[str, Sequence[Job]]
) -> int | None:
    # Only `--exclusive` adds to a request that is known, and such a job is alone on its nodes.
    if job.gpus is not None and any(len(on_node[name]) > 1 for name in names):
        return None
    if not all(name in in_use for name in names):
        return None
    others = {other.id: other for name in names for other in on_node[name] if other is not job}.values()
    if any(other.gpus is None or (other.gpus and other.node_list not in (job.node_list, *names)) for other in others):
        return None
    # The two replies are from different moments, and the CPUs show whether they saw the same jobs.
    if not others and job.cpus != sum(in_use[name].cpus_used for name in names):
        return None
    return sum(in_use[name].gpus.whole for name in names) - sum(other.gpus or 0 for other in others)
