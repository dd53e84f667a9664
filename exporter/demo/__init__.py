"""A simulated cluster, whose replies and readings go to the real collectors."""
