"""The parsers for the output of Slurm's clients."""

from exporter.sources.slurm.cli import scontrol, sdiag, squeue
from exporter.sources.slurm.source import Parsers

CLI_PARSERS = Parsers(
    nodes=scontrol.nodes,
    partitions=scontrol.partitions,
    jobs=squeue.jobs,
    config=scontrol.config,
    diag=sdiag.diag,
    licenses=scontrol.licenses,
    reservations=scontrol.reservations,
)
