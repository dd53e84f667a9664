"""Declares, reads and validates the keys of a config."""
