"""Readers of targets: one module a format, and a row for each in `table`."""
