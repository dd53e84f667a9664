"""Opens the source that the config names. Each is imported only if it is used."""

from exporter.context import Context
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.source import Dialect, Source, Transport


def dialect_of(source: str) -> Dialect:
    if source == "cli":
        from exporter.slurm.cli.dialect import TEXT

        return TEXT
    from exporter.slurm.rest.dialect import JSON

    return JSON


def open_source(settings: SlurmSettings, context: Context) -> Source:
    transport: Transport
    if settings.directory:
        from exporter.slurm.replay import Replay

        replay = Replay(settings.directory)
        return Source(replay, dialect_of(replay.manifest.source))
    if settings.source == "rest":
        from exporter.slurm.rest.transport import RestTransport

        transport = RestTransport(settings, context)
    elif settings.source == "pyslurm":
        from exporter.slurm.libslurm.transport import PyslurmTransport

        transport = PyslurmTransport(settings, context.children)
    else:
        from exporter.slurm.cli.transport import CliTransport

        transport = CliTransport(settings, context.children)
    return Source(transport, dialect_of(settings.source))
