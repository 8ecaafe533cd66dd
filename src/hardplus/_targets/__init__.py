"""Builds targets from exact numbers, and tabulates them."""
