"""Fixed workloads on every rank, to confirm that a rank or host is slow."""
