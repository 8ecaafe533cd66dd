"""Times reading a large DIMACS formula, beside python-sat's reader. ./run benchmark reading"""

import tempfile
from pathlib import Path

import numpy as np
from common import best_times
from pysat.formula import CNF

import hardplus

VARIABLES, CLAUSES = 50_000, 200_000


def main() -> None:
    rng = np.random.default_rng(0)
    literals = rng.integers(1, VARIABLES + 1, (CLAUSES, 3)) * rng.choice([-1, 1], (CLAUSES, 3))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "formula.cnf"
        np.savetxt(path, literals, "%d %d %d 0", header=f"p cnf {VARIABLES} {CLAUSES}", comments="")
        ours, theirs = best_times(lambda: hardplus.load_target(path), lambda: CNF(from_file=str(path)), rounds=3)
    print(f"{CLAUSES:,} clauses: hardplus {ours:.2f} s, python-sat {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
