"""What the commands work out from stored points."""
