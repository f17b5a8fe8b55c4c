"""The method, one package per step; pipeline.py runs them in order."""
