"""Job attribution: which job holds each GPU, and whether it uses it."""
