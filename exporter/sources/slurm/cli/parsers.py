"""The parsers for the output of Slurm's clients."""

from functools import partial

from exporter.sources.slurm.cli import scontrol, sdiag, squeue
from exporter.sources.slurm.source import Parsers


def cli_parsers(gpu_gres: tuple[str, ...] = ()) -> Parsers:
    return Parsers(
        nodes=partial(scontrol.nodes, gpu_gres=gpu_gres),
        partitions=scontrol.partitions,
        jobs=partial(squeue.jobs, gpu_gres=gpu_gres),
        config=scontrol.config,
        diag=sdiag.diag,
        licenses=scontrol.licenses,
        reservations=scontrol.reservations,
    )
