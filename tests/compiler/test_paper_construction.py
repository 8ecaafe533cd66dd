"""Theorem 7 as `compile --method paper`."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hardplus

LEVELS = st.lists(st.floats(-30, 30).map("{:.2f}".format) | st.just("-inf"), min_size=1, max_size=5)


@settings(max_examples=40)
@given(
    LEVELS.filter(lambda levels: set(levels) != {"-inf"}),
    st.sampled_from(["softplus", "hardplus"]),
    st.sampled_from([{"eps": 1e-6}, {"eps": 0.3}, {"margin": 2.0}]),
)
def test_any_symmetric_function_takes_n_squared_plus_one_units(levels, activation, claim):
    name = "symmetric:" + ",".join(levels)
    result = hardplus.compile(name, method="paper", activation=activation, **claim)
    assert result.model.hidden == (len(levels) - 1) ** 2 + 1
    assert not result.model.visible_bias.any()
    oracle.assert_proof_holds(result, result.model, oracle.named(name), **claim)


@pytest.mark.parametrize(("activation", "eps"), [("softplus", 1e-6), ("hardplus", 1e-9)])
def test_the_checker_proves_it_at_64_variables(activation, eps):
    values = np.random.default_rng(0).integers(-3, 4, size=65).tolist()
    result = hardplus.compile("symmetric:" + ",".join(map(str, values)), method="paper", activation=activation, eps=eps)
    assert (result.verdict, result.model.hidden) == ("proved", 4097)
    states = np.random.default_rng(1).permuted(np.tri(65, 64, -1), axis=1)
    assert np.abs(result.model.log_weight(states) - values).max() <= eps


def test_a_symmetric_table_or_formula_is_recognised():
    table = np.array([0.5, -np.inf, 2.0, -1.0])[np.bitwise_count(np.arange(8))]
    result = hardplus.compile(hardplus.Target.from_table(table), method="paper")
    assert result.model.hidden == 10
    oracle.assert_proof_holds(result, result.model, oracle.table(table), eps=1e-3)

    at_most_one = [[-1, -2], [-1, -3], [-2, -3]]
    result = hardplus.compile(hardplus.Target.from_clauses(at_most_one, 3), method="paper")
    assert result.model.hidden == 10
    oracle.assert_proof_holds(result, result.model, oracle.formula(at_most_one), eps=1e-3)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ip:2"], 2, "not symmetric"),
        (["ip:20"], 2, "number of ones"),
        (["parity:4", "--activation", "threshold"], 2, "softplus or hardplus"),
        (["parity:2000"], 3, "4,000,001 hidden units"),
    ],
)
def test_what_it_cannot_build_is_refused(cli, arguments, code, message):
    run = cli("compile", *arguments, "--method", "paper", "-o", "m.safetensors")
    assert run.code == code
    assert message in run.err


def printed_network(t, d):
    """The paper's network in exact arithmetic: its value at each level, and its blocks' inputs where x_i = 1."""
    n, lifted = len(t) - 1, [Fraction(value + d) for value in t]
    gamma = [lifted[j] / j**2 - lifted[j + 1] / (j + 1) ** 2 for j in range(1, n)] + [lifted[n] / n**2]
    e = [2 / gamma[j - 1] * (lifted[j] / j - lifted[j + 1] / (j + 1)) for j in range(1, n)] + [2 * n]
    inputs = [[g * (end - level) for g, end in zip(gamma, e, strict=True)] for level in range(n + 1)]
    blocks = [level * sum(max(y, 0) for y in inputs[level]) for level in range(1, n + 1)]
    return [value - d for value in [max(lifted[0], 0), *blocks]], inputs


def test_erratum_the_lift_must_be_positive():
    with pytest.raises(ZeroDivisionError):
        printed_network([0, 0, 0], d=0)
    assert printed_network([0, 0, 0], d=1)[0] == [0, 0, 0]


def test_erratum_the_lift_must_count_level_zero():
    assert printed_network([-3, 1], d=2 * 1)[0] == [-2, 1]
    assert printed_network([-3, 1], d=2 * (3 + 1))[0] == [-3, 1]


def test_erratum_the_clearance_has_a_lower_bound_not_an_upper_one():
    from hardplus._compiler.paper import theorem_7

    def error(clearance):
        weights, biases, offset = theorem_7([0.0, 0.0], clearance)
        return oracle.error(hardplus.RBM(weights, [0.0], biases, offset), lambda state: 0)

    assert error(np.log(2 / 0.1)) <= 0.1 < error(1.0)


def test_erratum_the_input_above_a_block_depends_on_two_levels():
    t, d, j = [0, 1, 0], 8, 1
    printed = Fraction(-d - j**2 * t[j] + 2 * j * (j + 1) * t[j], j**2 * (j + 1))
    corrected = Fraction(-d + (j**2 - 1) * t[j] - j**2 * t[j + 1], j**2 * (j + 1))
    assert printed_network(t, d)[1][j + 1][j - 1] == corrected == -4
    assert printed == Fraction(-5, 2)
