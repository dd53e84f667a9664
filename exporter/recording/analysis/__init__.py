"""Computes statistics, energy and periods from a recording's samples."""
