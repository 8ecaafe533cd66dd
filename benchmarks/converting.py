"""Sizes and proven errors of conversions, beside the paper's counts. HARDPLUS_CORPUS adds a model trained on MNIST."""

import os
from pathlib import Path

from common import random_rbm

import hardplus
from hardplus._convert.paper import paper_units


def row(name: str, source: hardplus.RBM, **options: object) -> None:
    result = hardplus.convert(source, **options)
    flags = " ".join(f"--{option} {value}" for option, value in options.items())
    paper = f"{paper_units(source.hidden, options['eps']):,}" if options.get("to") == "hardplus" else ""
    print(f"| {name} | `{flags}` | {result.model.hidden:,} | {paper} | {result.error_bound:.4g} |")


def main() -> None:
    print("| Source | Options | Hidden units | Theorem 3 | `error_bound` |\n|---|---|---|---|---|")
    for scale in (0.02, 0.2, 10):
        row(f"Random 50 x 100, standard deviation {scale}", random_rbm(50, 100, scale), to="hardplus", eps=0.1)
    row("`parity:64`, compiled", hardplus.compile("parity:64", method="construct").model, to="hardplus", eps=0.1)
    row("`parity:32`, Theorem 7", hardplus.compile("parity:32", method="paper").model, dtype="float32")
    if "HARDPLUS_CORPUS" in os.environ:
        trained = hardplus.load(Path(os.environ["HARDPLUS_CORPUS"], "rbm", "cd25_500.npz"))
        for options in ({"to": "hardplus", "eps": 1}, {"dtype": "float32"}, {"bits": 16}):
            row("`cd25_500.npz`, MNIST, 784 x 500", trained, **options)


if __name__ == "__main__":
    main()
