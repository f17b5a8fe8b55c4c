"""From trace files to events on one clock, and names for what they refer to."""
