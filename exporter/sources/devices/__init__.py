"""GPU readings, and the local and remote sources that produce them."""
