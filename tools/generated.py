"""Every generated file. A test fails when a committed one differs."""

from pathlib import Path

from tools import config_reference, metrics_reference, prometheus_alerts
from tools.grafana import files as grafana

ROOT = Path(__file__).resolve().parent.parent


def files() -> dict[str, str]:
    return {
        "config/reference.toml": config_reference.example(),
        "docs/config.md": config_reference.page(),
        "docs/metrics.md": metrics_reference.page(),
        **grafana.files(),
        **prometheus_alerts.files(),
    }
