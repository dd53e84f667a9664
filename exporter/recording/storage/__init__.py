"""A recording's folder and files."""
