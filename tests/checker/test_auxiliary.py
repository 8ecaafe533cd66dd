"""A rewrite keeps the problem, or is refused. And a verdict on ground states is that of brute force."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import oracle
import pytest
from problems import TERM_KINDS, random_model, random_term

from hardplus import RBM
from hardplus._checker.auxiliary import Copy, Define, Gather, Identify, Join, SpellOut, Substitute, Tabulate
from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.enumeration import AllStates
from hardplus._checker.ground_states import (
    GroundStateProof,
    check_ground_state,
    refute_ground_state,
    visit_ground_states,
)
from hardplus._checker.rewriting import rewritten
from hardplus._checker.verdict import Statement
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Polynomial, Ridge, Table


def form(summands, kind=Equation):
    return kind(Cubes.of(summands), np.array(list(summands.values()), dtype=float if kind is Polynomial else int))


OBJECTIVE = form({(1, 2, 3): 5, (1,): 2}, Polynomial)
ROOM = {(1,): -1, (2,): -2, (3,): -2, (): 3}
SUM = form({(1,): 1, (2,): 1, (3,): -1})
TARGET = FactorGraph(3, (OBJECTIVE, form(ROOM, Inequality)))
ADDER = FactorGraph(3, (SUM,))
GATE = Define([4], form({(1, 2): 1}))
HALF_ADDER = [Define([4, 5], form({(1,): 1, (2,): 1}))]
OUTPUTS = [*HALF_ADDER, Substitute(0, form({(4,): 1, (5,): 2, (3,): -1}), [(-1, (), 1)])]
SPLIT = [*OUTPUTS, Tabulate(0, [form({(4,): 1, (3,): -1}), form({(5,): 1})])]
ONE = FactorGraph(3, (OBJECTIVE, form({(1,): 1, (2,): 1, (3,): 1, (): -1})))
PAIR = form({(1,): 1, (2,): 1})
ROWS = Cubes.of([[1, 2], [1, -2]])


def between(low, high):
    sides = {(1,): 1, (2,): 1, (3,): 1, (): -low}, {(1,): -1, (2,): -1, (3,): -1, (): high}
    return FactorGraph(3, tuple(form(side, Inequality) for side in sides))


def count(*values):
    return FactorGraph(3, (Ridge(Cubes.singles([1, 2, 3]), np.array(values)),))


def cases(cubes, values, default):
    return FactorGraph(2, (Cases(cubes, np.array(values), default),))


VALID = [
    (TARGET, [GATE, Substitute(0, form({(3, 4): 5, (1,): 2}, Polynomial), [(-5, (3,), 2)])]),
    (TARGET, [Define([4, 5], form(ROOM), slack_of=1)]),
    (TARGET, [GATE, Substitute(0, form({(3, 4): 5.25, (1,): 2}, Polynomial), [(-5, (3,), 2)])]),
    (TARGET, [Copy({4: 1, 5: 4}, [form({(2, 3, 5): 5, (4,): 2}, Polynomial), TARGET.terms[1]])]),
    (TARGET, [Tabulate(1, [Clauses(Cubes.of([[2, 3]]))])]),
    (ADDER, [*SPLIT, Identify({4: (3, 0)})]),
    (TARGET, [Define([4], form(ROOM), slack_of=1, is_halved=True)]),
    (ONE, [Define([4], PAIR, capped_by=1)]),
    (ONE, [Substitute(0, form({(1,): 2}, Polynomial), [], [(-5, (1, 2, 3), 1)]), Gather()]),
    (between(1, 1), [Join(0, 1)]),
    (between(1, 2), [Join(1, 0)]),
    (between(1, 3), [SpellOut(0)]),
    (count(-np.inf, 0, 0, -np.inf), [SpellOut(0)]),
    (count(-np.inf, -np.inf, 0, -np.inf), [SpellOut(0)]),
    (cases(ROWS, [2.0, -np.inf], 0.0), [SpellOut(0)]),
    (cases(ROWS, [2.0, -1.0], -np.inf), [SpellOut(0)]),
]
INVALID = [
    (TARGET, [Define([4], form({(1,): 1, (2,): 1}))], "may not fit"),
    (TARGET, [Define([4, 5], form(ROOM))], "may not fit"),
    (TARGET, [Define([3], form({(1,): 1}))], "not the next new one"),
    (TARGET, [Define([4, 4], form({(1,): 1}))], "not the next new one"),
    (TARGET, [Define([4], form({(4,): 1}))], "not well formed"),
    (TARGET, [Define([5], form({(1,): 1}))], "not the next new one"),
    (TARGET, [Define([4, 5], form(ROOM | {(): 2}), slack_of=1)], "not that of its inequality"),
    (TARGET, [Substitute(0, OBJECTIVE, [(1, (), 1)])], "does not have"),
    (TARGET, [Substitute(1, form(ROOM), [])], "only a sum"),
    (ADDER, [Substitute(0, form({(): 0}), [(-1, (), 0)])], "does not fit"),
    (ADDER, [*HALF_ADDER, Substitute(0, form({(4,): 1, (3,): -1}), [(-1, (), 1)])], "changes its constraint"),
    (TARGET, [Copy({4: 2}, [form({(2, 3, 4): 5, (1,): 2}, Polynomial), TARGET.terms[1]])], "not the term"),
    (TARGET, [Copy({4: 1}, [OBJECTIVE])], "not the term"),
    (TARGET, [Copy({4: 4}, TARGET.terms)], "tied to no variable"),
    (TARGET, [Tabulate(1, [Clauses(Cubes.of([[1, 3]]))])], "terms differ"),
    (ADDER, [*SPLIT, Identify({3: (4, 0)})], "only an auxiliary"),
    (ADDER, [*SPLIT, Identify({4: (2, 0)})], "does not tie"),
    (ADDER, [*SPLIT, Identify({4: (4, 0)})], "does not tie"),
    (TARGET, [Define([4], OBJECTIVE)], "no sum"),
    (TARGET, [Define([4], PAIR, capped_by=1)], "may not fit"),
    (TARGET, [Define([], form(ROOM), slack_of=1, is_halved=True)], "may not fit"),
    (TARGET, [Substitute(0, OBJECTIVE, [], [(1, (1, 2), 1)])], "not forbidden"),
    (between(1, 3), [Join(0, 1)], "no narrow range"),
    (between(2, 3), [SpellOut(0)], "no clause"),
    (count(0, -np.inf, 0, -np.inf), [SpellOut(0)], "no plain range"),
    (count(0, 1, 0, -np.inf), [SpellOut(0)], "no plain range"),
    (cases(Cubes.of([[1], [2]]), [2.0, 1.0], 0.0), [SpellOut(0)], "may overlap"),
    (cases(ROWS, [2.0, 1.0], 3.0), [SpellOut(0)], "has a value"),
    (
        FactorGraph(1, (Ridge(Cubes.singles([1]), np.array([0.0, 1.0])),)),
        [Substitute(0, Ridge(Cubes.singles([1]), np.array([0.0, 2.0])), [])],
        "values differ",
    ),
]


def allowed_states(graph):
    states = np.array(oracle.states(graph.visible), dtype=np.uint8)
    return [
        (tuple(state), value)
        for state, value in zip(states.tolist(), graph.evaluate(states), strict=True)
        if value > -np.inf
    ]


@pytest.mark.parametrize(("target", "rewrites"), VALID)
def test_each_allowed_state_has_one_extension_with_its_value(target, rewrites):
    extended = rewritten(target, rewrites)
    before, after = allowed_states(target), allowed_states(extended)
    assert [state for state, _ in before] == [state[: target.visible] for state, _ in after]
    assert all(abs(old - new) <= extended.rounding for (_, old), (_, new) in zip(before, after, strict=True))
    assert extended.rounding <= 0.25


@pytest.mark.parametrize(("target", "rewrites", "cause"), INVALID)
def test_a_rewrite_that_would_change_the_problem_is_refused(target, rewrites, cause):
    with pytest.raises(InvalidStepError, match=cause):
        rewritten(target, rewrites)


@pytest.mark.parametrize("kind", TERM_KINDS)
def test_verdicts_on_ground_states_are_those_of_brute_force(kind):
    verdicts = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        (term, function), drawn = random_term(rng, kind, 3), random_model(rng, 3, 2, 2.0)
        numbers = drawn.weights, drawn.visible_bias, drawn.hidden_bias
        model, states = RBM(*map(np.round, numbers), activation="hardplus"), oracle.states(3)
        statement = Statement(model, FactorGraph(3, (term,)), Claim("ground state", rng.choice([1e-3, 30.0])))
        heights, values = [oracle.log_weight(model, state) for state in states], list(map(function, states))
        ground = [value for height, value in zip(heights, values, strict=True) if height == max(heights)]
        best = max((value for value in values if value is not None), default=None)
        loss = np.inf if None in ground else Fraction(best) - Fraction(min(ground))

        top, every = np.array(states[np.argmax(heights)], dtype=np.uint8), np.array(states, dtype=np.uint8)
        visited = visit_ground_states(statement)
        for verdict in visited, check_ground_state(statement, GroundStateProof(0.3, AllStates(), AllStates(), top)):
            if verdict.verdict == "proved":
                assert loss <= verdict.error_bound <= statement.claim.size
                below = [height for height, value in zip(heights, values, strict=True) if value is None]
                assert max(heights) - max(below, default=-np.inf) >= verdict.gap > 0
        better = every[values.index(best)]
        is_refuted = any(refute_ground_state(statement, AllStates(), state, better) for state in every)
        assert (visited.verdict == "proved") == (not is_refuted) == (loss <= statement.claim.size)
        verdicts.add(is_refuted)
    assert verdicts == {False, True}


def test_only_a_hardplus_model_has_ground_states():
    model = RBM([[1.0]], [0.0], [0.0], activation="hardplus")
    statement = Statement(model, FactorGraph(1, (Table(np.array([0.0, 1.0]), (1,)),)), Claim("ground state", 1e-3))
    proof = GroundStateProof(1.0, AllStates(), AllStates(), None)
    assert check_ground_state(statement, proof).verdict == "proved"
    assert (
        check_ground_state(replace(statement, model=replace(model, activation="softplus")), proof).verdict == "unknown"
    )
