"""Which job holds which GPUs on a node."""
