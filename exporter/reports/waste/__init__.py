"""Ranks who holds GPUs and leaves them idle."""
