"""Keeps the long-term place up to date with hourly rollups of the raw points."""
