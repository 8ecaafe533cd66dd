"""Exact answers about a target itself, and about a compiled model by way of its target."""
