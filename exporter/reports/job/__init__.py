"""One job: what it asked for, what it used, and what to change."""
