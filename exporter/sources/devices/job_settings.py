"""The `[gpu.jobs]` section."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct

from exporter.core.config.keys import BadKey, Key, Seconds


class JobSettings(Struct, kw_only=True, frozen=True):
    collect: Annotated[
        bool | None,
        Key(
            "Attribute each GPU to its job. By default this is enabled when Slurm is reachable. "
            "Set it to true to make a missing Slurm an error.",
            "false",
        ),
    ] = None
    idle_below: Annotated[
        float, Key("The utilization, in percent, below which a GPU counts as unused.", least=0.1, most=100)
    ] = 5.0
    idle_after: Annotated[
        Seconds, Key("A GPU is idle once it has stayed below `idle_below` this long.", least=0, most=86400)
    ] = 600
    stalled_after: Annotated[
        Seconds,
        Key(
            "A job is suspected to hang once its GPUs have had high utilization this long, with memory traffic and "
            "power near rest.",
            least=1,
            most=86400,
        ),
    ] = 1800
    slurm_index: Annotated[
        Literal["auto", "nvml", "rsmi", "minor"],
        Key(
            "What Slurm's GPU index follows. `nvml` and `rsmi` both mean the cards' index, as with `AutoDetect` in "
            "gres.conf. `minor` means their device files, as with `File=` alone. Where the two differ, `auto` infers "
            "the order from the jobs' processes."
        ),
    ] = "auto"
    totals: Annotated[
        tuple[Literal["user", "account", "partition"], ...],
        Key("The totals to write beside `gpu_jobs_all`. On a GPU node, each name adds a series for that node."),
    ] = ("user", "account", "partition")
    view: Annotated[
        str | None,
        Key(
            "The `view` tag. Exporters of one view must read different nodes: totals are summed within a view, and "
            "never across views. Default: `head` for `ssh` and `files`, else `node`.",
            '"node"',
        ),
    ] = None
    max_questions: Annotated[
        int, Key("The maximum number of jobs to look up in slurmctld in one round.", least=1, most=1000)
    ] = 500
    cgroup_dir: Annotated[Path, Key("Where this host's cgroups are mounted.")] = Path("/sys/fs/cgroup")

    def __post_init__(self) -> None:
        if self.view is not None and not re.fullmatch("[A-Za-z0-9_-]{1,40}", self.view):
            raise BadKey("view", 'must be one short word, such as "head2"')
