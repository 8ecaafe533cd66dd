"""Models as other libraries keep them: a `Codec` for each format, and its row in `table`."""
