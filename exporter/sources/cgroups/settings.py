"""The `[job_usage]` section."""

import re
from pathlib import Path
from typing import Annotated

from exporter.core.config.keys import BadKey, Key, Polled, Seconds


class JobUsageSettings(Polled, kw_only=True, frozen=True):
    node_name: Annotated[
        str | None, Key("This host's name in Slurm. Default: from slurm.conf, else its short host name.", '"c01"')
    ] = None
    sample_interval: Annotated[
        Seconds, Key("How often the daemon samples the jobs' memory between rounds, for `memory_peak`.", least=0.1)
    ] = 20
    cgroup_dir: Annotated[Path, Key("Where this host's cgroups are mounted: `CgroupMountpoint` in cgroup.conf.")] = (
        Path("/sys/fs/cgroup")
    )

    def __post_init__(self) -> None:
        if self.node_name and re.search(r"[\s/]", self.node_name):
            raise BadKey("node_name", "must be one name, without spaces or slashes")
