"""What PrivateData allows the exporter to pass on."""

from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot


def user_names_allowed(settings: SlurmSettings, snapshot: Snapshot) -> bool:
    """For who drained a node. Unless the config asks, PrivateData must be known to be off."""
    return bool(settings.per_user or (snapshot.controller and not snapshot.controller.private_data))
