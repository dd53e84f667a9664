"""What Slurm knows of a node's jobs, and of the GPUs that they hold."""
