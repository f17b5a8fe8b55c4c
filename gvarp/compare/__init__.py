"""Two probes, or two analysis results, side by side."""
