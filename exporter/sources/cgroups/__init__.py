"""Slurm's jobs as a node's cgroups show them."""
