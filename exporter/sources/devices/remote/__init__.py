"""The cards of other nodes, over ssh or from the files that they drop."""
