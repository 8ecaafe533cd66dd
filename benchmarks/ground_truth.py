"""Times `logz --tolerance` of compiled public files, beside a model counter. It needs HARDPLUS_CORPUS."""

import math
import os
import tempfile
from functools import partial
from pathlib import Path

from common import best_times, command, constructed, seconds
from rich import box
from rich.console import Console
from rich.table import Table

import hardplus
from hardplus._core.terms import Clauses

# The published ln Z of each file.
COMPILED = {
    "cnf/uf50-01.cnf": math.log(24),
    "cnf/uf100-01.cnf": math.log(314),
    "cnf/zebra.cnf": 0.0,
    "cnf/flat30-2.cnf": math.log(3636),
    "uai/Alchemy_11.uai": 1396.009445781,
}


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


if __name__ == "__main__":
    Console(width=170, highlight=False).print(tolerance_table(Path(os.environ["HARDPLUS_CORPUS"])))
