"""Prints each result of the paper beside ours, and draws docs/results.png. ./run benchmark paper [FOLDER]"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import random_rbm
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import hardplus
from hardplus._convert.paper import paper_units

PARITY_SIZES = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
BUILT_PAIRS = range(2, 9)
BOUNDED_PAIRS = range(2, 121, 2)
Row = tuple[str, str, object, object]


def built(target: str, method: str = "construct", **options: object) -> int:
    return hardplus.compile(target, method=method, **options).model.hidden


def bounds(target: str, **options: object) -> dict[str, int]:
    result = hardplus.bound(target, **options)
    return {"best": result.lower_bound} | {bound.name: bound.units for bound in result.bounds}


def converted(model: hardplus.RBM, **options: object) -> int:
    return hardplus.convert(model, **options).model.hidden


def constructions() -> Iterator[Row]:
    decisive = hardplus.compile("parity:16", method="paper", eps=1e-6).model
    swapped = hardplus.convert(decisive, to="hardplus", eps=1e-6, method="swap")
    states = np.tri(17, 16, -1)
    clearance = np.abs(states @ decisive.dense_weights() + decisive.hidden_bias).min()
    papers_error = decisive.hidden * math.exp(-clearance)
    yield "Lemma 2", "Error of a swap, Theorem 7's parity:16", f"{papers_error:.1e}", f"{swapped.error_bound:.1e}"

    for hidden, eps in [(1, 0.1), (1, 0.001), (100, 0.1)]:
        model, options = random_rbm(30, hidden, 3.0), {"to": "hardplus", "eps": eps}
        setting = f"To hardplus, 30 x {hidden}, deviation 3, eps {eps:g}"
        yield "Theorem 3", setting, paper_units(hidden, eps), converted(model, **options)

    model = random_rbm(30, 10, 3.0)
    options = {"to": "hardplus", "margin": 1}
    papers = converted(model, method="paper", **options)
    yield "Proposition 5", "To hardplus, 30 x 10, margin 1", papers, converted(model, **options)

    hard = hardplus.RBM(model.weights, model.visible_bias, model.hidden_bias, activation="hardplus")
    papers = f"{hard.hidden * hard.visible}, but wrong"
    yield "Theorem 6", "Hardplus to thresholds, 30 x 10", papers, converted(hard, to="threshold")

    for part, activation in [("i", "hardplus"), ("ii", "softplus")]:
        papers, ours = (built("parity:64", method, activation=activation) for method in ("paper", "construct"))
        yield f"Theorem 7({part})", f"parity:64, {activation}", papers, ours


def lower_bounds() -> Iterator[Row]:
    found = bounds("majority:40", margin=1)
    yield "Theorem 8", "Most functions of 40 bits, margin 1", found["Theorem 8"], found["counting"]
    for pairs in (20, 80):
        setting, found = f"ip:{pairs}, margin 1, weights up to 1", bounds(f"ip:{pairs}", margin=1, max_weight=1)
        yield from ((name, setting, found[name], found["best"]) for name in ("Theorem 9", "Theorem 10"))
        found = bounds(f"ip:{pairs}", margin=1, max_output=1, activation="threshold")
        setting = f"ip:{pairs}, margin 1, monotone units from 0 to 1"
        yield "Theorem 17", setting, found["Theorem 17"], found["staircase"]
    for name, target in [("modes", "parity:16"), ("dual total correlation", "ip:80"), ("rank", "ip:8")]:
        yield name.capitalize(), f"{target}, eps 0.001, any weights", "no such bound", bounds(target)[name]


def table(rows: Iterator[Row]) -> str:
    def cell(value: object) -> str:
        return (f"{value:,}" if value else "says nothing") if isinstance(value, int) else str(value)

    lines = [f"| {' | '.join(map(cell, row))} |" for row in rows]
    return "\n".join(["| Result | Setting | The paper | hardplus |", "|---|---|--:|--:|", *lines])


def plot_parity(axes: Axes) -> None:
    names = [f"parity:{size}" for size in PARITY_SIZES]
    axes.loglog(PARITY_SIZES, [built(name, "paper") for name in names], "s-", label="Theorem 7")
    axes.loglog(PARITY_SIZES, [built(name) for name in names], "o-", label="our construction")
    axes.loglog(PARITY_SIZES, [bounds(name)["best"] for name in names], "k--", label="lower bound, any weights")
    axes.set_xticks(ticks := [2, 4, 8, 16, 32, 64], map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.set(title="Parity, eps = 0.001", xlabel="n, bits", ylabel="hidden units")


def plot_inner_product(axes: Axes) -> None:
    units = [built(f"ip:{pairs}", margin=1) for pairs in BUILT_PAIRS]
    axes.semilogy(BUILT_PAIRS, units, "C1o-", markersize=4, label="our construction")
    found = [bounds(f"ip:{pairs}", margin=1, max_weight=1) for pairs in BOUNDED_PAIRS]
    styles = {"spectral": "C2-", "staircase": "C4-", "Theorem 10": "C0-.", "Theorem 9": "C3:", "rank": "k--"}
    for name, style in styles.items():
        label = f"{name}, any weights" if name == "rank" else f"{name}, weights up to 1"
        axes.semilogy(BOUNDED_PAIRS, [float(each[name]) or math.nan for each in found], style, label=label)
    axes.set(title="Inner product, margin 1, and its lower bounds", xlabel="n, pairs of bits")


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "docs"
    folder.mkdir(parents=True, exist_ok=True)
    print(table(constructions()), table(lower_bounds()), sep="\n\n")

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, plot in zip(figure.subplots(1, 2), (plot_parity, plot_inner_product), strict=True):
        plot(axes)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(folder / "results.png", dpi=85, metadata={"Software": None})
    print(f"\nWritten to {folder / 'results.png'}")


if __name__ == "__main__":
    main()
