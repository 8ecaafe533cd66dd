"""A verdict is about what the user meant: their names, their decimals, and their constraints."""

from decimal import Decimal
from fractions import Fraction

import dimod
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import problems, seeds

import hardplus
from hardplus import RBM, InputError, Target

expression = Target.from_expression


def allowed_states(target):
    """By the model, with the oracle's arithmetic."""
    model = hardplus.compile(target, method="construct").model
    return {state for state in oracle.states(model.visible) if oracle.log_weight(model, state) > -1}


def test_variables_are_matched_by_name():
    model = hardplus.compile(expression("a and not b")).model
    assert hardplus.verify(model, expression("not b and a")).verdict == "proved"
    wrong = hardplus.verify(model, expression("b and not a"))
    assert (wrong.verdict, wrong.counterexample, wrong.warnings) == ("refuted", (0, 1), ())
    assert hardplus.report(model, expression("b and not a")).verdict == "refuted"


@given(problems, seeds)
def test_the_order_of_the_visible_units_plays_no_part(problem, seed):
    model = hardplus.compile(problem.target, method="construct").model
    order = np.random.default_rng(seed).permutation(model.visible)
    names = [model.names[index] for index in order]
    moved = RBM(model.weights[order], model.visible_bias[order], model.hidden_bias, model.offset, names=names)
    assert hardplus.verify(moved, problem.target).verdict == "proved"
    assert hardplus.verify(moved, model, eps=1e-9).verdict == "proved"


def test_a_certificate_serves_a_target_whose_variables_come_in_another_order():
    names = [f"v{number}" for number in range(40)]
    model = hardplus.compile(expression(" + ".join(names) + " == 3")).model
    assert hardplus.verify(model, expression(" + ".join(reversed(names)) + " == 3")).verdict == "proved"


def test_other_names_go_by_position_with_a_warning(cli):
    cli("compile", "-e", "a and not b", "-o", "model.safetensors")
    run = cli("verify", "model.safetensors", "-e", "p and not q")
    assert (run.code, "a = p, b = q" in run.err) == (0, True)
    assert cli("verify", "model.safetensors", "-e", "x1 and not x2", "--json").json["warnings"] == []
    with pytest.warns(hardplus.ConventionWarning, match="by position"):
        hardplus.plot_errors("model.safetensors", expression("p and not q"))


def test_names_that_are_shared_in_part_are_an_error():
    model = hardplus.compile(expression("a and not b")).model
    with pytest.raises(InputError, match="only the model has b and only the target has c"):
        hardplus.verify(model, expression("a and not c"))


@given(st.integers(1, 10**13), st.integers(1, 10**13), st.integers(-20, 20))
def test_a_float_means_its_shortest_decimal(first, second, exponent):
    a, b, total = (float(f"{digits}e{exponent}") for digits in (first, second, first + second))
    assert allowed_states(Target.from_constraint({"a": a, "b": b}, "==", total)) == {(1, 1)}


@pytest.mark.parametrize(
    ("a", "b", "total"),
    [
        (100000000.01, 0.02, 100000000.03),
        (1234.5678911, 1, 1235.5678911),
        (1 / 3, 2 / 3, 1),
        (0.1, 0.2, 0.1 + 0.2),
        (123456789.12345678, 1, Decimal("123456790.12345678")),
        (np.float32(0.1), np.float32(0.2), 0.3),
        (Fraction(1, 7), Decimal("0.5"), Fraction(9, 14)),
        (2**60 + 1, 1, 2**60 + 2),
    ],
)
def test_numbers_in_a_constraint_mean_what_was_written(a, b, total):
    assert allowed_states(Target.from_constraint({1: a, 2: b}, "==", total)) == {(1, 1)}


def test_a_constraint_of_dimod_means_its_decimals():
    cqm = dimod.ConstrainedQuadraticModel()
    cqm.add_constraint(100000000.01 * dimod.Binary("a") + 0.02 * dimod.Binary("b") == 100000000.03)
    assert allowed_states(cqm) == {(1, 1)}


@pytest.mark.parametrize(("method", "eps"), [("construct", 1e-3), ("construct", 5.0), ("auto", 0.01)])
@pytest.mark.parametrize("text", ["0.1 * ({sum}); {sum} <= 9", "{any}"])
@pytest.mark.search
def test_no_forbidden_state_is_as_likely_as_the_best_allowed_one(text, eps, method):
    target = expression(text.format(sum="+".join("abcdefghij"), any=" or ".join(f"not {v}" for v in "abcdefghij")))
    model = hardplus.compile(target, eps=eps, method=method).model
    values = model.log_weight(oracle.states(10))
    assert values[-1] < values[:-1].max()


def test_verify_asks_for_no_more_than_the_claim():
    anything = RBM(np.zeros((12, 0)), np.zeros(12), [])
    assert hardplus.verify(anything, Target.from_clauses([range(1, 13)])).verdict == "proved"


def test_compile_and_bound_give_one_figure():
    target = hardplus.load_target("multiplier:7")
    assert hardplus.compile(target, method="construct").lower_bound == hardplus.bound(target).lower_bound == 14


def test_an_eps_that_would_hide_the_constraint_is_not_offered():
    with pytest.raises(hardplus.PrecisionError, match="too large to round") as refusal:
        hardplus.compile("multiplier:30")
    assert refusal.value.achievable_eps is None


def test_the_default_names_of_a_large_model_are_not_written_out(tmp_path):
    model = hardplus.compile(Target.from_clauses([[1]], 200_000), output=tmp_path / "wide").model
    assert b"x200000" not in (tmp_path / "wide").read_bytes()
    assert hardplus.load(tmp_path / "wide").names == model.names == tuple(f"x{n + 1}" for n in range(200_000))
