"""What every layer stands on: contracts, points, errors, deadlines, children, HTTP and state."""
