"""Problems of several kinds, each as a target and as the QUBO that dimod makes of it."""

from collections.abc import Callable
from itertools import combinations, permutations
from typing import Any, NamedTuple

import dimod
import numpy as np

import hardplus


class Stated(NamedTuple):
    target: hardplus.Target
    # With dimod's default strength of penalties, if there are any, and then with others.
    bqms: list[Any]


def of_bqm(bqm: Any) -> Stated:
    return Stated(hardplus.load_target(bqm), [bqm])


def of_cqm(objective: Any, constraints: list[Any]) -> Stated:
    cqm = dimod.ConstrainedQuadraticModel()
    cqm.set_objective(objective)
    for constraint in constraints:
        cqm.add_constraint(constraint)
    largest = max(map(abs, [*cqm.objective.linear.values(), *cqm.objective.quadratic.values()]))
    strengths = None, largest, largest / 2, largest / 30
    return Stated(hardplus.load_target(cqm), [dimod.cqm_to_bqm(cqm, strength)[0] for strength in strengths])


def grid(rows: int, columns: int) -> Any:
    return np.array(
        list(dimod.Binaries(f"x{row}_{column}" for row in range(rows) for column in range(columns)))
    ).reshape(rows, -1)


def max_cut(rng: np.random.Generator, nodes: int = 200) -> Stated:
    edges = [pair for pair in combinations(range(nodes), 2) if rng.random() < 0.2]
    return of_bqm(dimod.BQM.from_ising({}, dict.fromkeys(edges, 1)))


def spin_glass(rng: np.random.Generator, side: int = 24) -> Stated:
    nodes = np.arange(side**2).reshape(side, side)
    edges = [
        pair
        for axis in (0, 1)
        for pair in zip(nodes.ravel().tolist(), np.roll(nodes, 1, axis).ravel().tolist(), strict=True)
    ]
    return of_bqm(dimod.BQM.from_ising({}, {pair: rng.choice([-1, 1]) for pair in edges}))


def qubo(rng: np.random.Generator, size: int = 500) -> Stated:
    return of_bqm(
        dimod.BQM(np.triu(rng.integers(-100, 101, (size, size)) * (rng.random((size, size)) < 0.1)), "BINARY")
    )


def formula(rng: np.random.Generator, variables: int = 50) -> Stated:
    while True:
        rows = [
            (rng.choice(variables, 3, replace=False) + 1) * rng.choice([-1, 1], 3) for _ in range(int(4.2 * variables))
        ]
        try:
            hardplus.solve(target := hardplus.Target.from_clauses(rows, variables), method="exact")
        except hardplus.InputError:
            continue
        broken: dict[frozenset[str], float] = {}
        for row in rows:
            terms = {frozenset[str](): 1.0}
            for literal in row.tolist():
                longer = {key | {f"x{abs(literal)}"}: size * (-1 if literal > 0 else 1) for key, size in terms.items()}
                terms = longer | (terms if literal > 0 else {})
            for key, size in terms.items():
                broken[key] = broken.get(key, 0) + size
        return Stated(target, [dimod.make_quadratic(broken, strength, "BINARY") for strength in (5.0, 2.0, 1.0)])


def colouring(rng: np.random.Generator, nodes: int = 50, colours: int = 3) -> Stated:
    x, planted = grid(nodes, colours), rng.integers(colours, size=nodes)
    pairs = [(a, b) for a, b in combinations(range(nodes), 2) if planted[a] != planted[b]]
    edges = rng.permutation(pairs)[: int(2.3 * nodes)]
    return of_cqm(dimod.quicksum(x[a] @ x[b] for a, b in edges), [row.sum() == 1 for row in x])


def knapsack(rng: np.random.Generator, items: int = 15) -> Stated:
    x, sizes, values = grid(1, items)[0], rng.integers(5, 61, items).tolist(), rng.integers(5, 61, items).tolist()
    return of_cqm(-(x @ values), [x @ sizes <= sum(sizes) // 2])


def tour(rng: np.random.Generator, cities: int = 7) -> Stated:
    x, places = grid(cities, cities), rng.random((cities, 2)) * 30
    legs = (
        round(np.hypot(*(places[a] - places[b]))) * (x[a] @ np.roll(x[b], 1)) for a, b in permutations(range(cities), 2)
    )
    return of_cqm(dimod.quicksum(legs), [row.sum() == 1 for row in (*x, *x.T)])


def shifts(rng: np.random.Generator, people: int = 6, days: int = 7) -> Stated:
    x, costs = grid(people, days), rng.integers(1, 10, people * days).tolist()
    return of_cqm(x.ravel() @ costs, [*(day.sum() == 2 for day in x.T), *(person.sum() <= 3 for person in x)])


KINDS: dict[str, Callable[[np.random.Generator], Stated]] = {
    "Max-cut, 200 nodes, a fifth of the edges": max_cut,
    "Spin glass, 24 x 24 torus": spin_glass,
    "QUBO, 500 bits, a tenth of the pairs": qubo,
    "3-SAT, 50 variables, 210 clauses": formula,
    "3-colouring, 50 nodes": colouring,
    "Knapsack, 15 items": knapsack,
    "Tour, 7 cities": tour,
    "Shift plan, 6 people, 7 days": shifts,
}
