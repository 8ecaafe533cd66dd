"""Finds the best allowed state of a target, by exact solvers on its source or by annealing its model."""
