"""From a recording's samples to its figures."""
