"""Each way in which the checker reaches a verdict."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import oracle
import pytest
from problems import check_certificate, formula_problem, random_cubes

import hardplus
from hardplus import RBM, Target
from hardplus._core.claim import Claim
from hardplus._prover import verifying


def with_needle(model, state, height):
    """Add a unit that is worth `height` at one state and nothing elsewhere."""
    weights = 100.0 * (2 * np.array(state) - 1)
    bias = height - weights[weights > 0].sum()
    return replace(model, weights=np.c_[model.weights, weights], hidden_bias=np.r_[model.hidden_bias, bias])


@pytest.mark.parametrize("name", ["parity:10", "majority:9", "ip:4", "adder:3", "multiplier:2", "exactly:3:9"])
@pytest.mark.parametrize("claim", [{"eps": 1e-6}, {"margin": 1}])
def test_a_compiled_model_is_proved_without_visiting_states(name, claim, monkeypatch):
    monkeypatch.delattr(verifying, "by_visiting")
    monkeypatch.delattr(verifying, "refute_by_search")
    assert hardplus.verify(hardplus.compile(name, **claim).model, name, **claim).verdict == "proved"


def test_24_variables_without_a_certificate_are_decided():
    model = replace(hardplus.compile("exactly:1:24").model, certificate=None)
    verdict = hardplus.verify(model, "exactly:1:24")
    assert (verdict.verdict, verdict.conditional) == ("proved", False)

    needle = (0,) * 10 + (1,) + (0,) * 13
    assert hardplus.verify(with_needle(model, needle, 1.0), "exactly:1:24").counterexample == needle


def test_a_right_model_too_large_to_visit_is_unknown_without_its_certificate():
    verdict = hardplus.verify(replace(hardplus.compile("adder:13").model, certificate=None), "adder:13")
    assert (verdict.verdict, verdict.error_bound, verdict.counterexample) == ("unknown", None, None)


def test_the_search_finds_one_wrong_state_among_2_to_the_60():
    needle = (1, 1, 0) * 19 + (0, 1, 0)
    model = with_needle(hardplus.compile("parity:60").model, needle, 0.5)
    assert hardplus.verify(model, "parity:60").counterexample == needle


@pytest.mark.parametrize("claim", [{"eps": 1e-3}, {"margin": 1.0}])
@pytest.mark.parametrize("name", ["parity:64", "exactly:3:50", "adder:12", "multiplier:8"])
def test_the_search_refutes_a_large_damaged_model(name, claim):
    model = hardplus.compile(name, **claim).model
    damaged = replace(model, visible_bias=model.visible_bias - 3 * (np.arange(model.visible) == 2))
    verdict = hardplus.verify(damaged, name, **claim)
    assert verdict.verdict == "refuted"
    assert oracle.breaks_claim(damaged, oracle.named(name), verdict.counterexample, **claim)


def test_the_search_starts_from_a_solution_of_a_formula():
    rng = np.random.default_rng(0)
    planted = rng.integers(0, 2, 80)
    clauses = [row for row in random_cubes(rng, 80, 500, 3) if oracle.formula([row])(planted) is not None]
    problem = formula_problem(80, clauses)
    model = replace(hardplus.compile(problem.target).model, certificate=None)
    verdict = hardplus.verify(replace(model, offset=model.offset + 0.01), problem.target)
    assert problem.function(verdict.counterexample) == 0


@pytest.mark.parametrize("size", [6, 100])
def test_too_much_forbidden_mass_is_refuted_without_a_counterexample(size):
    verdict = hardplus.verify(
        hardplus.compile(f"parity:{size}", eps=0.01, activation="hardplus", method="construct").model,
        f"parity:{size}",
        eps=1e-5,
    )
    assert (verdict.verdict, verdict.counterexample) == ("refuted", None)
    assert "probability" in verdict.reason


def test_a_false_witness_counts_for_nothing():
    target = Target.from_clauses([[variable] for variable in range(1, 41)], 40)
    model = hardplus.compile(target).model
    forged = json.dumps(json.loads(model.certificate) | {"witness": "0" * 40})
    assert not check_certificate(model, target, Claim("eps", 1e-3)).conditional
    assert check_certificate(replace(model, certificate=forged), target, Claim("eps", 1e-3)).conditional
    assert not hardplus.verify(replace(model, certificate=forged), target).conditional


def test_a_plainly_unsatisfiable_target_gets_no_conditional_proof():
    model = RBM(np.zeros((40, 0)), np.zeros(40), [], -100, certificate='{"terms": [{"penalty": 100}]}')
    with pytest.raises(hardplus.InputError, match="unsatisfiable"):
        hardplus.verify(model, Target.from_clauses([[1], [-1]], 40))


@pytest.mark.parametrize("margin", [2**53 + 1, Fraction(1, 3), 10**400], ids=range(3))
def test_a_claim_is_never_rounded_to_a_weaker_one(margin):
    with pytest.raises(hardplus.InputError, match="margin must be"):
        hardplus.verify(RBM(np.zeros((0, 0)), [], [], 2.0**53), "exactly:0:0", margin=margin)


def test_a_unit_cannot_serve_two_terms():
    xor = list(range(1, 41))
    once, twice = (formula_problem(40, [], [xor] * count).target for count in (1, 2))
    model = hardplus.compile(once).model
    certificate = json.loads(model.certificate)
    certificate["terms"].append(certificate["terms"][1])
    assert "each unit once" in hardplus.verify(replace(model, certificate=json.dumps(certificate)), twice).reason


def test_an_error_that_float64_would_round_away_is_found():
    model = RBM([[1e17], [1.0]], [-1e17, 0], [0], activation="hardplus")
    assert hardplus.verify(model, Target.from_table([0, 1, 0, 0]), eps=0.5).counterexample == (1, 1)


def test_a_threshold_is_decided_by_its_exact_input():
    model = RBM([[0.1], [0.2]], [0, 0], [-0.3], activation="threshold", output_weights=[1])
    tied = replace(model, weights=[[0.25], [0.5]], hidden_bias=[-0.75])
    assert hardplus.verify(model, Target.from_table([0, 0, 0, 1])).verdict == "proved"
    assert hardplus.verify(tied, Target.from_table([0, 0, 0, 1])).counterexample == (1, 1)


def test_a_margin_met_exactly_is_proved_and_one_ulp_more_is_not():
    model = RBM(np.zeros((17, 0)), np.full(17, 2.0), [], -17.0, activation="hardplus")
    assert hardplus.verify(model, "majority:17", margin=1).margin == 1
    assert hardplus.verify(model, "majority:17", margin=np.nextafter(1, 2)).verdict == "refuted"


def test_a_decimal_that_float64_cannot_hold_is_charged():
    model = RBM(np.zeros((0, 0)), [], [], 0.1)
    assert hardplus.verify(model, "symmetric:0.1", eps=1e-20).verdict != "proved"
    assert hardplus.verify(replace(model, offset=0.125), "symmetric:0.125", eps=1e-20).verdict == "proved"


def test_the_sizes_must_agree():
    with pytest.raises(hardplus.InputError, match="4 visible units, but the target has 5"):
        hardplus.verify(hardplus.compile("parity:4").model, "parity:5")


def test_a_symmetric_model_needs_no_certificate():
    model = replace(hardplus.compile("parity:40").model, certificate=None)
    assert hardplus.verify(model, "parity:40").verdict == "proved"


@pytest.mark.parametrize(
    "target",
    [
        Target.from_clauses(random_cubes(np.random.default_rng(0), 100, 300, 3), 100),
        Target.from_constraint({number: number for number in range(1, 41)}, "<=", 150),
        Target.from_expression("; ".join(f"v{number} ^ v{number + 1} ^ v{number + 2}" for number in range(0, 60, 2))),
        hardplus.load_target("parity:100"),
        hardplus.load_target("multiplier:8"),
    ],
)
def test_an_empty_model_is_refuted_at_any_size(target):
    verdict = hardplus.verify(RBM(np.zeros((target.visible, 0)), np.zeros(target.visible), []), target)
    assert verdict.verdict == "refuted"
    assert 1e-3 < verdict.least_error <= 1


def test_a_refutation_says_how_large_the_error_is():
    verdict = hardplus.verify(RBM(np.zeros((1, 0)), [2.5], []), Target.from_table([0, 1]))
    assert (verdict.counterexample, verdict.least_error) == ((1,), 1.5)
    assert "an error of 1.5" in verdict.reason
