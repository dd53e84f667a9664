"""One file for each kind of thermometer."""
