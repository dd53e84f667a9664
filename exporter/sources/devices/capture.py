"""Saves what this host's driver says of its devices, so that hardware that we lack can become a test case."""

from pathlib import Path

from exporter import __version__
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.sources.devices.any_vendor import NodeProbe
from exporter.sources.devices.probe import ProbeState, read_output
from exporter.sources.devices.records import NodeReading
from exporter.sources.devices.settings import GpuSettings


def capture(settings: GpuSettings, context: Context, folder: Path) -> tuple[Path, NodeReading]:
    """The file, and what we make of it. Output that we cannot read, or that stops half way, is saved too."""
    probe, path = NodeProbe(settings, cgroups=False), folder / "devices.txt"
    output = f"cluster-exporter device capture, format 1, from {__version__}\n".encode()
    child = context.children.start("the probe", ["/bin/sh", "-c", probe.script(ProbeState())])
    output += read_output(child, Deadline(settings.timeout))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(output)
    except FileExistsError as error:
        raise ConfigError(f"{error.filename} exists already: name a new folder") from None
    except OSError as error:
        raise Failure(f"cannot write in {folder} ({error.strerror}): name another folder") from None
    return path, probe.parse(context.host, 0, output.decode(errors="replace"), ProbeState())[0]
