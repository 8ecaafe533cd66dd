"""Times the annealer beside dwave-samplers'. Run it on an idle machine: ./run benchmark solving"""

import secrets
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from solving_problems import KINDS

import hardplus
from hardplus._solve.annealing import Annealer, load_kernels, repeats_of
from hardplus._solve.problem import Problem

# A setting is screened for the first time, and the best is then timed afresh for the second.
SCREENING_SECONDS, SECONDS = 0.4, 3.0
SWEEPS, REPEATS = (100, 1000, 10_000), (2, 8, 32)

# Makes some reads, more if its argument is greater, and returns what gives their states off the clock.
Reader = Callable[[int], Callable[[], Any]]


def per_hit(target: hardplus.Target, best: float, read: Reader, seconds: float) -> float:
    """Return the seconds spent for each read that reaches the best f."""
    spent, hits, turns = 0.0, 0, count()
    while spent < seconds:
        start = time.process_time()
        states = read(next(turns))
        spent += time.process_time() - start
        hits += np.count_nonzero(target.log_weight(states()) >= best)
    return spent / hits if hits else np.inf


def tuned(target: hardplus.Target, best: float, readers: list[Reader]) -> float:
    return per_hit(target, best, min(readers, key=lambda read: per_hit(target, best, read, SCREENING_SECONDS)), SECONDS)


def read_by_dwave(target: hardplus.Target, bqm: Any, sweeps: int, turn: int) -> Callable[[], Any]:
    samples = SimulatedAnnealingSampler().sample(bqm, num_reads=int(1.5**turn), num_sweeps=sweeps)
    return lambda: hardplus.decode(target, samples).states


def read_by_us(annealer: Annealer, repeats: int, turn: int) -> Callable[[], Any]:
    return partial(np.vstack, [annealer.run(secrets.randbits(32), 0, repeats) for _ in range(int(1.5**turn))])


def cold_start(model: hardplus.RBM, needs_kicks: bool, best: float) -> float:
    """Return the mean seconds until the best f is first reached, with the set-up and the runs that `solve` makes."""
    spent = hits = 0
    while spent < SECONDS:
        start = time.process_time()
        annealer = Annealer(model, {}, needs_kicks=needs_kicks)
        for number in count():
            states = annealer.run(hits, number, repeats_of(number))
            spent += time.process_time() - start
            if model.target.log_weight(states).max() >= best:
                break
            start = time.process_time()
        hits += 1
    return spent / hits


def annealing_table() -> None:
    load_kernels()
    print("| Milliseconds | dwave-samplers | hardplus | Ratio | dwave-samplers, tuned | hardplus, tuned | Ratio |")
    print("|---" * 7 + "|")
    for name, make in KINDS.items():
        target, bqms = make(np.random.default_rng(0))
        model, problem = hardplus.compile(target, method="construct").model, Problem(target, {})
        best = float(target.log_weight(hardplus.solve(model, method="anneal", seed=0).state))
        annealer = Annealer(model, {}, needs_kicks=(needs_kicks := problem.has_objective and problem.has_constraints))
        theirs = [partial(read_by_dwave, target, bqm, sweeps) for bqm in bqms for sweeps in SWEEPS]
        ours = [partial(read_by_us, annealer, repeats) for repeats in REPEATS]
        usual = per_hit(target, best, theirs[SWEEPS.index(1000)], SECONDS)
        # Screening is short, and may pick a setting that is worse than the default.
        pairs = [
            (usual, cold_start(model, needs_kicks, best)),
            (min(usual, tuned(target, best, theirs)), tuned(target, best, ours)),
        ]
        print("|", " | ".join([name, *(cell for pair in pairs for cell in compared(*pair))]), "|", flush=True)


def compared(theirs: float, ours: float) -> list[str]:
    over = "over " if theirs == np.inf else ""
    theirs = SECONDS if over else theirs
    return [
        f"{over}{1000 * theirs:,.{1 if theirs < 0.1 else 0}f}",
        f"{1000 * ours:,.1f}",
        f"{over}{theirs / ours:,.1f}",
    ]


if __name__ == "__main__":
    annealing_table()
