"""Which job holds each GPU, and what it does with it."""
