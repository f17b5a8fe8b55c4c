"""The method, one stage per file; pipeline.py runs them in order."""
