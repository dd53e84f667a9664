"""Takes a run's samples."""
