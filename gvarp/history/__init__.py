"""Hosts and GPUs over many results."""
