"""Draws docs/overview.png, the README's picture: a target, its proved model, and the model's size."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy.special import gammaln, softmax

import hardplus

BITS, SAMPLES = 64, 20_000


def main() -> None:
    ones = np.arange(BITS + 1)
    peaks = [(12, 3.5, 0.8), (33, 5.0, 1.0), (53, 3.0, 0.6)]
    shape = sum(height * np.exp(-(((ones - place) / width) ** 2) / 2) for place, width, height in peaks) + 0.01
    log_weights = np.log(shape) + gammaln(ones + 1) + gammaln(BITS - ones + 1) - gammaln(BITS + 1)
    target = "symmetric:" + ",".join(map(str, log_weights))
    compiled = hardplus.compile(target, eps=1e-6, method="construct")
    model = compiled.model
    drawn = hardplus.sample(model, SAMPLES, method="exact", seed=0).states.sum(axis=1, dtype=int)

    figure = Figure(figsize=(12, 3.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=[1.2, 1, 0.8])
    left.bar(ones, np.bincount(drawn, minlength=BITS + 1) / SAMPLES, 0.85, color="#8fb8dc", label="exact samples")
    left.plot(ones, softmax(np.log(shape)), color="#1f2733", linewidth=1.3, label="target")
    left.set(
        title=f"A distribution over {BITS} bits", xlabel="number of ones", ylabel="probability", xlim=(-1, BITS + 1)
    )
    left.set_ylim(0, 0.054)
    left.legend(frameon=False, ncols=2, loc="upper center")
    left.spines[["top", "right"]].set_visible(False)
    hardplus.plot_weights(model, middle).set_title(f"Its RBM, {compiled.verdict} to within $10^{{-6}}$")
    hardplus.plot_size(model, target, right, eps=1e-6).set_title("Its size")

    path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "docs" / "overview.png"
    figure.savefig(path, dpi=120, metadata={"Software": None})
    print(f"Written to {path}")


if __name__ == "__main__":
    with rc_context({"axes.titlelocation": "left", "axes.titleweight": "bold", "axes.edgecolor": "#9aa4b2"}):
        main()
