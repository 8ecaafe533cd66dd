"""The likelihoods that training reaches, beside scikit-learn's, and what it costs. It needs HARDPLUS_CORPUS.

Name some of its parts to run only those: mnist, gradient, pcd, nltcs, rows.
"""

import gzip
import os
import sys
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
from common import best_times, seconds
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

import hardplus
from hardplus._exact.executors import Threads
from hardplus._train.moments import Distribution, from_model, model_moments

CORPUS = Path(os.environ["HARDPLUS_CORPUS"])
# On both sides of the best rate for scikit-learn.
PEER_RATES, PEER_BATCH = (0.001, 0.003, 0.01, 0.03), 32
PCD_SECONDS, AIS_SECONDS = 30, 15


def digits() -> tuple[np.ndarray, np.ndarray]:
    with gzip.open(CORPUS / "samples/mnist_train.npy.gz") as stream:
        return np.load(stream), np.load(CORPUS / "samples/mnist_test.npy")


def peer(rows: np.ndarray, hidden: int, rate: float, limit: float) -> hardplus.RBM:
    """Give scikit-learn as many epochs as fit the time on one core. It does not shuffle, so that is done for it."""
    shuffled = np.random.default_rng(0).permutation(rows).astype(np.float32)
    estimator = BernoulliRBM(hidden, learning_rate=rate, batch_size=PEER_BATCH, n_iter=1, random_state=0)
    with threadpool_limits(1):
        epoch = min(timeit.repeat(lambda: estimator.fit(shuffled), timer=time.process_time, number=1, repeat=3))
        return hardplus.load(estimator.set_params(n_iter=round(limit / epoch)).fit(shuffled))


def show(work: str, model: hardplus.RBM, test: np.ndarray | Path, **options: object) -> None:
    result = hardplus.score(model, test, **options)
    interval = "" if result.exact else " ({:.1f} to {:.1f})".format(*result.interval)
    doubt = ", with a warning" * bool(result.warnings)
    print(f"| {work} | {result.mean_log_likelihood:.4f}{interval}{doubt} |", flush=True)


def mnist() -> None:
    train, test = digits()
    show("MNIST, 16 units, 60 s on two cores", hardplus.train(train, 16, time_limit=60, threads=2).model, test)
    show("The corpus's model of 20 units, from scikit-learn", hardplus.load(CORPUS / "rbm/mnist_h20.npz"), test)


def gradient() -> None:
    model, data = hardplus.load(CORPUS / "rbm/mnist_h20.npz"), Distribution.of_rows(digits()[0])
    parameters, core = from_model(model), Threads(1)
    log_z, whole = best_times(
        lambda: hardplus.log_z(model, threads=1),
        lambda: (model_moments(parameters, core), data.moments(parameters, core)),
    )
    print(f"| One exact gradient, 784 x 20, 4,000 rows | {whole:.3f} s, or {whole / log_z:.1f} times log Z |")


def pcd() -> None:
    train, test = digits()
    options = {"method": "ais", "time_limit": AIS_SECONDS, "seed": 0}
    hardplus.train(train[:100], 1, method="pcd", time_limit=0.1)
    model = hardplus.train(train, 500, time_limit=PCD_SECONDS, threads=1).model
    show(f"MNIST, 500 units by PCD, {PCD_SECONDS} s on one core", model, test, **options)
    for rate in PEER_RATES:
        show(f"scikit-learn at the rate {rate}", peer(train, 500, rate, PCD_SECONDS), test, **options)


def nltcs() -> None:
    train, test = CORPUS / "samples/nltcs.train.data", CORPUS / "samples/nltcs.test.data"
    for seed in range(3):
        found: list[hardplus.Training] = []
        taken = seconds(lambda found=found, seed=seed: found.append(hardplus.train(train, 20, seed=seed, threads=1)))
        show(f"NLTCS, 20 units, seed {seed}, {taken:.0f} s", found[0].model, test)


def rows() -> None:
    """Noisy copies of the middle of each digit, so that no two rows are alike."""
    rng, train = np.random.default_rng(0), digits()[0][:, 336:448].astype(np.uint8)
    hardplus.train(train, 4, method="pcd", time_limit=0.1)
    for copies in (5, 50):
        data = np.vstack([train ^ (rng.random(train.shape) < 0.03) for _ in range(copies)])
        tracemalloc.start()
        hardplus.train(data, 4, threads=1, time_limit=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        taken = seconds(lambda data=data: hardplus.train(data, 4, threads=1))
        print(f"| {len(data):,} x 112 bits, 4 units | {taken:.1f} s, and {peak / 1e6:.0f} MB at most |", flush=True)


PARTS = {part.__name__: part for part in (mnist, gradient, pcd, nltcs, rows)}

if __name__ == "__main__":
    print("| Work | Mean log-likelihood of the test rows, or cost |\n|---|---|")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
