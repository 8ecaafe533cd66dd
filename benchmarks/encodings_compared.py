"""Prints the model that each encoding gives, beside that of "auto": ./run benchmark encodings_compared"""

import itertools
import random
from collections.abc import Iterator

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import hardplus
from hardplus import Target

ENCODINGS = "binary", "one-hot", "domain-wall", "auto"


def stated(count: int, size: int, *parts: str) -> Target:
    return Target.from_expression("; ".join(parts), variables={f"v{each}": range(size) for each in range(count)})


def problems() -> Iterator[tuple[str, Target]]:
    rng = random.Random(0)

    def costs(count: int, size: int) -> str:
        return " + ".join(f"{rng.randint(1, 9)} * (v{i} == {k})" for i in range(count) for k in range(size))

    def total(count: int) -> str:
        return " + ".join(f"{rng.randint(2, 19)} * v{i}" for i in range(count))

    edges = rng.sample(list(itertools.combinations(range(14), 2)), 20)
    for size in 3, 4, 8:
        yield f"{size} colours, 14 nodes, 20 edges", stated(14, size, *(f"v{i} != v{j}" for i, j in edges))
    yield "a cost for each value, 4 variables below 50", stated(4, 50, costs(4, 50))
    differ = [f"v{i} != v{j}" for i, j in itertools.combinations(range(6), 2)]
    yield "6 jobs to 6 workers", stated(6, 6, *differ, costs(6, 6))
    capacities = [" + ".join(f"(v{i} == {k})" for i in range(9)) + " <= 3" for k in range(4)]
    yield "9 jobs to 4 machines, 3 on each at most", stated(9, 4, *capacities, costs(9, 4))
    for size in 6, 20:
        yield f"knapsack, 8 integers below {size}", stated(8, size, f"{total(8)} <= {24 * size}", total(8))
    yield "5 integers below 12, in order", stated(5, 12, "v0 <= v1 <= v2 <= v3 <= v4")
    for size, width in (4, 2), (6, 2), (6, 3):
        values = np.random.default_rng(0).normal(size=(7 - width, *[size] * width))
        scopes = ({f"v{first + each}": range(size) for each in range(width)} for first in range(len(values)))
        tables = [Target.from_table(table, variables=scope) for table, scope in zip(values, scopes, strict=True)]
        yield f"chain of tables on {width} of 6 variables, {size} values", Target.combine(tables)


def size_of(target: Target, encoding: str) -> str:
    try:
        model = hardplus.compile(target, encoding=encoding, method="construct").model
    except hardplus.LimitError:
        return "not found"
    return f"{model.visible} + {model.hidden}, {model.max_weight:.2g}"


def main() -> None:
    table = Table("Problem", *ENCODINGS, box=box.MARKDOWN)
    for name, target in problems():
        table.add_row(name, *(size_of(target, encoding) for encoding in ENCODINGS))
    Console(width=150, highlight=False).print(table)


if __name__ == "__main__":
    main()
