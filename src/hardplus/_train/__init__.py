"""Learns an RBM from rows of bits, or from a whole distribution."""
