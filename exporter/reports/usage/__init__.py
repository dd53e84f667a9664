"""Who used the cluster in a month or any other window, and how well."""
