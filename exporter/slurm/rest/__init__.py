"""Slurm through slurmrestd."""
