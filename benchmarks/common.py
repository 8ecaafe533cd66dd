"""Timing and inputs that the benchmarks share."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hardplus

ROUNDS = 5


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_times(*jobs: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """Take turns, so that a slow spell of the machine falls on all the jobs alike."""
    return np.min([[seconds(job) for job in jobs] for _ in range(rounds)], axis=0).tolist()


def command(*arguments: object) -> dict[str, Any]:
    """Run hardplus in a new process, as a user would, and return its JSON."""
    line = [sys.executable, "-m", "hardplus", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, check=False, capture_output=True).stdout)


def random_rbm(visible: int, hidden: int, scale: float) -> hardplus.RBM:
    draw = partial(np.random.default_rng(0).normal, 0, scale)
    return hardplus.RBM(draw((visible, hidden)), draw(visible), draw(hidden))


def random_formula(variables: int, clauses: int, seed: int = 0) -> hardplus.Target:
    """Random 3-SAT that the state of all ones satisfies."""
    rng = np.random.default_rng(seed)
    rows = [(rng.choice(variables, 3, replace=False) + 1) * rng.choice([-1, 1], 3) for _ in range(2 * clauses)]
    return hardplus.Target.from_clauses([row for row in rows if row.max() > 0][:clauses], variables)


def constructed(target: str | hardplus.Target) -> hardplus.RBM:
    return hardplus.compile(target, method="construct").model
