"""Finished jobs and hourly usage, from slurmdbd."""
