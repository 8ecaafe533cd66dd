"""Expressions over named bits: from text to a tree, and from the tree to terms."""
