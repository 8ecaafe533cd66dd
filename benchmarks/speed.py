"""Prints the speed of exact inference. Run it on an idle machine: ./run benchmark speed [--cluster | --gpu]

HARDPLUS_PEER_PYTHON names an interpreter that has rbms or torch, if this one does not.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import best_times, constructed, random_formula, random_rbm, seconds
from rich import box
from rich.console import Console
from rich.table import Table
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

import hardplus
from hardplus._exact.gpu import float64_rate

BASELINE_TERMS = 1 << 23
ROUNDS = 3


def numpy_log_sum(model: hardplus.RBM, states: int) -> float:
    """The baseline: the first states of the smaller layer, in chunks, through logaddexp in float64."""
    weights, linear, bias = model.dense_weights(), model.visible_bias, model.hidden_bias
    if model.hidden < model.visible:
        weights, linear, bias = weights.T, bias, linear
    total = -np.inf
    for start in range(0, states, 1024):
        chunk = (np.arange(start, min(start + 1024, states))[:, None] >> np.arange(len(linear)) & 1).astype(float)
        values = chunk @ linear + np.logaddexp(0, chunk @ weights + bias).sum(axis=1)
        total = np.logaddexp(total, values.max() + np.log(np.exp(values - values.max()).sum()))
    return float(total + model.offset)


def lattice(side: int) -> hardplus.RBM:
    """A hidden unit on each edge of a square grid."""
    path, same = sparse.eye_array(side, side - 1) + sparse.eye_array(side, side - 1, k=-1), sparse.eye_array(side)
    weights = sparse.hstack([sparse.kron(path, same, "csc"), sparse.kron(same, path, "csc")], "csc")
    weights.data *= np.random.default_rng(0).normal(0, 2, weights.nnz)
    return hardplus.RBM(weights, np.zeros(side**2), np.zeros(weights.shape[1]))


def side_by_side(block: hardplus.RBM, count: int) -> hardplus.RBM:
    """Copies that share nothing, with weights that grow to twice the size."""
    weights = linalg.block_diag(*(block.weights * (1 + number / count) for number in range(count)))
    return hardplus.RBM(
        sparse.csc_array(weights), np.tile(block.visible_bias, count), np.tile(block.hidden_bias, count)
    )


def peer(name: str, model: hardplus.RBM) -> tuple[float, float] | None:
    """Return another library's log Z and its terms a second, or None if it is not installed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        np.savez(path, weights=model.weights, visible_bias=model.visible_bias, hidden_bias=model.hidden_bias)
        python = os.environ.get("HARDPLUS_PEER_PYTHON", sys.executable)
        command = [python, Path(__file__).with_name("speed_peers.py"), name, path]
        run = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if "ModuleNotFoundError" in run.stderr:
        return None
    if run.returncode:
        raise RuntimeError(run.stderr)
    value, rate = json.loads(run.stdout.splitlines()[-1])
    return value, rate


def dgemm_rate() -> float:
    """Floating-point operations a second, on one core."""
    size = 2048
    matrix = np.random.default_rng(0).random((size, size))
    return 2 * size**3 / best_times(lambda: matrix @ matrix)[0]


def register_rate() -> float:
    """Terms a second of the kernel's innermost tile alone, on operands in the first cache: the processor's limit."""
    import numba

    from hardplus._exact import kernel

    units, repeats, rows, columns = 256, 100_000, kernel.ROWS, kernel.COLUMNS
    first_pass = kernel.first_pass

    @numba.njit
    def loop(shifts, panel, stops, zeros, tile):
        for _ in range(repeats):
            first_pass(shifts, panel, zeros, stops, zeros, zeros, tile)

    operands = np.full((units, rows), 0.5), np.full((units, columns), 0.6), np.array([units]), np.zeros(3 * rows)
    return repeats * units * rows * columns / best_times(partial(loop, *operands, np.empty((3, rows, columns))))[0]


def log_z_table(limit: float) -> Table:
    models = {
        "random, weights near 0.05": random_rbm(784, 24, 0.05),
        "random, weights near 0.5": random_rbm(784, 24, 0.5),
        "random, weights near 10": random_rbm(784, 22, 10),
        "random, weights near 3,000": random_rbm(784, 22, 3000),
        "compiled 3-SAT": constructed(random_formula(24, 102)),
        "compiled multiplier:6": constructed("multiplier:6"),
    }
    if "HARDPLUS_CORPUS" in os.environ:
        models["trained on MNIST"] = hardplus.load(Path(os.environ["HARDPLUS_CORPUS"], "rbm", "mnist_h25.npz"))

    headings = "Size", "Largest weight", "NumPy, terms/s", "One core, terms/s", "x NumPy", "Of the limit"
    table = Table("Enumeration", *headings, "Two cores / one", "Marginals / log Z", box=box.MARKDOWN)
    for name, named in models.items():
        # Without its target, whose variables would each take sums of their own.
        model = hardplus.RBM(named.weights, named.visible_bias, named.hidden_bias)
        bits, units = sorted((model.visible, model.hidden))
        sample = BASELINE_TERMS // units
        baseline, one, two, marginals = best_times(
            partial(numpy_log_sum, model, sample),
            partial(hardplus.log_z, model, method="enumerate", threads=1),
            partial(hardplus.log_z, model, method="enumerate", threads=2),
            partial(hardplus.marginals, model, method="enumerate", threads=1),
            rounds=ROUNDS,
        )
        baseline_rate, rate = sample * units / baseline, (units << bits) / one
        table.add_row(
            name,
            f"{model.visible} x {model.hidden}",
            *(f"{figure:.2g}" for figure in (model.max_weight, baseline_rate, rate)),
            f"{rate / baseline_rate:.0f}",
            f"{rate / limit:.0%}",
            f"{one / two:.2f}",
            f"{marginals / one:.1f}",
        )
    return table


def rbms_line() -> str:
    # It holds every state's inputs at once, so 18 units already take it gigabytes.
    model = random_rbm(784, 18, 0.5)
    if (theirs := peer("rbms", model)) is None:
        return "rbms is not installed"
    (value, rate), job = theirs, partial(hardplus.log_z, model, threads=1)
    ours = (784 << 18) / best_times(job)[0]
    return (
        f"784 x 18 on one core: rbms {rate:.2g} terms a second, hardplus {ours:.2g}, "
        f"or {ours / rate:.0f} times as many. The values differ by {abs(value - job().value):.1g}"
    )


def routes_table() -> Table:
    models = {
        "compiled parity:1000": constructed("parity:1000"),
        "compiled exactly:60:200": constructed("exactly:60:200"),
        "20 dense blocks": side_by_side(random_rbm(100, 18, 0.5), 20),
        "200 small blocks": side_by_side(random_rbm(30, 8, 0.5), 200),
        "20 x 20 lattice": lattice(20),
    }
    if "HARDPLUS_CORPUS" in os.environ:
        corpus = Path(os.environ["HARDPLUS_CORPUS"])
        models["compiled Grids_12.uai"] = constructed(str(corpus / "uai" / "Grids_12.uai"))
        models["trained on MNIST"] = hardplus.load(corpus / "rbm" / "mnist_h20.npz")

    table = Table("Routes", "Size", "Method", "log Z, seconds", "Marginals / log Z", "Mode / log Z", box=box.MARKDOWN)
    for name, model in models.items():
        queries = hardplus.log_z, hardplus.marginals, hardplus.mode
        base, *others = best_times(*(partial(query, model, threads=1) for query in queries), rounds=2)
        size, method = f"{model.visible:,} x {model.hidden:,}", hardplus.log_z(model).method
        table.add_row(name, size, method, f"{base:.2g}", *(f"{other / base:.1f}" for other in others))
    return table


def cluster_line(goal: float) -> str:
    """Time two threads, then two workers with their start and end, on a job of about `goal` seconds."""
    terms = goal * (784 << 24) / best_times(partial(hardplus.log_z, random_rbm(784, 24, 0.5), threads=2))[0]
    bits = int(np.log2(terms / 600))
    model, values = random_rbm(int(terms) >> bits, bits, 0.5), []
    local, clustered = (
        seconds(lambda where=where: values.append(hardplus.log_z(model, **where).value))
        for where in ({"threads": 2}, {"workers": 2, "threads": 1})
    )
    return (
        f"{model.visible} x {bits}: {local:.1f} s on two threads, {clustered:.1f} s on two workers, an overhead of "
        f"{clustered / local - 1:.1%}. The same bits: {values[0] == values[1]}"
    )


def gpu_lines() -> str:
    job = partial(hardplus.log_z, device="cuda")
    small = random_rbm(784, 26, 0.5)
    lines = [f"784 x 26: the card and the CPU differ by {abs(job(small).value - hardplus.log_z(small).value):.1g}"]
    import cupy

    name, limit = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"], float64_rate() / 2
    baseline = peer("torch.compile", random_rbm(784, 36, 0.5))
    lines.append(f"{name.decode()}: a limit of {limit:.2g} terms a second, at two float64 operations a term")
    for bits in (36, 40):
        elapsed = seconds(partial(job, random_rbm(784, bits, 0.5)))
        rate = (784 << bits) / elapsed
        ratio = "torch is not installed" if baseline is None else f"{rate / baseline[1]:.0f} x torch.compile"
        lines.append(
            f"784 x {bits}: {elapsed:.1f} s, {rate:.2g} terms a second, {rate / limit:.0%} of the limit, {ratio}"
        )
    return "\n".join(lines)


def peak_memory(hidden: int) -> int:
    hardplus.log_z(random_rbm(784, hidden, 0.5))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory_ratio() -> float:
    # A process for each job, since a peak never falls. The first job only fills numba's cache.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        _, small, large = pool.map(peak_memory, [12, 20, 27])
    return large / small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", type=float, nargs="?", const=60, metavar="SECONDS", help="the overhead of Dask")
    parser.add_argument("--gpu", action="store_true", help="784 x 36 and 784 x 40 on a card, beside torch.compile")
    arguments, console = parser.parse_args(), Console(width=170, highlight=False)
    if arguments.cluster or arguments.gpu:
        console.print(gpu_lines() if arguments.gpu else cluster_line(arguments.cluster))
        return
    # First, because a child process starts from its parent's peak.
    memory = memory_ratio()
    with threadpool_limits(1):
        dgemm = dgemm_rate()
        console.print(f"{platform.machine()}, {os.cpu_count()} cores, NumPy {np.__version__}")
        console.print(f"dgemm on one core: {dgemm:.2g} operations a second, or {dgemm / 2:.2g} terms at two a term")
        console.print(f"Peak memory of log Z for 2^27 states over that for 2^20: {memory:.2f}")
        tile = register_rate()
        console.print(f"The tile alone: {tile:.2g} terms a second")
        console.print(log_z_table(max(tile, dgemm / 2)))
        console.print(rbms_line())
        console.print(routes_table())


if __name__ == "__main__":
    main()
