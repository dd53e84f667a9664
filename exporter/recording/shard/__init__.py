"""Runs a copy of a command on each GPU."""
