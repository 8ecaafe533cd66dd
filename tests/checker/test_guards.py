"""Certificates and the checker's guards, one by one: each stops what it is there for."""

import json
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

import numpy as np
import oracle
import pytest
from enclosures import assert_enclosures_hold
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import TERM_KINDS, check_certificate, random_cubes, random_term, seeds, target_of
from pysat.solvers import Cadical153

import hardplus
from hardplus import RBM, Target
from hardplus._checker.evaluation import enclose_target
from hardplus._checker.refutation import refute_by_state
from hardplus._checker.verdict import Statement, check
from hardplus._core import terms
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._prover.restatements import by_levels
from hardplus._targets.clauses import Formula
from hardplus._targets.draft import odd_count

EPS, MARGIN = Claim("eps", 1e-3), Claim("margin", 1.0)
VISIBLE = 4


def no_units(visible, offset=0.0, visible_bias=0.0, **certificate):
    biases = np.zeros(visible) + visible_bias
    return RBM(np.zeros((visible, 0)), biases, [], offset, certificate=json.dumps(certificate))


@contextmanager
def memory_within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


@settings(max_examples=300)
@given(seeds, st.sampled_from([*TERM_KINDS, "count", "count"]))
def test_the_clauses_of_a_term_have_just_its_allowed_states(seed, kind):
    rng, formula = np.random.default_rng(seed), Formula(VISIBLE)
    pairs = [random_count(rng) if kind == "count" else random_term(rng, kind, VISIBLE) for _ in range(1 + seed % 2)]
    for term, _ in pairs:
        formula.add(term)
    with Cadical153(bootstrap_with=filter(None, formula.clauses)) as solver:
        for state in oracle.states(VISIBLE):
            literals = [variable if bit else -variable for variable, bit in enumerate(state, start=1)]
            is_solution = all(formula.clauses) and solver.solve(assumptions=literals)
            assert is_solution == all(function(state) is not None for _, function in pairs)


def random_count(rng):
    """A cardinality constraint, whose literals may repeat or contradict each other."""
    cubes = random_cubes(rng, VISIBLE, 6, width=1)
    signs, constant, is_equation = rng.choice([-1, 1], 6), rng.choice([-2, -1, 0, 1, 2, -11]), rng.random() < 0.5

    def is_met(state):
        total = constant + signs @ [oracle.holds(literal, state) for (literal,) in cubes]
        return total == 0 if is_equation else total >= 0

    kind = terms.Equation if is_equation else terms.Inequality
    return kind(Cubes.of([*cubes, []]), np.append(signs, constant)), oracle.allowed_if(is_met)


def cases(cubes, values, default=-np.inf):
    return terms.Cases(Cubes.of(cubes), np.array(values, dtype=float), default)


def form(kind, coefficients):
    return kind(Cubes.of(coefficients), np.array(list(coefficients.values())))


def digits(*places):
    return {"digits": [[0, places]], "terms": [{}] * len(places)}


def grouped(**hint):
    return {"groups": [{"factors": [[0]], **hint}]}


def alone(**hint):
    return {"terms": [hint]}


PAIR = form(terms.Equation, {(1,): 1, (2,): -1})
WIDE = form(terms.Equation, {(variable,): 1 for variable in range(1, 26)})
KNAPSACK = form(terms.Inequality, {(1,): 1, (2,): 2, (3,): 3, (): -3})
ODD = odd_count(Cubes.singles([1, 2, 3]))
FLAT = [0, 0, 0]
REFUSALS = [
    ("another shape", PAIR, {"terms": [{}, {}]}),
    ("each factor of the target once", PAIR, {"groups": [{"factors": [[0]]}] * 2}),
    ("each factor of the target once", PAIR, grouped(factors=[[0], [0]])),
    ("does not have", PAIR, grouped(factors=[[-1]])),
    ("three coefficients", KNAPSACK, {}),
    ("each unit once", ODD, alone(units=[0, 2]) | {"groups": [{"units": [1, 2]}]}),
    ("names units", ODD, alone(units=[-1, 1])),
    ("names units", ODD, alone(units=[0, 3])),
    ("rising order", PAIR, grouped(polynomial=[[[1, -1], 1]])),
    ("rising order", PAIR, grouped(polynomial=[[[0], 1]])),
    ("rising order", PAIR, {"groups": [{"scope": [26]}]}),
    ("number in range", PAIR, alone(penalty=1e300)),
    ("number in range", PAIR, alone(penalty=np.nan)),
    ("whole number", PAIR, grouped(tree=[0.5])),
    ("may overlap", cases([[1], [1]], [1, 2], 0.0), {}),
    ("may overlap", cases([[1], [2]], [0, -np.inf]), {}),
    ("may overlap", cases([[1], [2]], [0, -1]), {}),
    ("after its last leaf", PAIR, grouped(tree=[0, 0])),
    ("before its last leaf", PAIR, grouped(tree=[1, 2, 0, 0])),
    ("not free there", PAIR, grouped(tree=[1, 1, 0, 0, 0])),
    ("not free there", PAIR, grouped(tree=[1, 0, 1, 0, 0])),
    ("not free there", PAIR, grouped(tree=[3, 0, 0])),
    ("does not settle", PAIR, grouped(tree=[1, 0, 0])),
    ("does not settle", ODD, grouped(tree=[1, 0, 0])),
    ("of this kind", terms.Polynomial(Cubes.of([[1]]), np.ones(1)), grouped(tree=[1, 0, 0])),
    ("does not have", KNAPSACK, digits([1, [[[1], 1], [[2], 2], [[3], 3], [[], -3]]])),
    ("has no place", PAIR, digits([0, []], [1, [[[1], 1], [[2], -1]]])),
    ("whole numbers", PAIR, digits([2, [[[1], 0.5], [[2], -0.5]]])),
    ("in range", PAIR, digits([1, [[[1], 2**63 + 1], [[1], -(2**63)], [[2], -1]]])),
    ("do not add up", PAIR, digits([1, [[[1], 1]]])),
    ("next place", WIDE, digits([1, [[[v], 1] for v in range(1, 14)]], [1, [[[v], 1] for v in range(14, 26)]])),
    ("next place", PAIR, digits([1, [[[1], 1]]], [-1, [[[2], 1]]])),
    ("next place", form(terms.Equation, {(1,): -1, (2,): 1}), digits([1, [[[1], -1]]], [1, [[[2], 1]]])),
    ("next place", form(terms.Equation, {(1,): 2, (2,): 5}), digits([2, [[[1], 1]]], [5, [[[2], 1]]])),
    ("three coefficients", KNAPSACK, alone(parabola=[0, 1])),
    ("too many levels", form(terms.Inequality, {(v,): 2**v for v in range(1, 23)}), alone(parabola=[0, 0, 1])),
    ("not linear", form(terms.Inequality, {(1, 2): 1, (3,): 1}), alone(parabola=FLAT, units=[0, 1])),
    ("outside its term", form(terms.Inequality, {(1,): 1, (2,): 1, (4,): 1}), alone(parabola=FLAT, units=[0, 1])),
    ("no function of its term's level", KNAPSACK, alone(parabola=FLAT, units=[0, 1])),
    ("more than variables", odd_count(Cubes.singles([1, 2, 3, 3])), alone(units=[0, 1])),
    ("more than variables", odd_count(Cubes.singles([1, 2, -3])), alone(units=[0, 1])),
    ("outside its term", odd_count(Cubes.singles([1, 2])), alone(units=[0, 1])),
    ("level and one variable", ODD, alone(units=[1, 2])),
    ("too many cubes", WIDE, alone(series=[0] * 13 + [1])),
    ("too many variables", WIDE, {"whole": True}),
    ("too many variables", WIDE, grouped()),
]


@pytest.mark.parametrize(("cause", "term", "hints"), REFUSALS)
def test_a_hint_that_does_not_fit_is_refused(cause, term, hints):
    weights = np.vstack([[[1, 1], [1, 2], [1, 3]], np.zeros((22, 2))])
    model = RBM(weights, np.zeros(25), [0, 0], certificate=json.dumps(alone() | hints))
    result = check_certificate(model, target_of(25, term), EPS)
    assert result.verdict == "unknown"
    assert cause in result.reason


def test_a_violation_may_come_with_the_best_value_of_every_other_term():
    clause, reward = terms.Clauses(Cubes.of([[1]])), terms.Polynomial(Cubes.of([[1]]), np.array([20.0]))
    model = no_units(1, terms=[{"penalty": 20}, {}], witness="0")
    assert check_certificate(model, target_of(1, clause, reward), EPS).error_bound >= 0.5


def test_one_term_does_not_tell_the_forbidden_mass_of_two():
    first, second = (odd_count(Cubes.singles([variable]), odd=False) for variable in (1, 2))
    model = no_units(2, 0.0, [-20.0, 0.0], terms=[{"series": [0, -20]}, {}])
    assert check_certificate(model, target_of(2, first, second), EPS).error_bound >= 0.5


def test_levels_that_no_state_has_carry_no_mass():
    # No state is at level 1, which would outweigh all the others.
    term = terms.Ridge(Cubes.of([[1], [1]]), np.array([0, 30, -np.inf]))
    model = no_units(1, terms=[{"series": [0, 30, -60]}])
    assert check_certificate(model, target_of(1, term), EPS).error_bound >= 0.5


@pytest.mark.parametrize("small", [2.0**-55, -(2.0**-55), 2.0**-70, -(2.0**-70)])
def test_a_visit_loses_no_bit_of_its_polynomial(small):
    result = check_certificate(no_units(1, 1.0, small, whole=True), Target.from_table([1.0, 1.0]), EPS)
    assert result.error_bound >= abs(small)


@pytest.mark.parametrize(
    ("weights", "hints"), [([0, 0], alone(units=[0, 1], series=[0])), ([1, 1], alone(series=[0])), ([1, 0], alone())]
)
def test_a_faint_tail_is_charged(weights, hints):
    model = RBM(np.transpose([weights]), [0, 0], [-100], certificate=json.dumps(hints))
    result = check_certificate(model, hardplus.load_target("symmetric:0,0,0"), EPS)
    assert result.error_bound >= oracle.error(model, lambda _: 0)


@pytest.mark.parametrize("visible", [2, 40])
@pytest.mark.parametrize("certificate", [None, '{"whole": true}'])
def test_dont_cares_are_free_under_a_margin_and_allowed_under_eps(visible, certificate):
    rest = "-" * (visible - 2)
    target = Target.from_cubes(["1-" + rest], free=["01" + rest])
    model = replace(no_units(visible, -1.0, [2.0] + [0.0] * (visible - 1)), certificate=certificate)
    assert hardplus.verify(model, target, margin=1.0).verdict == ("proved" if visible == 2 else "unknown")
    assert hardplus.verify(model, target, margin=1.5).counterexample[:2] != (0, 1)
    steep = replace(model, offset=-99.0, visible_bias=model.visible_bias * 49.5)
    assert hardplus.verify(steep, target).counterexample[:2] == (0, 1)
    if visible == 2 and certificate:
        assert check_certificate(model, target, MARGIN).verdict == "proved"


def test_a_dont_care_is_no_counterexample():
    target, state = Target.from_cubes([], free=["1"]), np.ones(1, dtype=np.uint8)
    statement = Statement(no_units(1), target._graph, MARGIN)
    assert refute_by_state(statement, state) is None
    assert refute_by_state(statement, 1 - state).verdict == "refuted"


def test_a_sliced_threshold_whose_input_is_always_zero_is_off():
    model = RBM(
        [[0]], [0], [0], activation="threshold", output_weights=[1], certificate=json.dumps(alone(units=[0, 1]))
    )
    assert check_certificate(model, hardplus.load_target("symmetric:0,0"), EPS).error_bound == 0


def test_the_first_of_two_equal_rows_decides():
    target = target_of(1, cases([[-1], [-1], [1], [1]], [0, 5, 0, 7]))
    assert hardplus.verify(no_units(1), target).verdict == "proved"


def test_a_sign_that_cannot_be_told_is_not_guessed():
    source = RBM([[0.0]], [0.0], [-800.0])
    assert hardplus.verify(no_units(1, -1.0), source, margin=1.0).verdict == "unknown"


@pytest.mark.parametrize(
    "term",
    [
        terms.Polynomial(Cubes.of([[1], [1]]), np.array([1e308, 1e308])),
        terms.Table(np.array([1e308, -1e308]), (1,)),
        cases([[1]], [0], 1e308),
        terms.ModelTerm(RBM([[1e308, 1e308]], [0], [0, 0])),
    ],
)
def test_a_target_near_the_end_of_float64_is_left_undecided(term):
    assert "float64" in hardplus.verify(no_units(1, whole=True), target_of(1, term)).reason


@pytest.mark.parametrize(
    "text", ["x / 3 + y / 3 + z / 3", "abs(x + y - 2 * z) / 3", "abs(x + 99 * y - 2000 * z) / 3", "x / 10**330"]
)
def test_numbers_that_float64_cannot_hold_are_charged(text):
    target = Target.combine([Target.from_expression(text, names=["x", "y", "z"])])
    (lows, highs), _ = enclose_target(target._graph, np.array(oracle.states(3), dtype=np.uint8))
    for state, low, high in zip(oracle.states(3), lows, highs, strict=True):
        wanted = eval(text, dict(zip("xyz", map(Fraction, state), strict=True)))
        assert max(Fraction(low) - wanted, wanted - Fraction(high)) <= target._graph.rounding < 1e-12


def step(bias, height):
    return RBM([[1.0]], [0], [bias], activation="threshold", output_weights=[height])


@pytest.mark.parametrize(
    ("model", "source"),
    [
        # It would spell out the hardplus unit, but for a bias that is lost in float sums.
        (step(2.0**-60, 1), RBM([[1.0]], [0], [2.0**-60], activation="hardplus")),
        # A small drift takes the input across zero.
        (step(2.0**-20, 1), step(-(2.0**-20), 1)),
        # The difference of the heights is no float.
        (step(-0.5, 1), step(-0.5, -(2.0**-60))),
    ],
)
def test_thresholds_that_nearly_agree_are_told_apart(model, source):
    assert_enclosures_hold(model, source)


def test_a_wide_threshold_unit_is_compared_without_squaring_its_width():
    model = RBM(np.ones((5000, 1)), np.zeros(5000), [-2500], activation="threshold", output_weights=[2.0])
    with memory_within(20):
        assert hardplus.verify(model, model).verdict == "proved"


def test_many_clauses_are_evaluated_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("hardplus._core.cubes._BLOCK_ENTRIES", 1 << 18)
    target = Target.from_clauses([[1]] * 2999 + [[2]], 12)
    with memory_within(6):
        result = hardplus.verify(no_units(12, -1.0, [2.0] + [0.0] * 11), target, margin=1.0)
    assert result.counterexample[:2] == (1, 0)


def test_the_levels_of_a_weighted_sum_are_not_counted():
    target = Target.from_constraint({(variable,): 600 + variable for variable in range(1, 21)}, "!=", -5)
    with memory_within(12):
        assert check_certificate(no_units(20, terms=[{}]), target, EPS).verdict == "proved"


@pytest.mark.parametrize("hints", [{"terms": [{"penalty": 9}]}, {"terms": [{}], "groups": [{"series": [0, 0, 1]}]}])
def test_a_short_hint_cannot_fill_the_memory(hints, monkeypatch):
    monkeypatch.setattr("hardplus._checker.remainder._ROOM", 20_000)
    groups = [group | {"scope": list(range(1, 101))} for group in hints.get("groups", [])]
    target = Target.from_constraint({(variable,): 1 for variable in range(1, 101)}, "==", 5)
    assert "too many cubes" in check_certificate(no_units(100, terms=hints["terms"], groups=groups), target, EPS).reason


def test_a_model_whose_variables_all_differ_is_not_sliced():
    model = RBM(np.diag(np.arange(1.0, 401)), np.zeros(400), np.zeros(400), activation="hardplus")
    statement = Statement(model, hardplus.load_target("parity:400")._graph, EPS)
    assert "units of their own" in check(statement, by_levels(model)).reason


def test_units_that_are_enormous_multiples_of_others_are_still_refuted():
    tiny = RBM([[1e-157] * 5], [0], np.zeros(5), activation="hardplus")
    huge = RBM([[1e150] * 6], [0], np.zeros(6), activation="hardplus")
    assert hardplus.verify(huge, tiny).counterexample == (1,)
