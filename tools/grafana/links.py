"""The addresses of dashboards and panels."""

import zlib
from typing import NamedTuple

TAG = "cluster-exporter"
# Only these are passed on: `node` lists other nodes on each dashboard, and Grafana keeps any value that it is given.
_SHARED = "&".join(f"${{{name}:queryparam}}" for name in ("datasource", "cluster", "step"))


def panel_id(title: str) -> int:
    """From the title, so that links to a panel outlast a change of the layout."""
    return zlib.crc32(title.encode()) % 100_000 + 1


class Target(NamedTuple):
    """A dashboard, or one panel of it."""

    dashboard: str
    panel: str | None = None
    carries: str = ""  # more variables, which mean the same there

    @property
    def uid(self) -> str:
        return f"{TAG}-{self.dashboard}"

    def url(self, *parameters: str, same_range: bool = True) -> str:
        view = [f"viewPanel={panel_id(self.panel)}"] if self.panel else []
        carried = [f"${{{name}:queryparam}}" for name in self.carries.split()]
        time_range = ["${__url_time_range}"] if same_range else []
        return f"/d/{self.uid}?" + "&".join([*view, *carried, *parameters, _SHARED, *time_range])
