"""Loads the past of accounting."""
