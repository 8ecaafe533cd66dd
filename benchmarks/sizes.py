"""Prints how small the compiled models are: ./run benchmark sizes [--time-limit 30] [--large 300] [--beside FOLDER]"""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import hardplus

# Hidden units in Montufar and Ay's tables, Patel et al.'s trained circuits, and Gu, Huang and Yang's parity.
PUBLISHED_TABLES = {6: 31, 8: 127, 10: 511, 12: 2047}
PUBLISHED_NAMES = {
    "adder:1": 8,
    "adder:2": 24,
    "adder:4": 64,
    "multiplier:2": 16,
    "multiplier:3": 48,
    "multiplier:4": 64,
    "multiplier:5": 144,
    "parity:6": 13,
}


def timed(target: Any, **options: Any) -> tuple[hardplus.Compilation, str]:
    start = time.perf_counter()
    return hardplus.compile(target, **options), f"{time.perf_counter() - start:.1f}"


def sizes_table(time_limit: float | None, large: float | None, seed: int) -> Table:
    jobs: list[tuple[str, Any, int, float | None]] = []
    for bits, published in PUBLISHED_TABLES.items():
        if bits < 12 or large is not None:
            target = hardplus.Target.from_table(np.random.default_rng(seed).normal(size=1 << bits))
            jobs.append((f"random table, {bits} bits", target, published, time_limit if bits < 12 else large))
    jobs += [(name, name, published, time_limit) for name, published in PUBLISHED_NAMES.items()]

    headings = "Units", "Largest weight", "Lower bound", "Constructed", "Published", "Seconds"
    table = Table("Target", *headings, box=box.MARKDOWN)
    for name, target, published, limit in jobs:
        result, seconds = timed(target, time_limit=limit, seed=seed)
        constructed = hardplus.compile(target, method="construct").model.hidden
        figures = result.model.hidden, f"{result.model.max_weight:.3g}", result.lower_bound, constructed, published
        table.add_row(name, *map(str, figures), seconds)
    return table


def trades_table(seed: int) -> Table:
    jobs: list[tuple[str, dict[str, Any]]] = [
        *((name, aim) for name in ("exactly:32:64", "multiplier:4") for aim in ({}, {"optimize": "weights"})),
        ("multiplier:3", {"max_weight": 20}),
        *(("adder:1", {"eps": 0.08, "max_units": 8} | aim) for aim in ({}, {"optimize": "mixing"})),
        ("adder:1", {"max_units": 8, "optimize": "mixing"}),
    ]
    table = Table("Target", "Options", "Units", "Largest weight", "Relaxation time", "Seconds", box=box.MARKDOWN)
    for name, options in jobs:
        result, seconds = timed(name, seed=seed, **options)
        model = result.model
        sweeps = f"{hardplus.inspect(model, mixing=True).relaxation_time:.3g}" if name == "adder:1" else ""
        flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
        table.add_row(name, flags, str(model.hidden), f"{model.max_weight:.3g}", sweeps, seconds)
    return table


def one_of_many_sources() -> dict[str, str]:
    """Return the text of each problem, by the name of its file."""

    def each_once(lines: list[list[str]], relation: str) -> str:
        return " and ".join(f"{' + '.join(line)} {relation} 1" for line in lines)

    sources = {"at_most_one_of_100.expr": each_once([[f"x{each}" for each in range(100)]], "<=")}
    pairs = "".join(f"-{a} -{b} 0\n" for a, b in combinations(range(1, 101), 2))
    sources["one_of_100.cnf"] = f"p cnf 100 4951\n{' '.join(map(str, range(1, 101)))} 0\n{pairs}"
    for size in 6, 16:
        rows = [[f"x{i}_{j}" for j in range(size)] for i in range(size)]
        sources[f"permutation_of_{size}.expr"] = each_once([*rows, *map(list, zip(*rows, strict=True))], "==")
    if "HARDPLUS_CORPUS" in os.environ:
        sources["flat30-2.cnf"] = text = Path(os.environ["HARDPLUS_CORPUS"], "cnf", "flat30-2.cnf").read_text()
        # Variables 3k + 1 to 3k + 3 are the colours of node k.
        clauses = (line.split()[:-1] for line in text.splitlines() if line.startswith("-"))
        edges = sorted({tuple((-int(literal) - 1) // 3 for literal in clause) for clause in clauses})
        parts = [f"v{node} in ('red', 'green', 'blue')" for node in range(30)]
        sources["flat30-2_categories.expr"] = "; ".join(parts + [f"v{a} != v{b}" for a, b in edges if a != b])
    return sources


def size_by_command(arguments: list[str], folder: str, source: Path | None) -> str:
    """Compile in a new process, with this version or with the one whose source is given."""
    environment = os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {})
    line = [sys.executable, "-m", "hardplus", "compile", *arguments, "-o", "model.safetensors", "--json"]
    run = subprocess.run(line, check=False, capture_output=True, cwd=folder, env=environment)
    if run.returncode:
        return "refused"
    result = json.loads(run.stdout)
    return f"{result['visible']} + {result['hidden']}, {result['max_weight']:.3g}"


def one_of_many_table(beside: Path | None) -> Table:
    sources, versions = one_of_many_sources(), [None, *filter(None, [beside])]
    jobs = [["exactly:1:100"], ["exactly:1:1000"], *([name] for name in sources)]
    jobs += [[name, "--encoding", "one-hot"] for name in sources if "categories" in name]
    table = Table("Target", *["Units and largest weight", "The other version"][: len(versions)], box=box.MARKDOWN)
    with TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_text(text)
        for arguments in jobs:
            table.add_row(" ".join(arguments), *(size_by_command(arguments, folder, each) for each in versions))
    return table


def nltcs_line(seed: int) -> str:
    if "HARDPLUS_CORPUS" not in os.environ:
        return "NLTCS is skipped: HARDPLUS_CORPUS is not set"
    folder = Path(os.environ["HARDPLUS_CORPUS"]) / "samples"
    result, seconds = timed(folder / "nltcs.train.data", max_units=20, best_effort=True, seed=seed)
    score = hardplus.score(result.model, folder / "nltcs.test.data").mean_log_likelihood
    return f"NLTCS with 20 units scores {score:.3f} on its test file, after {seconds} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, help="seconds for each target; by default the usual effort")
    parser.add_argument("--large", type=float, metavar="SECONDS", help="add a table on 12 bits, with this time limit")
    parser.add_argument("--seed", type=int, default=0, help="for the tables and the search")
    parser.add_argument("--beside", type=Path, metavar="FOLDER", help="the src of another version, for one of N")
    arguments = parser.parse_args()
    console = Console(width=150, highlight=False)
    console.print(sizes_table(arguments.time_limit, arguments.large, arguments.seed))
    console.print(trades_table(arguments.seed))
    console.print(one_of_many_table(arguments.beside))
    console.print(nltcs_line(arguments.seed))


if __name__ == "__main__":
    main()
