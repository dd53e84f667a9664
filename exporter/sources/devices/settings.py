"""The `[gpu]` section."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args

from exporter.core.config.keys import BadKey, Key, Polled, Seconds
from exporter.sources.devices.job_settings import JobSettings

LocalSource = Literal["auto", "nvml", "nvidia-smi", "amd", "ascend"]  # keys of registry.BACKENDS
_LOCAL = get_args(LocalSource)
# The keys that would be ignored with any other source.
_SOURCES_OF = {
    "node_name": _LOCAL,
    "sample_interval": _LOCAL,
    "nodes": ("ssh", "files"),
    "ssh_options": ("ssh",),
    "directory": ("files",),
}


class GpuSettings(Polled, kw_only=True, frozen=True):
    source: Annotated[
        Literal[LocalSource, "ssh", "files"],
        Key(
            "How the cards are read. `nvml`, `nvidia-smi`, `amd` and `ascend` read this host. `auto` finds the vendor, "
            "and for NVIDIA is `nvml`, or `nvidia-smi` where the library cannot be loaded. `ssh` and `files` read "
            "other nodes."
        ),
    ] = "auto"
    node_name: Annotated[
        str | None, Key("This host's `node` tag. Default: its name in Slurm, else its short host name.", '"vesta1"')
    ] = None
    sample_interval: Annotated[
        Seconds | None,
        Key(
            "How often this host's cards are sampled for their means and peaks. "
            "Default: 1 s, or with `nvidia-smi` and `ascend` no sampling between rounds.",
            '"5s"',
            least=0.1,
        ),
    ] = None
    keep_open: Annotated[
        bool,
        Key(
            "Keep NVML open between rounds. With false, a reset or a MIG change is blocked only for an instant, "
            "but there is no sampling and there are no Xid events."
        ),
    ] = True
    nvidia_smi: Annotated[str, Key("The nvidia-smi program, on this host or with `ssh` on the nodes.")] = "nvidia-smi"
    npu_smi: Annotated[str, Key("The same for Ascend's npu-smi.")] = "npu-smi"
    nodes: Annotated[
        str | None,
        Key(
            "For `ssh` and `files`: a host list. Default: every node on which Slurm has GPUs, unless powered down "
            "or DOWN. With `files`, any other node that writes a file is read too.",
            '"vesta[1-2],tasna[01-16]"',
        ),
    ] = None
    fanout: Annotated[int, Key("For `ssh`: the maximum number of connections.", least=1, most=256)] = 64
    node_timeout: Annotated[Seconds, Key("For `ssh`: the time limit for one node, with its login.", least=1)] = 10
    ssh_options: Annotated[
        tuple[str, ...] | None,
        Key("For `ssh`: arguments added to the user's ssh config.", '["-F", "/etc/cluster-exporter/ssh_config"]'),
    ] = None
    directory: Annotated[
        Path | None, Key("For `files`: the folder in which nodes drop `NODE_EPOCH.csv`.", '"/shared/gpu"')
    ] = None
    stale_after: Annotated[Seconds, Key("For `files`: the age at which a file counts as stale.", least=1)] = 600
    jobs: Annotated[JobSettings, Key("Which job holds each GPU, and whether it uses it.")] = JobSettings()

    def __post_init__(self) -> None:
        for key, sources in _SOURCES_OF.items():
            if self.source not in sources and getattr(self, key) is not None:
                listed = " or ".join(f'"{source}"' for source in sources)
                raise BadKey(key, f"is only for source = {listed}: set that, or remove this key")
        if self.source == "files" and not self.directory:
            raise BadKey("directory", 'missing: source = "files" needs one, such as directory = "/shared/gpu"')
        if self.sample_interval and not self.keep_open:
            raise BadKey("sample_interval", "needs the driver open: remove this key, or set keep_open = true")
        if self.node_name and re.search(r"\s", self.node_name):
            raise BadKey("node_name", "must be one name, without spaces")
        if self.nodes:
            from exporter.sources.devices.remote.hosts import expand

            try:
                expand(self.nodes)
            except ValueError as error:
                raise BadKey("nodes", str(error)) from None

    @property
    def local(self) -> bool:
        return self.source in _LOCAL

    @property
    def view(self) -> str:
        return self.jobs.view or ("node" if self.local else "head")
