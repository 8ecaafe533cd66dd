"""Measures how far a model is from another distribution or from samples, and how its error falls with its size."""
