"""GPU readings as points."""
