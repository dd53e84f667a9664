"""Saves Slurm's raw replies without names, and replays them."""
