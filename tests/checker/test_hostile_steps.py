"""Steps that no honest prover writes. Each would give a false verdict if its guard were missing."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import hardplus
from hardplus import RBM, Target
from hardplus._checker.auxiliary import Define, Substitute
from hardplus._checker.bounds import Bounds
from hardplus._checker.chains import Chain, Restated, as_target
from hardplus._checker.decomposition import Decomposition, Step
from hardplus._checker.enumeration import AllStates
from hardplus._checker.ground_states import AnyPolynomial, GroundStateProof, check_ground_state
from hardplus._checker.intervals import NOTHING
from hardplus._checker.matching import Matching, Multiples
from hardplus._checker.refutation import refute_by_state
from hardplus._checker.remainder import Flips
from hardplus._checker.verdict import Statement, check
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation, Network
from hardplus._core.terms import Clauses, Equation, Polynomial

EPS, GROUND = Claim("eps", 1e-3), Claim("ground state", 1e-3)
HIGH = Statement(RBM(np.zeros((1, 0)), [0], [], 100.0, activation="hardplus"), FactorGraph(1, ()), EPS)
EMPTY_DEFINITION = Define([], Equation(Cubes.of([]), np.zeros(0, dtype=int)))


def test_a_literal_whose_size_overflows_adds_no_constant():
    assert check(HIGH, Decomposition([], [Flips(np.array([[-(2**63)]]), np.array([-100.0]))])).verdict == "unknown"


def test_a_proof_whose_code_is_not_the_checkers_is_refused():
    class Forged:
        method = "say-so"

        def bounds(self, model, target):
            return Bounds(NOTHING, NOTHING, None)

    assert "not one of the checker's" in check(HIGH, Forged()).reason


@pytest.mark.parametrize(
    ("weights", "outputs"),
    [(np.ones((1, 1)), np.ones(1)), (sparse.csc_array((np.ones(2), [0, 0], [0, 2]), shape=(1, 1)), None)],
)
def test_a_source_that_could_be_read_in_two_ways_is_refused(weights, outputs):
    source = Network(weights, np.zeros(1), np.zeros(1), 0.0, Activation.HARDPLUS, outputs)
    assert "not well formed" in check(HIGH, Chain(source, AllStates(), AllStates())).reason


def test_slopes_do_not_broadcast():
    source, units = RBM(np.ones((2, 2)), [0, 0], [0, 0], activation="hardplus"), np.arange(2)
    ours, theirs = Multiples(units, units, np.ones((2, 1))), Multiples(units, units, np.ones(2))
    proof = Matching(units[:0], units[:0], ours, theirs)
    assert "no leader" in check(Statement(source, as_target(source), EPS), proof).reason


def test_a_model_as_the_target_is_never_taken_as_scaled():
    model, source = (RBM(np.zeros((1, 0)), [bias], [], activation="hardplus") for bias in (-1e-9, 5.0))
    statement = Statement(model, as_target(source), GROUND, rewrites=[EMPTY_DEFINITION])
    assert check_ground_state(statement, GroundStateProof(2.0**20, AllStates(), AllStates(), None)).verdict == "unknown"


def test_a_scale_that_overflows_forbids_nothing():
    statement = replace(HIGH, target=Target.from_table([-2, -3])._graph, claim=GROUND)
    assert (
        check_ground_state(statement, GroundStateProof(2.0**1023, AllStates(), AllStates(), None)).verdict == "unknown"
    )


def test_a_dont_care_refutes_nothing_after_a_rewrite():
    model, target = RBM(np.zeros((1, 0)), [0], [], -5.0), Target.from_cubes([], free=["1"])._graph
    statement = Statement(model, target, Claim("margin", 1.0), rewrites=[EMPTY_DEFINITION])
    assert refute_by_state(statement, np.ones(1, dtype=np.uint8)) is None


def test_a_penalty_that_overflows_only_loses_the_certificate():
    target = Target.from_constraint({tuple(range(1, 11)): 10**11, (11,): 1}, "==", 0)
    model = RBM(np.ones((11, 1)), np.zeros(11), [-10.5], certificate=json.dumps({"terms": [{"penalty": 1e288}]}))
    assert hardplus.verify(model, target).verdict == "refuted"


def test_a_huge_stand_in_lowers_no_ceiling():
    """The model's only ground state is forbidden."""
    model = RBM(np.zeros((1, 0)), [5.0], [], activation="hardplus")
    same = FactorGraph(1, (Polynomial(Cubes.singles([1]), np.array([5.0])),))
    huge = AnyPolynomial(Polynomial(Cubes.of([(), ()]), np.full(2, 2.0**1023)))
    ceiling = Chain(model, Restated(same, AllStates(), Decomposition([Step(huge, {0: [0]})], [])), AllStates())
    statement = Statement(model, FactorGraph(1, (Clauses(Cubes.singles([1])),)), GROUND)
    assert "too large" in check_ground_state(statement, GroundStateProof(1.0, AllStates(), ceiling, None)).reason


def test_a_definition_with_fractions_forbids_nothing():
    definition = Define([], Equation(Cubes.of([[1], [-1], []]), np.array([0.9, 0.9, -1])))
    assert "not well formed" in check(replace(HIGH, rewrites=[definition]), AllStates()).reason


def test_a_term_in_float32_hides_no_error():
    """At the state 11, g is 1 short of f, and float32 would round that away."""
    model = RBM([[-1.0], [1.0]], [2.0**30, 0], [0.0], activation="hardplus")
    values = Polynomial(Cubes.singles([1, 2]), np.array([2.0**30, 1]))
    narrow = Substitute(0, replace(values, coefficients=values.coefficients.astype(np.float32)), [])
    statement = Statement(model, FactorGraph(2, (values,)), EPS, rewrites=[narrow])
    assert "not well formed" in check(statement, AllStates()).reason


def test_a_model_as_the_target_is_not_tabulated_over_more_variables():
    source = RBM([[1.0]], [0], [0])
    steps = [["Define", [2], ["Equation", [[1]], [1]], None, None, 0], ["Tabulate", 0, [["Polynomial", [[2]], [1]]]]]
    model = RBM([[1.0], [0]], [0, 0], [0], names=["x1", "_aux1"], certificate=json.dumps({"auxiliary": steps}))
    assert "no auxiliary variables" in hardplus.verify(model, source).reason


@pytest.mark.parametrize(("literal", "verdict"), [(1, "proved"), (-1, "refuted")])
def test_a_refutation_that_rests_on_a_definition_says_so(literal, verdict):
    """The model keeps its auxiliary unit equal to x1."""
    certificate = json.dumps({"auxiliary": [["Define", [2], ["Equation", [[literal]], [1]], None, None, 0]]})
    model = RBM([[40.0], [40]], [-20, -20], [-40], activation="hardplus", names=["x1", "_aux1"])
    result = hardplus.verify(replace(model, certificate=certificate), Target.from_table([0, 0]))
    assert result.verdict == verdict
    assert any("as the certificate defines" in each for each in result.warnings) == (verdict == "refuted")
