"""From segments to sums per cluster of fixed workload."""
