"""Fetch and parse. They return typed records and know nothing of points."""
