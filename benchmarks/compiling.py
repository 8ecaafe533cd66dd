"""Prints how fast targets compile. Run it on an idle machine: ./run benchmark compiling"""

import argparse
import resource
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, product
from math import prod
from multiprocessing import get_context
from pathlib import Path
from subprocess import run
from tempfile import TemporaryDirectory

import numpy as np
from common import best_times, random_formula, seconds
from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import hardplus

FORMULAS = 200

construct = partial(hardplus.compile, method="construct")


def compile_table() -> Table:
    rough = ",".join(map(str, np.random.default_rng(0).normal(size=1025)))
    jobs = {
        "parity:256": ("parity:256", 1e-6),
        "parity:1024": ("parity:1024", 1e-6),
        "parity:4096": ("parity:4096", 1e-6),
        "random symmetric, 1,024 bits": (f"symmetric:{rough}", 1e-6),
        "random table, 10 bits": (hardplus.Target.from_table(np.random.default_rng(0).normal(size=1024)), 1e-3),
        "3-SAT, 20 variables, 91 clauses": (random_formula(20, 91), 1e-3),
        "multiplier:5": ("multiplier:5", 1e-3),
    }
    times = best_times(*(partial(construct, target, eps=eps) for target, eps in jobs.values()), rounds=2)
    table = Table("Construct and prove", "eps", "Hidden units", "Seconds", "x parity:256", box=box.MARKDOWN)
    for (name, (target, eps)), elapsed in zip(jobs.items(), times, strict=True):
        units = construct(target, eps=eps).model.hidden
        table.add_row(name, f"{eps:g}", str(units), f"{elapsed:.2f}", f"{elapsed / times[0]:.1f}")
    return table


def random_clauses(variables: int) -> np.ndarray:
    """Return four clauses for each variable, each on three different ones."""
    rng = np.random.default_rng(0)
    rows = rng.integers(1, variables + 1, (5 * variables, 3))
    rows = rows[np.all(rows != np.roll(rows, 1, axis=1), axis=1)][: 4 * variables]
    return rows * rng.choice([-1, 1], rows.shape)


def dimod_quadratic(clauses: list[list[int]]) -> Callable[[], object]:
    """Return dimod's job. A clause costs the product of its negated literals, which is multiplied out beforehand."""
    import dimod

    polynomial: dict[tuple[int, ...], float] = defaultdict(float)
    for clause in clauses:
        factors = ([((), 1), ((literal,), -1)] if literal > 0 else [((-literal,), 1)] for literal in clause)
        for choice in product(*factors):
            polynomial[tuple(sorted(chain.from_iterable(each for each, _ in choice)))] += prod(c for _, c in choice)
    return partial(dimod.make_quadratic, polynomial, 5.0, dimod.BINARY)


def dimod_table() -> Table:
    variables, clauses = 10_000, random_clauses(10_000).tolist()
    target = hardplus.Target.from_clauses(clauses, variables)
    with TemporaryDirectory() as folder:
        source, model = Path(folder, "formula.cnf"), Path(folder, "model.safetensors")
        source.write_text(f"p cnf {variables} {len(clauses)}\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses))
        command = [sys.executable, "-m", "hardplus", "compile", source, "-o", model]
        jobs = {
            "dimod's make_quadratic, which proves nothing": dimod_quadratic(clauses),
            "hardplus.compile": partial(hardplus.compile, target),
            "the same, with its file": partial(hardplus.compile, target, output=model),
            "the same, with a file that is bare": partial(hardplus.compile, target, output=model, bare=True),
            "hardplus compile formula.cnf, start to finish": partial(run, command, check=True, capture_output=True),
        }
        times = best_times(*jobs.values(), rounds=3)
    table = Table("Random 3-SAT, 10,000 variables, 40,000 clauses", "Seconds", "x dimod", box=box.MARKDOWN)
    for name, elapsed in zip(jobs, times, strict=True):
        table.add_row(name, f"{elapsed:.2f}", f"{elapsed / times[0]:.2f}")
    return table


def formula(variables: int) -> hardplus.Target:
    return hardplus.Target.from_clauses(random_clauses(variables).tolist(), variables)


def wide_clause(others: int) -> hardplus.Target:
    clause = np.arange(1, 4001) * np.random.default_rng(0).choice([-1, 1], 4000)
    return hardplus.Target.from_clauses([clause.tolist(), *random_clauses(4000)[:others].tolist()], 4000)


def measured(make_target: Callable[[], hardplus.Target]) -> tuple[int, float, float]:
    """Return the units, the seconds and this process's peak memory in MB."""
    target, results = make_target(), []
    construct("adder:1")
    elapsed = seconds(lambda: results.append(hardplus.compile(target)))
    return results[0].hidden, elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scale_table(largest: int) -> Table:
    jobs = {f"3-SAT, {size:,} variables, {4 * size:,} clauses": partial(formula, size) for size in (10_000, largest)}
    jobs["one clause of 4,000 literals"] = partial(wide_clause, 0)
    jobs["the same, among 8,000 of three"] = partial(wide_clause, 8000)
    jobs["adder:10000"] = partial(hardplus.load_target, "adder:10000")
    # Each runs in a process of its own, for its peak memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = [pool.submit(measured, job).result() for job in jobs.values()]
    table = Table("Default options", "Hidden units", "Seconds", "x the first", "Peak MB", box=box.MARKDOWN)
    for name, (units, elapsed, memory) in zip(jobs, results, strict=True):
        table.add_row(name, f"{units:,}", f"{elapsed:.1f}", f"{elapsed / results[0][1]:.1f}", f"{memory:.0f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, default=100_000, help="of the largest formula")
    largest, console = parser.parse_args().variables, Console(width=150, highlight=False)
    with threadpool_limits(1):
        console.print(dimod_table())
        console.print(scale_table(largest))
        console.print(compile_table())
        sizes = [construct(random_formula(20, 91, seed)).model.hidden for seed in range(FORMULAS)]
        console.print(
            f"Hidden units for {FORMULAS} formulas of 20 variables and 91 clauses: {min(sizes)} to {max(sizes)}"
        )


if __name__ == "__main__":
    main()
