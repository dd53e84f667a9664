"""A small cluster that changes over time, and feeds raw replies to the real parsers."""
