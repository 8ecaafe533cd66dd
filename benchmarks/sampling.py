"""Prints the samplers' speed, and their errors at equal time, beside NumPy, scikit-learn and rbms.

Run it on an idle machine, with HARDPLUS_CORPUS set: ./run benchmark sampling [--calibrate | --gpu]
HARDPLUS_PEER_PYTHON names an interpreter that has rbms or torch, if this one does not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import constructed
from rich import box
from rich.console import Console
from rich.table import Table
from sampling_peers import run_for
from scipy import sparse, special
from threadpoolctl import threadpool_limits

import hardplus

PEERS = "NumPy", "scikit-learn", "rbms"
SMALL = "mnistvh.mat", "mnist_h20.npz", "mnist_h25.npz"
PUBLISHED_CD25 = 451.28


def peer(name: str, task: str, model: hardplus.RBM, states: Any, seconds: float, seed: int = 0) -> tuple[Any, float]:
    """Return a peer's result and its steps a second, or NaN for both if it is not installed."""
    python = os.environ.get("HARDPLUS_PEER_PYTHON", sys.executable) if name in ("rbms", "torch") else sys.executable
    one_core = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "in.npz"), Path(folder, "out.npz")
        biases = {"visible_bias": model.visible_bias, "hidden_bias": model.hidden_bias}
        np.savez(source, weights=model.dense_weights(), states=states, **biases)
        script = Path(__file__).with_name("sampling_peers.py")
        command = [python, script, name, task, str(seconds), str(seed), source, destination]
        run = subprocess.run(command, env=one_core, capture_output=True, text=True)
        if "ModuleNotFoundError" in run.stderr:
            return np.nan, np.nan
        if run.returncode:
            raise RuntimeError(run.stderr)
        with np.load(destination) as saved:
            return saved["result"], float(saved["rate"])


def figure(number: float, style: str = ".2g") -> str:
    return "not installed" if np.isnan(number) else format(number, style)


def coins(chains: int, model: hardplus.RBM) -> Any:
    return np.random.default_rng(0).integers(0, 2, (chains, model.visible), dtype=np.uint8)


def lattice(side: int) -> hardplus.RBM:
    """Each hidden unit sees four neighbours on a torus."""
    step = sparse.eye_array(side) + sparse.eye_array(side, k=1) + sparse.eye_array(side, k=1 - side)
    return hardplus.RBM(sparse.kron(step, step), np.full(side**2, -2.0), np.full(side**2, -2.0))


def speed_table(trained: hardplus.RBM) -> Table:
    table = Table("Block Gibbs, sweeps/s", "Chains", *PEERS, "hardplus", "x NumPy", box=box.MARKDOWN)
    for name, model, chains in [("cd25_500", trained, 1), ("cd25_500", trained, 1000), ("sparse", lattice(40), 100)]:
        # Warmed up, since a sweep costs us more in the first few from noise.
        states = hardplus.gibbs(model, coins(chains, model), 100, seed=0)
        theirs = [chains * peer(other, "gibbs", model, states, 1)[1] for other in PEERS]
        ours = chains * run_for(partial(hardplus.gibbs, model, states, threads=1), 1)[1]
        cells = *map(figure, [*theirs, ours]), f"{ours / theirs[0]:.1f}"
        table.add_row(f"{name}, {model.visible} x {model.hidden}", str(chains), *cells)
    return table


def sample_table(trained: hardplus.RBM, count: int = 1000) -> Table:
    """Everyone else runs block Gibbs from noise, one chain for each sample, for as long as tempering took."""
    headings = "Seconds", *PEERS, "gibbs", "tempering", "exact"
    table = Table(f"RMS error of the visible means, {count:,} samples", *headings, box=box.MARKDOWN)
    hardplus.sample(trained, 1, method="tempering", time_limit=0.1, seed=0)
    for name, model in {"mnist_h20": trained, "multiplier:4": constructed("multiplier:4")}.items():
        start = time.process_time()
        tempered = hardplus.sample(model, count, method="tempering", threads=1, seed=0).states
        seconds, noise = time.process_time() - start, coins(count, model)
        samples = [peer(other, "gibbs", model, noise, seconds)[0] for other in PEERS]
        samples += [run_for(partial(hardplus.gibbs, model, noise, threads=1), seconds)[0], tempered]
        samples += [hardplus.sample(model, count, method="exact", threads=1, seed=0).states]
        truth = hardplus.marginals(model).visible
        errors = [np.sqrt(np.mean((np.atleast_2d(rows).mean(axis=0) - truth) ** 2)) for rows in samples]
        table.add_row(name, f"{seconds:.1f}", *(figure(error, ".3f") for error in errors))
    return table


def estimate_table(corpus: Path, seeds: int = 2) -> Table:
    data = np.load(corpus / "samples/mnist_test.npy")
    headings = "Seconds", "NumPy, uniform start", "NumPy, from data", "rbms", "hardplus, no data"
    table = Table(f"Error of log Z in nats, {seeds} seeds", *headings, box=box.MARKDOWN)
    for name in SMALL:
        model = hardplus.load(corpus / "rbm" / name)
        truth, uniform = hardplus.log_z(model).value, np.eye(2)[:, [0] * model.visible]
        runs = [timed_estimate(model, seed, threads=1, time_limit=3) for seed in range(seeds)]
        columns = [
            [peer(other, "anneal", model, rows, seconds, seed)[0] for seed, (_, seconds) in enumerate(runs)]
            for other, rows in (("NumPy", uniform), ("NumPy", data), ("rbms", data))
        ]
        columns.append([estimate.value for estimate, _ in runs])
        cells = (", ".join(figure(value - truth, "+.2f") for value in column) for column in columns)
        table.add_row(name, f"{np.mean([seconds for _, seconds in runs]):.1f}", *cells)
    return table


def timed_estimate(model: hardplus.RBM, seed: int, **options: Any) -> tuple["hardplus.LogZ", float]:
    """The time is that of the processor, over all threads."""
    start = time.process_time()
    return hardplus.log_z(model, method="ais", seed=seed, **options), time.process_time() - start


def known_models(corpus: Path) -> Iterator[tuple[str, hardplus.RBM, float]]:
    for name in SMALL:
        model = hardplus.load(corpus / "rbm" / name)
        yield name, model, hardplus.log_z(model).value
    ones = np.arange(501)
    ways = special.gammaln(501) - special.gammaln(ones + 1) - special.gammaln(501 - ones)
    for name, levels in {
        "parity:500": np.where(ones % 2, 0, -np.inf),
        "majority:500": np.where(ones > 250, 0, -np.inf),
        "500 bits, random levels": np.random.default_rng(0).normal(0, 2, 501),
        "exactly:100:500": np.where(ones == 100, 0, -np.inf),
        "500 bits, two peaks": 3 * (ones - 250.0) ** 2 / 500,
    }.items():
        yield name, constructed("symmetric:" + ",".join(map(repr, levels.tolist()))), special.logsumexp(levels + ways)
    yield "cd25_500.npz", hardplus.load(corpus / "rbm/cd25_500.npz"), PUBLISHED_CD25


def calibrate(corpus: Path, seeds: int, only: list[str]) -> None:
    print("| Model | Covered | Warned | Missed unwarned | Median width | Worst error | CPU s, median | longest |")
    print("|---" * 8 + "|")
    for name, model, truth in known_models(corpus):
        if only and not any(part in name for part in only):
            continue
        # Its reference is an estimate too, so there is no coverage to count.
        count = 1 if truth == PUBLISHED_CD25 else seeds
        estimates, times = zip(*(timed_estimate(model, seed) for seed in range(count)), strict=True)
        low, high = np.array([estimate.interval for estimate in estimates]).T
        covered, warned = (low <= truth) & (truth <= high), np.array([bool(each.warnings) for each in estimates])
        cells = [
            *(name, f"{covered.sum()} of {count}", warned.sum(), np.sum(~covered & ~warned)),
            *(f"{np.median(high - low):.2f}", f"{max((each.value - truth for each in estimates), key=abs):+.2f}"),
            *(f"{np.median(times):.1f}", f"{max(times):.1f}"),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def gpu_line(model: hardplus.RBM, chains: int = 16384) -> str:
    states = hardplus.gibbs(model, coins(chains, model), 100, device="cuda", seed=0)
    ours = chains * run_for(partial(hardplus.gibbs, model, states, device="cuda"), 5, time.perf_counter)[1]
    theirs = chains * peer("torch", "gibbs", model, states, 5)[1]
    return f"{chains} chains: {ours:.2g} sweeps/s, torch float32 {figure(theirs)}, ratio {figure(ours / theirs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--calibrate", nargs="*", metavar="NAME", help="count the intervals' coverage: 45 minutes of CPU"
    )
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--gpu", action="store_true", help="time block Gibbs on a GPU, beside torch")
    options = parser.parse_args()
    if "HARDPLUS_CORPUS" not in os.environ:
        parser.error("set HARDPLUS_CORPUS to the folder of public files, which has the trained models")
    corpus, console = Path(os.environ["HARDPLUS_CORPUS"]), Console(width=150, highlight=False)
    large = hardplus.load(corpus / "rbm/cd25_500.npz")
    with threadpool_limits(1):
        if options.calibrate is not None:
            calibrate(corpus, options.seeds, options.calibrate)
        elif options.gpu:
            console.print(gpu_line(large))
        else:
            console.print(speed_table(large))
            console.print(sample_table(hardplus.load(corpus / "rbm/mnist_h20.npz")))
            console.print(estimate_table(corpus))


if __name__ == "__main__":
    main()
