"""Elimination on a lattice, and exact answers about targets and through them. It takes about three minutes."""

import math
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from common import best_times, command, constructed, seconds
from rich import box
from rich.console import Console
from rich.table import Table
from speed import lattice

import hardplus
from hardplus._core.terms import Clauses
from hardplus._exact import ordering

# The published ln Z of each file.
COMPILED = {
    "cnf/uf50-01.cnf": math.log(24),
    "cnf/uf100-01.cnf": math.log(314),
    "cnf/zebra.cnf": 0.0,
    "cnf/flat30-2.cnf": math.log(3636),
    "uai/Alchemy_11.uai": 1396.009445781,
}


def lattice_table() -> Table:
    table = Table("Lattice", "NumPy, s", "One core, s", "x NumPy", "Two cores / one", "Same bits", box=box.MARKDOWN)
    for side in (20, 22):
        job = partial(hardplus.log_z, lattice(side))
        one, two = best_times(partial(job, threads=1), partial(job, threads=2), rounds=3)
        with patch.object(ordering, "_NUMPY_ENTRIES", math.inf):
            plain = seconds(partial(job, threads=1))
        ratios = f"{plain / one:.1f}", f"{one / two:.2f}", str(job(threads=1).value == job(threads=2).value)
        table.add_row(f"{side} x {side}", f"{plain:.1f}", f"{one:.2f}", *ratios)
    return table


def ganak(target: hardplus.Target) -> None:
    import pyganak

    counter = pyganak.Counter()
    counter.add_clauses([[-literal for literal in cube] for cube in target._graph.terms[0].cubes])
    counter.count()


def tolerance_table(corpus: Path) -> Table:
    heads = "Compiled from", "Command, s", "Target alone, s", "Ganak, s", "Error", "`error_bound`"
    table = Table(*heads, box=box.MARKDOWN)
    for name, log_z in COMPILED.items():
        target = hardplus.load_target(corpus / name)
        with tempfile.TemporaryDirectory() as folder:
            hardplus.save(model := constructed(target), path := Path(folder, "model.safetensors"))
            whole = seconds(partial(command, "logz", path, "--tolerance", 0.01))
        result, (alone,) = hardplus.log_z(model, tolerance=0.01), best_times(partial(hardplus.log_z, target), rounds=2)
        peer = f"{seconds(partial(ganak, target)):.2f}" if isinstance(target._graph.terms[0], Clauses) else ""
        errors = f"{abs(result.value - log_z):.0g}", f"{result.error_bound:.1g}"
        table.add_row(Path(name).stem, f"{whole:.1f}", f"{alone:.2f}", peer, *errors)
    return table


def main() -> None:
    console = Console(width=170, highlight=False)
    console.print(lattice_table())
    if "HARDPLUS_CORPUS" in os.environ:
        console.print(tolerance_table(Path(os.environ["HARDPLUS_CORPUS"])))


if __name__ == "__main__":
    main()
