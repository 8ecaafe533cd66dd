"""Turns one model into another. Nothing here is trusted: the checker bounds every result."""
