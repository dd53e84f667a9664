"""Which owners to tell of idle or stalled GPUs, and what to say."""
