"""Slurm through its clients: scontrol, squeue and sdiag."""
