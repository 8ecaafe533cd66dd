"""Random targets over integers and categories, and the limits that send a small target down each route."""

import itertools
import math
import operator

import numpy as np
import oracle
import problems

import hardplus
from hardplus._exact import ordering
from hardplus._source import planning, problem, sums, tabulating
from hardplus._targets.encoder import Among
from hardplus._targets.outline import Outline


def nothing(*_):
    return None


def only_of_nothing(part, *arguments):
    return None if part.has_constraints and part.nodes else sums.elimination_route(part, *arguments)


WHOLE = [(problem, "_SMALL_PART", 1)]
WIDE = [*WHOLE, (tabulating, "_ENTRIES_A_CUBE", 1), (tabulating, "MAX_TABLE_VARIABLES", 1)]
SEARCH = [(planning, "_TRIES_WORTH", 0), (planning, "_SECONDS_A_NODE", 0), (planning, "levels_route", nothing)]
ROUTES = {
    "as it comes": [],
    "kernel": [(ordering, "_NUMPY_ENTRIES", 0), *WHOLE],
    "cutset": [(ordering, "_CACHED_TABLE", 1), (ordering, "_LARGEST_TABLE", 1), *WHOLE],
    "chains": WIDE,
    "one table": [(sums, "_MAX_PARTIAL_SUMS", 0), *WIDE],
    "sweep": [(planning, "listing_route", nothing), *SEARCH, *WIDE],
    "list": [(planning, "sweep_route", nothing), *SEARCH, *WIDE],
}
COUNTER = [(planning, "listing_route", nothing), (planning, "elimination_route", only_of_nothing), *ROUTES["list"]]


def bit_problem(seed):
    """Return a target over plain bits, and the log-weight of each allowed state."""
    rng = np.random.default_rng(seed)
    posed = problems.random_problem(rng.choice(["symmetric", "xors", *["mixed"] * 4]), int(rng.integers(1, 8)), seed)
    pairs = ((state, posed.function(state)) for state in oracle.states(posed.target.visible))
    return posed.target, {state: float(value) for state, value in pairs if value is not None}


def coded_problem(seed):
    """Return a target over integers, and the log-weight of each allowed tuple of their values."""
    rng = np.random.default_rng(seed)
    domains = [range(low := int(rng.integers(-2, 2)), low + int(rng.integers(1, 6))) for _ in range(4)]
    outline, parts = Outline(names=list("abcd")), []
    for number, values in enumerate(domains, start=1):
        outline.declare(number, values)
    for _ in range(rng.integers(0, 3)):
        scope = rng.permutation(4)[: rng.integers(1, 4)].tolist()
        table = rng.normal(size=[len(domains[place]) for place in scope])
        table[rng.random(table.shape) < 0.2] = -np.inf
        outline.add_table([place + 1 for place in scope], table.ravel())
        parts.append(lambda x, t=table, s=scope: t[tuple(domains[place].index(x[place]) for place in s)])
    for _ in range(rng.integers(0, 3)):
        a, b, c, d, bound = rng.integers(-3, 4, 5).tolist()
        relation, test = [("<=", operator.le), ("==", operator.eq), ("!=", operator.ne)][rng.choice([0, 0, 1, 2])]
        outline.require([((1,), a), ((2, 3), b), ((Among(4, (0,)),), c), ((4,), d), ((), bound)], relation)
        parts.append(
            lambda x, k=(a, b, c, d, bound), test=test: (
                0 if test(np.dot(k, [x[0], x[1] * x[2], x[3] == domains[3][0], x[3], 1]), 0) else -math.inf
            )
        )
    outline.add([((1, 4), 0.25), ((2,), -0.5)])
    pairs = ((x, sum(part(x) for part in parts) + x[0] * x[3] / 4 - x[1] / 2) for x in itertools.product(*domains))
    encodings = {name: str(rng.choice(["binary", "one-hot", "domain-wall"])) for name in "abcd"}
    return hardplus.Target._of(outline, "test", encodings), {x: value for x, value in pairs if value > -math.inf}


def posed(seed):
    """Return a target, some of its variables' values, and the log-weights of the tuples that agree with those."""
    target, truth = (coded_problem if seed % 2 else bit_problem)(seed)
    rng, variables = np.random.default_rng([seed, 1]), target.variables
    given = {place: int(rng.choice(each.values)) for place, each in enumerate(variables) if rng.random() < 0.15}
    truth = {x: log for x, log in truth.items() if all(x[place] == value for place, value in given.items())}
    return target, {variables[place].name: value for place, value in given.items()}, truth
