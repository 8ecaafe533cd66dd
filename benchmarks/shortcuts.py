"""Times the sums that skip states, each beside a sum that does not. ./run benchmark shortcuts [--whole]

It needs HARDPLUS_CORPUS. A long job is timed on its first tasks, which are like the rest. With --whole, those of up to
32 units run to their end.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from common import best_times, random_rbm, seconds
from speed import lattice
from threadpoolctl import threadpool_limits

import hardplus

SAMPLE_SECONDS, TOLERANCE = 2.0, 1e-6


def projected_seconds(job: Callable[..., object], sample: float = SAMPLE_SECONDS) -> float:
    """Return what a job takes on one core, from its start and its pace for some seconds after that."""
    marks = [(time.process_time(), 0.0)]

    def progress(done: int, total: int) -> None:
        marks.append((time.process_time(), done / total))
        if marks[-1][0] - marks[1][0] > sample:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        job(threads=1, time_limit=1e12, progress=progress)
        return time.process_time() - marks[0][0]
    (start, _), (first, first_share), (last, last_share) = marks[0], marks[1], marks[-1]
    return first - start + (last - first) * (1 - first_share) / (last_share - first_share)


def duration(length: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if length > 3 * size:
            return f"{length / size:.3g} {unit}"
    return f"{length:.3g} s"


def tolerance_table(folder: Path, whole: bool) -> None:
    models = {f"mnist_h{units}": hardplus.load(folder / f"mnist_h{units}.npz") for units in (25, 32, 40, 48)}
    models["Flat: random, weights near 0.01"] = random_rbm(784, 26, 0.01)
    hardplus.marginals(models["mnist_h25"], tolerance=TOLERANCE)
    hardplus.marginals(random_rbm(784, 14, 0.1))
    print("| Model | Size | Exact log Z | With the tolerance | Ratio | Ratio for marginals |\n" + "|---" * 6 + "|")
    for name, model in models.items():
        sample = math.inf if model.hidden <= (32 if whole else 26) else SAMPLE_SECONDS
        exact, pruned, exact_marginals, pruned_marginals = (
            projected_seconds(partial(query, model, tolerance=tolerance), sample)
            for query in (hardplus.log_z, hardplus.marginals)
            for tolerance in (None, TOLERANCE)
        )
        cells = duration(exact), duration(pruned), f"{exact / pruned:.3g}", f"{exact_marginals / pruned_marginals:.3g}"
        print("|", " | ".join([name, f"{model.visible} x {model.hidden}", *cells]), "|", flush=True)


def equal_units_line() -> str:
    wave = random_rbm(64, 20, 0.3)
    squared = hardplus.RBM(np.tile(wave.weights, 2), 2 * wave.visible_bias, np.tile(wave.hidden_bias, 2))
    counted, plain = (projected_seconds(partial(hardplus.log_z, model)) for model in (squared, random_rbm(64, 40, 0.3)))
    return (
        f"A squared wave function of 64 x 20: {duration(counted)}, at {64 * 3**20 / counted:.2g} terms a second. "
        f"With 40 different units: {duration(plain)}, at {64 * 2**40 / plain:.2g}"
    )


def transfer_log_z(model: hardplus.RBM, side: int) -> float:
    """The baseline for a lattice: NumPy adds a site at a time to a table of the last `side` sites' weights."""
    columns, factors = model.dense_weights().T, {}
    for column in columns:
        first, second = np.flatnonzero(column)
        factors[first, second] = 1 + np.exp(np.add.outer([0, column[first]], [0, column[second]]))
    # The row above the first is all zeros.
    table, log_scale = np.eye(1, 1 << side)[0], 0.0
    for site in range(side**2):
        place, above = site % side, factors.get((site - side, site), np.ones((2, 2)))
        old = table.reshape(-1, 2, 1 << place)
        table = np.stack([old[:, 0] * above[0, bit] + old[:, 1] * above[1, bit] for bit in range(2)], axis=1)
        if place:
            table.reshape(-1, 2, 2, 1 << place - 1)[...] *= factors[site - 1, site].T[:, :, None]
        else:
            log_scale += math.log(peak := table.max())
            table /= peak
    return log_scale + math.log(table.sum())


def lattice_line(side: int) -> str:
    model, values = lattice(side), {}

    def ours(threads: int) -> None:
        values[threads] = hardplus.log_z(model, threads=threads).value

    one, two = best_times(partial(ours, 1), partial(ours, 2))
    baseline = seconds(lambda: values.update({0: transfer_log_z(model, side)}))
    return (
        f"A {side} x {side} lattice: {one:.2f} s on one core, {baseline / one:.1f} times as fast as NumPy, from which "
        f"it differs by {abs(values[1] - values[0]):.1g}. Two cores are {one / two:.2f} times as fast as one. "
        f"The same bits: {values[1] == values[2]}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        tolerance_table(Path(os.environ["HARDPLUS_CORPUS"], "rbm"), "--whole" in sys.argv)
        print(equal_units_line())
        print(lattice_line(20), lattice_line(22), sep="\n")
