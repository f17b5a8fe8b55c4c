"""The result of an analysis, as the reports and the Python interface see it."""
