"""Fixed workloads on every rank, to confirm that a rank or host is slow."""

KIND, FORMAT = "gvarp probe", 1  # of its file
