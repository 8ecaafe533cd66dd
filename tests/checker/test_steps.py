"""Whatever data the prover hands over, the checker's bounds hold in every state, or it refuses the step."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from enclosures import assert_bounds_hold, bounds_if_valid, holds, real
from problems import ACTIVATIONS, TERM_KINDS, random_cubes, random_term

from hardplus import RBM
from hardplus._checker.bounds import InvalidStepError, replay
from hardplus._checker.chains import Chain, Restated, as_target
from hardplus._checker.decomposition import Decomposition, Itself, Step, take_step
from hardplus._checker.enumeration import AllStates, Enumerate
from hardplus._checker.intervals import exact_array
from hardplus._checker.leaves import EachCase, EachEntry, Tree
from hardplus._checker.levels import Parabola, Series
from hardplus._checker.matching import Matching, Multiples
from hardplus._checker.refutation import refute_by_neighbours
from hardplus._checker.remainder import Flips, Pairs, Remainder, Stars
from hardplus._checker.verdict import Statement
from hardplus._core import terms
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph, joint_scope
from hardplus._prover.expansions import common_slopes

VISIBLE = 4
LEVELS = ["equation", "inequality", "clauses", "ridge"]
FITTING = {
    "itself": ["polynomial"],
    "parabola": LEVELS,
    "listed parabola": LEVELS,
    "series": ["table", "ridge", "equation"],
    "entries": ["table"],
    "cases": ["rows", "cases"],
    "tree": [kind for kind in TERM_KINDS if kind != "polynomial"],
    "enumerate": TERM_KINDS,
}


def halves(rng, *shape):
    """Numbers on a coarse grid, so that inputs often fall right on a corner."""
    return rng.integers(-6, 7, shape) / 2


def network(rng, weights, activation=None):
    (visible, hidden), activation = weights.shape, activation or str(rng.choice(ACTIVATIONS))
    outputs = halves(rng, hidden) if activation == "threshold" else None
    return RBM(weights, halves(rng, visible), halves(rng, hidden), 0.5, activation=activation, output_weights=outputs)


def random_tree(rng, free):
    if not free or rng.random() < 0.1:
        return [0]
    variable, *rest = rng.permutation(free).tolist()
    return [variable, *random_tree(rng, rest), *random_tree(rng, rest)]


def units_along(rng, term, hidden):
    """Mostly units that see the term's level, and now and then one that sees more."""
    direction = np.zeros(VISIBLE)
    if isinstance(term, terms.LevelTerm) and (linear := term.linear_form()):
        direction[np.array(list(linear[0]), dtype=int) - 1] = list(linear[0].values())
    elif isinstance(term, terms.Table):
        direction[np.array(term.scope, dtype=int) - 1] = 1
    return network(rng, np.outer(direction, halves(rng, hidden)) + (rng.random((VISIBLE, hidden)) < 0.08))


def random_rule(rng, name, parts, model):
    scope, (first, second, third) = joint_scope(parts), halves(rng, 3).tolist()
    cubes = Cubes.of([[], *random_cubes(rng, VISIBLE, 3)])
    return {
        "itself": Itself(),
        "parabola": Parabola(first, second, third * int(rng.integers(2)), lists_levels=False),
        "listed parabola": Parabola(first, second, third, lists_levels=True),
        "series": Series([first, second, third], common_slopes(model, np.array(scope), range(model.hidden))),
        "entries": EachEntry(first, second),
        "cases": EachCase(first),
        "tree": Tree(random_tree(rng, scope), first, second),
        "enumerate": Enumerate(
            range(1, 5), terms.Polynomial(cubes, rng.normal(size=4) * 10.0 ** rng.integers(-9, 9, 4))
        ),
    }[name]


def reading_of(readings):
    def function(state):
        values = [reading(state) for reading in readings]
        return None if None in values else sum(map(Fraction, values))

    return function


@pytest.mark.parametrize(("rule", "kind"), [(rule, kind) for rule, kinds in FITTING.items() for kind in kinds])
def test_a_rule_bounds_its_stand_in_whatever_its_data(rule, kind):
    checked = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        kinds = [kind, *rng.choice(TERM_KINDS, rng.integers(2) * (rule in ("tree", "enumerate")))]
        parts, readings = zip(*(random_term(rng, each, VISIBLE) for each in kinds), strict=True)
        takes_units = rule in ("listed parabola", "series", "enumerate") or rng.random() < 0.1
        model, graph = units_along(rng, parts[0], rng.choice([0, 1, 3]) * takes_units), FactorGraph(VISIBLE, parts)
        factors = {place: np.arange(term.factors) for place, term in enumerate(parts) if term.factors}
        step = Step(random_rule(rng, rule, parts, model), factors, range(model.hidden))
        if (whole := bounds_if_valid(Decomposition([step], []), model, graph)) is None:
            continue
        assert_bounds_hold(whole, model, reading_of(readings))
        assert_stand_in_is_bounded(step, model, graph, reading_of(readings))
        checked += 1
    assert checked


def assert_stand_in_is_bounded(step, model, graph, function):
    """On its own, as a wide remainder would hide a wrong bound. It is the units, less what went to the remainder."""
    remainder = Remainder()
    bounds = take_step(step, model, graph, remainder)
    batches = remainder.reduced()
    for state in oracle.states(VISIBLE):
        affine = oracle.dot(model.offset, model.visible_bias.tolist(), state)
        value, wanted = oracle.log_weight(model, state) - oracle.real(affine), function(state)
        value -= real(remainder.slack.low) + polynomial_at(batches, state)
        assert holds(bounds.forbidden if wanted is None else bounds.allowed, value)
        assert wanted is None or holds(bounds.error, value - oracle.real(wanted))


def polynomial_at(batches, state):
    summands = (pair for rows, sizes in batches for pair in zip(rows, sizes, strict=True))
    return sum(real(size) for row, size in summands if all(oracle.holds(literal, state) for literal in row))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("degree", [0, 1, 2, 3, 4])
def test_a_unit_is_its_polynomial_plus_the_slack_whatever_its_root(degree, activation):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        weights = np.zeros((VISIBLE, 1))
        weights[rng.permutation(VISIBLE)[:degree], 0] = rng.choice([-3, -1, -1e-30, 0.5, 2], degree)
        model, unit = network(rng, weights, activation), np.array([0])
        for expansion in [Stars(unit, rng.random((1, degree)) < 0.6), *[Pairs(unit)] * (degree == 2)]:
            remainder = Remainder(model)
            expansion.add_to(remainder, model)
            Flips(rng.integers(1, 5, (2, 3)) * rng.choice([-1, 1], (2, 3)), halves(rng, 2)).add_to(remainder, model)
            batches = remainder.reduced()
            for state in oracle.states(VISIBLE):
                assert holds(remainder.slack, oracle.log_weight(model, state) - polynomial_at(batches, state))


def test_rows_in_any_order_and_with_repeats_keep_their_value():
    rng, remainder = np.random.default_rng(0), Remainder()
    rows = [rng.integers(-10, 11, (40, width)) for width in (0, 1, 3, 12, 20)]
    rows.append(np.arange(1, 11) * rng.choice([-1, 1], (40, 10)))
    batches = [(each, exact_array(halves(rng, 40))) for each in rows]
    for batch in batches:
        remainder.add_rows(*batch)
    reduced, padded = remainder.reduced(), [([row[row != 0] for row in each], sizes) for each, sizes in batches]
    for state in [*rng.integers(2, size=(20, 10)), *(rows[-1] > 0)]:
        assert real(remainder.slack.low) + polynomial_at(reduced, state) == polynomial_at(padded, state)


@pytest.mark.parametrize("seed", range(40))
def test_any_matching_encloses_the_difference(seed):
    rng = np.random.default_rng(seed)
    source = network(rng, halves(rng, VISIBLE, 3), str(rng.choice(ACTIVATIONS[:2])))
    leaders, slopes, paired = rng.integers(3, size=4), halves(rng, 4), rng.integers(3)
    weights = source.weights[:, leaders] * slopes + rng.choice([0, 0, 1e-3]) * rng.normal(size=(VISIBLE, 4))
    model, theirs = network(rng, weights, str(rng.choice(ACTIVATIONS[:2]))), np.arange(paired, 3)
    ours = Multiples(np.arange(paired, 4), leaders[paired:], slopes[paired:])
    proof = Matching(np.arange(paired), np.arange(paired), ours, Multiples(theirs, theirs, np.ones(len(theirs))))
    error = replay(proof, model, as_target(source)).error
    assert all(holds(error, oracle.log_weight(model, x) - oracle.log_weight(source, x)) for x in oracle.states(VISIBLE))


@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize("kind", TERM_KINDS)
def test_a_chain_adds_the_distance_to_the_bounds_of_its_source(kind, scale):
    rng = np.random.default_rng(scale)
    term, function = random_term(rng, kind, VISIBLE)
    source = network(rng, halves(rng, VISIBLE, 2), "hardplus")
    numbers = source.weights, source.visible_bias, source.hidden_bias, source.offset + 0.1
    model = RBM(*(scale * each for each in numbers))
    proof = Chain(source, AllStates(), AllStates(precisely=[3, 3, 9]), scale)
    assert_bounds_hold(replay(proof, model, FactorGraph(VISIBLE, (term,))), model, function)


@pytest.mark.parametrize("by_sign", [False, True])
def test_a_model_is_not_restated_by_a_target_that_says_something_else(by_sign):
    source = RBM(np.zeros((1, 0)), [2.0], [], -1.0)
    other = FactorGraph(1, (terms.Table(np.array([0, -np.inf]), (1,)),))
    with pytest.raises(InvalidStepError, match=r"not shown|not known"):
        replay(Restated(other, AllStates(), AllStates()), source, FactorGraph(1, (terms.ModelTerm(source, by_sign),)))


@pytest.mark.parametrize("kind", [kind for kind in TERM_KINDS if kind != "polynomial"])
def test_the_forbidden_states_are_at_least_as_likely_as_their_neighbours_show(kind):
    checked = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        (term, function), model = random_term(rng, kind, VISIBLE), network(rng, halves(rng, VISIBLE, 1) / 4)
        statement = Statement(model, FactorGraph(VISIBLE, (term,)), Claim("eps", 1e-9))
        if verdict := refute_by_neighbours(statement, 0, tuple(sorted(random_cubes(rng, VISIBLE, 1)[0], key=abs))):
            weights = {state: oracle.log_weight(model, state) for state in oracle.states(VISIBLE)}
            forbidden = [weight for state, weight in weights.items() if function(state) is None]
            assert np.log(verdict.least_error) <= oracle.log_sum(forbidden) - oracle.log_z(model)
            checked += 1
    assert checked
