"""Models for hardware under dwave-samplers' simulated annealer, beside dimod's own, and their sizes.

Name some of the tables to run only those: `python benchmarks/hardware.py annealing factoring sizes`.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations, permutations

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

import hardplus

INSTANCES, READS, SWEEPS = 4, 200, 1000
# Times the largest coefficient of the objective, of which dimod's default is 10.
MULTIPLIERS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1, 1.5, 3)
PRODUCTS = (143, 35, 77, 169, 91, 55, 156, 42)


def colouring(rng: np.random.Generator, nodes: int = 8) -> dimod.CQM:
    model, hidden = dimod.CQM(), rng.permutation(nodes) % 3
    x = [[dimod.Binary(f"n{node}_{colour}") for colour in range(3)] for node in range(nodes)]
    for colours in x:
        model.add_constraint(sum(colours) == 1)
    edges = [(u, v) for u, v in combinations(range(nodes), 2) if hidden[u] != hidden[v]]
    for u, v in rng.permutation(edges)[: 7 * nodes // 4]:
        for colour in range(3):
            model.add_constraint(x[u][colour] + x[v][colour] <= 1)
    return model


def tour(rng: np.random.Generator, cities: int = 5) -> dimod.CQM:
    model, places = dimod.CQM(), rng.uniform(0, 30, (cities, 2))
    lengths = np.rint(np.linalg.norm(places[:, None] - places, axis=2)).tolist()
    x = [[dimod.Binary(f"c{city}_{stop}") for stop in range(cities)] for city in range(cities)]
    legs = ((a, b, stop) for a, b in permutations(range(cities), 2) for stop in range(cities))
    model.set_objective(sum(lengths[a][b] * x[a][stop - 1] * x[b][stop] for a, b, stop in legs))
    for line in (*x, *zip(*x, strict=True)):
        model.add_constraint(sum(line) == 1)
    return model


def knapsack(rng: np.random.Generator, items: int = 15, largest: int = 30) -> dimod.CQM:
    model, x = dimod.CQM(), [dimod.Binary(f"item{item}") for item in range(items)]
    sizes, values = rng.integers(1, largest + 1, (2, items)).tolist()
    model.set_objective(-sum(value * each for value, each in zip(values, x, strict=True)))
    model.add_constraint(sum(size * each for size, each in zip(sizes, x, strict=True)) <= sum(sizes) // 2)
    return model


def shifts(rng: np.random.Generator, nurses: int = 5, days: int = 7) -> dimod.CQM:
    """Two nurses work each day. Each works two or three days, and never three in a row."""
    model, costs = dimod.CQM(), rng.integers(1, 10, (nurses, days)).tolist()
    x = [[dimod.Binary(f"n{nurse}_d{day}") for day in range(days)] for nurse in range(nurses)]
    model.set_objective(sum(costs[nurse][day] * x[nurse][day] for nurse in range(nurses) for day in range(days)))
    for staff in zip(*x, strict=True):
        model.add_constraint(sum(staff) == 2)
    for week in x:
        model.add_constraint(sum(week) <= 3)
        model.add_constraint(sum(week) >= 2)
        for day in range(days - 2):
            model.add_constraint(sum(week[day : day + 3]) <= 2)
    return model


def anneal(bqm: dimod.BQM, names: list[str]) -> np.ndarray:
    reads = SimulatedAnnealingSampler().sample(bqm, num_reads=READS, num_sweeps=SWEEPS, seed=0)
    return reads.record.sample[:, [reads.variables.index(name) for name in names]] > 0


def shares(model: dimod.CQM, best: float, bqm: dimod.BQM) -> tuple[float, float]:
    """Return the shares of reads that are optimal, and that are feasible, as dimod judges them."""
    names = list(model.variables)
    reads = dimod.SampleSet.from_samples_cqm((anneal(bqm, names).astype(np.int8), names), model).record
    return np.mean(reads.is_feasible & (reads.energy < best + 1e-9)), np.mean(reads.is_feasible)


def as_bqm(result: hardplus.Compilation) -> dimod.BQM:
    return hardplus.export(result.model, "dimod", vartype="SPIN").value


def percentages(pairs: tuple[tuple[float, float], ...]) -> str:
    optimal, feasible = np.transpose(pairs)
    return f"{', '.join(f'{each:.0%}' for each in optimal)} ({feasible.mean():.0%})"


def annealing() -> None:
    print("| Problem | Spins | hardplus | dimod's default | dimod's best multiplier |\n|---|---|---|---|---|")
    makers: dict[str, Callable[[np.random.Generator], dimod.CQM]] = {
        "8 nodes in 3 colours": colouring,
        "A tour of 5 cities": tour,
        "A knapsack of 15 items": knapsack,
        "A week of 5 nurses": shifts,
    }
    for name, make in makers.items():
        rows, spins = [], []
        for model in (make(np.random.default_rng(seed)) for seed in range(INSTANCES)):
            result = hardplus.compile(model, ground_state=True)
            measure = partial(shares, model, hardplus.solve(model).objective)
            largest = max(map(abs, [*model.objective.linear.values(), *model.objective.quadratic.values()]), default=0)
            swept = [measure(dimod.cqm_to_bqm(model, each * largest)[0]) for each in MULTIPLIERS if largest]
            default = measure(dimod.cqm_to_bqm(model)[0])
            rows.append((measure(as_bqm(result)), default, max([default, *swept])))
            spins.append(result.spins)
        print(f"| {name} | {min(spins)} to {max(spins)} | {' | '.join(map(percentages, zip(*rows, strict=True)))} |")


def factoring() -> None:
    result = hardplus.compile("multiplier:4", bits=4, max_degree=16)
    circuits = {
        "hardplus": (as_bqm(result), [f"x{number}" for number in range(1, 17)]),
        "dimod's circuit": (
            dimod.generators.multiplication_circuit(4).change_vartype("SPIN", inplace=False),
            [f"{letter}{bit}" for letter, bits in (("a", 4), ("b", 4), ("p", 8)) for bit in range(bits)],
        ),
    }
    print(f"| Circuit | Spins | {' | '.join(map(str, PRODUCTS))} | Mean |\n{'|---' * (len(PRODUCTS) + 3)}|")
    for name, (bqm, names) in circuits.items():
        rates = []
        for product in PRODUCTS:
            clamped = bqm.copy()
            clamped.fix_variables({each: 2 * (product >> bit & 1) - 1 for bit, each in enumerate(names[8:])})
            factors = anneal(clamped, names[:8]).reshape(-1, 2, 4) @ 2 ** np.arange(4)
            rates.append(np.mean(factors.prod(axis=1) == product))
        print(f"| {name} | {len(bqm)} | {' | '.join(f'{each:.0%}' for each in [*rates, np.mean(rates)])} |")


def sizes() -> None:
    print("| Target | Options | Spins | Degree | Couplings | Fields | Seconds |\n|---|---|---|---|---|---|---|")
    sacks = [(f"A knapsack of 30 items ({seed})", knapsack(np.random.default_rng(seed), 30, 60)) for seed in range(3)]
    for name, target, bits, degree in [
        ("`multiplier:8`", "multiplier:8", 4, 16),
        ("`multiplier:16`", "multiplier:16", 4, 6),
        *((name, model, 8, 16) for name, model in sacks),
        ("A tour of 5 cities", tour(np.random.default_rng(0)), 6, 20),
    ]:
        start = time.process_time()
        result = hardplus.compile(target, bits=bits, max_degree=degree)
        figures = result.spins, result.max_degree, result.max_coupling, result.max_field, time.process_time() - start
        print(f"| {name} | `--bits {bits} --max-degree {degree}` | {' | '.join(f'{x:,.0f}' for x in figures)} |")


if __name__ == "__main__":
    for table in (annealing, factoring, sizes):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
