"""The parsers of the clients' text."""

from exporter.sources.slurm.cli import scontrol, sdiag, squeue
from exporter.sources.slurm.source import Dialect

TEXT = Dialect(
    nodes=scontrol.nodes,
    partitions=scontrol.partitions,
    jobs=squeue.jobs,
    config=scontrol.config,
    diag=sdiag.diag,
    licenses=scontrol.licenses,
    reservations=scontrol.reservations,
)
