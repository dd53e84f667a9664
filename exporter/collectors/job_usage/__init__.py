"""The CPU and memory of each job on this node."""
