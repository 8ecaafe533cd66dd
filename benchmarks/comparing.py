"""How well `compare` tests samples, beside Pearson's test on the counts of the states.

    python benchmarks/comparing.py [--seeds 200] [--fault-seeds 20]

The first table gives it true samples, whose p-values should be uniform. The second gives it faulty ones.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from common import random_rbm
from scipy import stats
from scipy.special import softmax

import hardplus

ROWS = 1000
Sampler = Callable[[hardplus.RBM, np.random.Generator], np.ndarray]


def exact(model: hardplus.RBM, rng: np.random.Generator, rows: int = ROWS) -> np.ndarray:
    return hardplus.sample(model, rows, method="exact", seed=rng, threads=1).states


def too_hot(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    return exact(hardplus.RBM(model.weights / 1.1, model.visible_bias / 1.1, model.hidden_bias / 1.1), rng)


def liveliest_bit(model: hardplus.RBM) -> int:
    return int(np.abs(hardplus.marginals(model, threads=1).visible - 0.5).argmin())


def biased_bit(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    bias = model.visible_bias + 0.5 * (np.arange(model.visible) == liveliest_bit(model))
    return exact(replace(model, visible_bias=bias), rng)


def noisy_couplings(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    return exact(replace(model, weights=model.weights * rng.choice([0.9, 1.1], model.weights.shape)), rng)


def missed_mode(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    """The rows of the fourth commonest likeliest hidden state never come."""
    rows = exact(model, rng, 2 * ROWS)
    patterns = rows @ model.weights + model.hidden_bias > 0
    _, modes, counts = np.unique(patterns, axis=0, return_inverse=True, return_counts=True)
    return rows[modes.ravel() != np.argsort(-counts)[3]][:ROWS]


def repeated_reads(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    """One read in ten gives the last one again."""
    return exact(model, rng)[np.cumsum(rng.random(ROWS) > 0.1).clip(1) - 1]


def unthinned_chain(model: hardplus.RBM, rng: np.random.Generator) -> np.ndarray:
    state = exact(model, rng, 1)[0]
    return np.array([state := hardplus.gibbs(model, state, seed=rng, threads=1) for _ in range(ROWS)])


FAULTS: dict[str, Sampler] = {
    "10% too hot": too_hot,
    "one bias off by 0.5": biased_bit,
    "weights off by 10%": noisy_couplings,
    "a small mode missed": missed_mode,
    "10% of reads repeated": repeated_reads,
    "one unthinned chain": unthinned_chain,
}


def pearson(model: hardplus.RBM, rows: np.ndarray) -> float:
    """States that are expected under five times share a cell. With many bits that is all of them, and no test."""
    if model.visible > 16:
        return np.nan
    states = np.arange(1 << model.visible)[:, None] >> np.arange(model.visible) & 1
    expected = len(rows) * softmax(model.log_weight(states))
    cells = np.unique(np.where(expected < 5, -1, np.arange(len(states))), return_inverse=True)[1]
    counts = np.bincount(cells[rows @ (1 << np.arange(model.visible))], minlength=cells.max() + 1)
    return stats.chisquare(counts, np.bincount(cells, expected)).pvalue if cells.any() else np.nan


def p_values(model: hardplus.RBM, sampler: Sampler, seeds: int, **options: float) -> np.ndarray:
    """Return ours and Pearson's, shape (2, seeds)."""
    samples = (sampler(model, np.random.default_rng(seed)) for seed in range(seeds))
    tested = ((hardplus.compare(model, rows, threads=1, **options).p_value, pearson(model, rows)) for rows in samples)
    return np.array(list(tested)).T


def share(values: np.ndarray, level: float) -> str:
    return "-" if np.isnan(values).any() else f"{np.mean(values <= level):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--fault-seeds", type=int, default=20)
    arguments = parser.parse_args()
    small, large = random_rbm(10, 6, 1.0), random_rbm(784, 10, 0.1)

    # A time limit that no exact sampler meets leaves the chains.
    cases = [(random_rbm(2, 1, 1.0), 20, {}), (small, ROWS, {}), (large, ROWS, {}), (small, 30, {"time_limit": 1e-9})]
    print("| Model | Rows | Against | p <= 0.01 | p <= 0.05 | p <= 0.5 | Kolmogorov-Smirnov | Pearson's p <= 0.05 |")
    for model, rows, options in cases if arguments.seeds else []:
        ours, theirs = p_values(model, lambda *given, rows=rows: exact(*given, rows), arguments.seeds, **options)
        cells = [f"{model.visible} x {model.hidden}", f"{rows:,}", "chains" if options else "exact draws"]
        cells += [share(ours, level) for level in (0.01, 0.05, 0.5)]
        print("|", " | ".join([*cells, f"{stats.kstest(ours, 'uniform').pvalue:.2f}", share(theirs, 0.05)]), "|")

    print(f"\n| Fault, found at p <= 0.01 | 10 x 6 | Pearson | {large.visible} x {large.hidden} |")
    for name, sampler in FAULTS.items() if arguments.fault_seeds else []:
        found = [*p_values(small, sampler, arguments.fault_seeds), p_values(large, sampler, arguments.fault_seeds)[0]]
        print("|", " | ".join([name, *(share(each, 0.01) for each in found)]), "|", flush=True)


if __name__ == "__main__":
    main()
