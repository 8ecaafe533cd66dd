"""Random targets, each with the oracle's own reading of it."""

import operator
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import oracle
from hypothesis import strategies as st

import hardplus
from hardplus._checker.verdict import Statement
from hardplus._compiler.assembly import assemble
from hardplus._compiler.goal import Goal
from hardplus._compiler.plans import plans
from hardplus._core import terms
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._prover.verifying import by_certificate
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import as_claim

ACTIVATIONS = ["softplus", "hardplus", "threshold"]
NAMES = ["parity:4", "parity:5", "majority:4", "exactly:2:5", "exactly:0:3", "ip:2", "adder:1", "multiplier:1"]
TERM_KINDS = ["table", "rows", "cases", "equation", "inequality", "clauses", "polynomial", "ridge"]

activations = st.sampled_from(ACTIVATIONS)
claims = st.sampled_from([{"eps": 1e-3}, {"eps": 1e-8}, {"eps": 0.3}, {"margin": 1.0}, {"margin": 0.01}])
seeds = st.integers(0, 2**32)
construct = partial(hardplus.compile, method="construct")


@dataclass
class Problem:
    target: hardplus.Target
    function: Callable

    @property
    def is_satisfiable(self):
        return any(self.function(state) is not None for state in oracle.states(self.target.visible))


def target_of(visible, *parts, free=None):
    return hardplus.Target(FactorGraph(visible, parts, free=free), "some terms")


def check_certificate(model, target, claim):
    return by_certificate(Statement(model, target._graph, claim))


def random_cubes(rng, visible, count, width=None):
    sizes = [width or rng.integers(1, visible + 1) for _ in range(count)]
    return [((rng.permutation(visible)[:size] + 1) * rng.choice([-1, 1], size)).tolist() for size in sizes]


def dimacs(visible, clauses, xors=()):
    rows = [" ".join(map(str, [*row, 0])) for row in clauses] + ["x" + " ".join(map(str, [*row, 0])) for row in xors]
    return "\n".join([f"p cnf {visible} {len(rows)}", *rows, ""])


def symmetric_name(values):
    return "symmetric:" + ",".join(map(str, values))


def random_values(rng, count):
    values = rng.normal(size=count) * 10.0 ** rng.integers(-2, 3)
    values = np.round(values) if rng.random() < 0.3 else values
    return np.where(rng.random(count) < rng.choice([0, 0.3, 0.8]), -np.inf, values)


def named_problem(name):
    return Problem(hardplus.load_target(name), oracle.named(name))


def table_problem(values):
    return Problem(hardplus.Target.from_table(values), oracle.table(values))


def formula_problem(visible, clauses, xors=()):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "formula.cnf")
        path.write_text(dimacs(visible, clauses, xors))
        return Problem(hardplus.load_target(path), oracle.formula(clauses, xors))


def random_term(rng, kind, visible):
    """Return a term, and the oracle's reading of it."""
    scope = sorted((rng.permutation(visible)[: rng.integers(0, min(visible, 5) + 1)] + 1).tolist())
    if kind == "table":
        values = random_values(rng, 2 ** len(scope))
        if rng.random() < 0.4:
            flips = rng.integers(2, size=len(scope))
            values = values[[sum(flips ^ np.array(state, dtype=int)) for state in oracle.states(len(scope))]]
        return terms.Table(values, tuple(scope)), lambda x: oracle.table(values)([x[v - 1] for v in scope])

    cubes = random_cubes(rng, visible, rng.integers(0, 7), rng.choice([None, 1, 1]))
    if kind == "rows":
        cubes = list({tuple(rng.choice([-1, 1], len(scope)) * np.array(scope, dtype=int)) for _ in range(12)})
    elif kind in ("equation", "inequality") or rng.random() < 0.1:
        cubes.append([])
    packed = Cubes.of(cubes)

    def holding(state):
        return [all(oracle.holds(literal, state) for literal in cube) for cube in cubes]

    if kind in ("equation", "inequality"):
        numbers = rng.integers(-3, 4, len(cubes)) * rng.choice([1, 1, 2, 7, 100], len(cubes))
        numbers[-1] = -numbers[:-1] @ np.array(holding(rng.integers(2, size=visible))[:-1], dtype=int)
        test = operator.eq if kind == "equation" else operator.ge
        term = (terms.Equation if kind == "equation" else terms.Inequality)(packed, numbers)
        return term, oracle.allowed_if(lambda state: test(numbers @ holding(state), 0))
    if kind == "clauses":
        return terms.Clauses(packed), oracle.allowed_if(lambda state: not any(holding(state)))
    if kind == "polynomial":
        numbers = rng.normal(size=len(cubes))
        return terms.Polynomial(packed, numbers), lambda state: oracle.dot(0, numbers.tolist(), holding(state))

    values = random_values(rng, len(cubes) + 1)
    if rng.random() < 0.5:
        values = np.where(rng.random(len(values)) < 0.6, 0.0, -np.inf)
    entries = [None if value == -np.inf else value for value in values.tolist()]
    if kind == "ridge":
        return terms.Ridge(packed, values), lambda state: entries[sum(holding(state))]
    return terms.Cases(packed, values[:-1], float(values[-1])), lambda x: entries[[*holding(x), True].index(True)]


def mixed_problem(visible, seed, damage=None):
    """A few terms of any kind. With `damage`, one of them is another of its kind."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(TERM_KINDS, rng.choice([1, 1, 2, 3, 4]))
    pairs = [random_term(rng, kind, visible) for kind in kinds]
    if damage:
        place = damage.integers(len(pairs))
        pairs[place] = random_term(damage, kinds[place], visible)

    def function(state):
        values = [reading(state) for _, reading in pairs]
        return None if None in values else sum(map(Fraction, values))

    return Problem(target_of(visible, *tuple(term for term, _ in pairs)), function)


def random_problem(kind, visible, seed, damage=None):
    """With a second generator as `damage`, return the same problem with one thing changed."""
    if kind == "mixed":
        return mixed_problem(visible, seed, damage)
    rng = np.random.default_rng(seed)
    if kind in ("table", "symmetric", "symmetric table"):
        values = random_values(rng, 2**visible if kind == "table" else visible + 1)
        if kind == "symmetric table":
            values = values[[sum(state) for state in oracle.states(visible)]]
        if damage:
            place = damage.integers(len(values))
            values[place] = damage.choice([-np.inf, 0.0, values[place] + 10.0 ** damage.integers(-9, 1)])
        return named_problem(symmetric_name(values)) if kind == "symmetric" else table_problem(values)

    cubes = random_cubes(rng, visible, rng.integers(1, 7))
    xors = random_cubes(rng, visible, rng.integers(0, 3)) if kind == "xors" else []
    values = rng.normal(size=len(cubes)) * 10.0 ** rng.integers(-2, 3)
    if damage:
        rows = cubes + xors
        rows[damage.integers(len(rows))][0] *= -1
    if kind == "polynomial":
        coefficients = dict(zip(map(tuple, cubes), values.tolist(), strict=True))
        return Problem(hardplus.Target.from_polynomial(coefficients, visible), oracle.polynomial(coefficients))
    return formula_problem(visible, cubes, xors)


kinds = st.sampled_from(["table", "symmetric", "symmetric table", "polynomial", "clauses", "xors", *["mixed"] * 5])
problems = st.one_of(
    st.builds(random_problem, kinds, st.integers(1, 6), seeds).filter(lambda problem: problem.is_satisfiable),
    st.builds(random_problem, kinds, st.integers(4, 6), seeds).filter(lambda problem: problem.is_satisfiable),
    st.sampled_from(NAMES).map(named_problem),
)


def constructions(target, claim, activation, seed=0, **limits):
    """Yield a model from every plan, in random order. `compile` would show only the smallest."""
    goal = replace(
        Goal.of(target._graph, as_claim(claim.get("eps"), claim.get("margin")), Activation(activation)), **limits
    )
    witness = find_witness(target._graph)
    for option in np.random.default_rng(seed).permutation(plans(target._graph, goal)):
        if (plan := option.build()) and (model := assemble(plan, target.visible, goal, witness)):
            yield model


def any_construction(target, claim, activation, seed):
    return next(constructions(target, claim, activation, seed))


def random_model(rng, visible, hidden, scale=1.0, activation="softplus"):
    def draw(*shape):
        return rng.normal(size=shape) * scale

    outputs = draw(hidden) if activation == "threshold" else None
    return hardplus.RBM(
        draw(visible, hidden), draw(visible), draw(hidden), draw(), activation=activation, output_weights=outputs
    )


# Each would be run, typeset or obeyed by something that took it for more than text.
HOSTILE_NAMES = ["<b>x</b>", "<script>alert(1)</script>", "\"'><img src=x>", "$x^{$", "\x1b[2J", "=1+1", "日本", "a\nb"]


def constructed(target, **options):
    return construct(target, **options).model
