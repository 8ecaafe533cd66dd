"""What every layer above the core shares, and no proof rests on: arguments, names, words, display and numerics."""
