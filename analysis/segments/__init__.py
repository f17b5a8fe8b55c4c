"""From events to segments: intervals of computation, communication or device work, with their waits and workloads."""
