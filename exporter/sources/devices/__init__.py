"""One Reading type, and the sources that fill it."""
