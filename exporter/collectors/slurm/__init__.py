"""From a Slurm snapshot to points."""
