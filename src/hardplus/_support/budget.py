"""How long work reports on itself."""

from collections.abc import Callable

# Called with the states done so far and the states in all.
Progress = Callable[[int, int], None]
