"""Local recording of one run, with no database and no config: sample, monitor, shard and the report."""
