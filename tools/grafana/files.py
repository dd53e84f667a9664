"""The generated part of config/grafana."""

from tools.grafana import alerts, gpu_node, gpus, health, job, node, nodes, overview, queue, room, usage


def files() -> dict[str, str]:
    boards = {"overview": overview, "queue": queue, "usage": usage, "job": job, "nodes": nodes, "node": node}
    boards |= {"gpus": gpus, "gpu-node": gpu_node, "room": room, "health": health}
    return {f"config/grafana/dashboards/{name}.json": one.dashboard() for name, one in boards.items()} | {
        "config/grafana/provisioning/alerting/cluster-exporter.yaml": alerts.provisioning()
    }
