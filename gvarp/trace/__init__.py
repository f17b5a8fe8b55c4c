"""The trace format, its reader and its writer."""
