"""Opens the source that the config names. Each is imported only if it is used."""

from exporter.core.context import Context
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Parsers, Source, Transport


def parsers_for(source: str, gpu_gres: tuple[str, ...] = ()) -> Parsers:
    if source == "cli":
        from exporter.sources.slurm.cli.parsers import cli_parsers

        return cli_parsers(gpu_gres)
    from exporter.sources.slurm.rest.parsers import rest_parsers

    return rest_parsers(gpu_gres)


def open_source(settings: SlurmSettings, context: Context) -> Source:
    transport: Transport
    if settings.directory:
        from exporter.sources.slurm.capture.replay import Replay

        replay = Replay(settings.directory)
        return Source(replay, parsers_for(replay.manifest.source, settings.gpu_gres))
    if settings.source == "rest":
        from exporter.sources.slurm.rest.transport import RestTransport

        transport = RestTransport(settings, context)
    elif settings.source == "pyslurm":
        from exporter.sources.slurm.pyslurm.transport import PyslurmTransport

        transport = PyslurmTransport(settings, context.children)
    else:
        from exporter.sources.slurm.cli.transport import CliTransport

        transport = CliTransport(settings, context.children)
    return Source(transport, parsers_for(settings.source, settings.gpu_gres))


def start_clients(settings: SlurmSettings, context: Context) -> Source:
    """The `cli` source, with its first round's clients running."""
    from exporter.sources.slurm.cli.transport import CliTransport

    transport = CliTransport(settings, context.children)
    transport.start_early()
    return Source(transport, parsers_for("cli", settings.gpu_gres))
