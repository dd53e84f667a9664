"""All that Slurm tells the asking user about one job."""
