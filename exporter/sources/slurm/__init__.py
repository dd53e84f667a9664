"""One Snapshot type, and the sources that fill it."""
