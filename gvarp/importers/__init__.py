"""Turns other tools' traces into native ones. `job.import_trace` is the way in."""
