"""Parameters on several scales, whose large ones cancel: every answer is right, or is refused."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import mpmath
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hardplus
from hardplus import RBM, LimitError

LARGE, MIDDLE = 2.0**130, 2.0**70
SCALES = [(LARGE, MIDDLE), (1e30, 1e11), (2.0**200, LARGE, MIDDLE), (2.0**66, 2.0**14), (1e15, 1e6), (1e-20, 1e-60)]


@st.composite
def models(draw, activation="softplus", tiniest=()):
    visible, hidden = draw(st.integers(1, 4)), draw(st.integers(0, 3))
    sizes = [*draw(st.sampled_from(SCALES)), 1.0, 0.3, *tiniest]
    numbers = st.sampled_from([0.0, 0.0, 0.0, *sizes, *(-size for size in sizes)])
    table = np.reshape(draw(st.lists(numbers, min_size=24, max_size=24)), (6, 4))
    weights = draw(st.sampled_from([np.array, sparse.csc_array]))(table[:visible, :hidden])
    outputs = table[5, :hidden] if activation == "threshold" else None
    return RBM(
        weights, table[:visible, 3], table[4, :hidden], table[4, 3], activation=activation, output_weights=outputs
    )


@st.composite
def questions(draw):
    """A model, what is given, a method, and the log-weight of each state that agrees."""
    model = draw(models())
    bits = draw(st.dictionaries(st.integers(0, model.visible - 1), st.integers(0, 1)))
    states = [state for state in oracle.states(model.visible) if all(state[i] == bit for i, bit in bits.items())]
    if draw(st.booleans()):
        model = replace(model, offset=0.0)
        model = replace(model, offset=-float(max(oracle.log_weight(model, state) for state in states)))
    method = draw(st.sampled_from(["auto", "enumerate", "eliminate"]))
    options = {"given": {model.names[i]: bit for i, bit in bits.items()}, "method": method, "threads": 1}
    return model, options, {state: oracle.log_weight(model, state) for state in states}


def assert_near(value, truth, tolerance):
    assert abs(value - truth) <= tolerance * max(10, abs(truth))


@pytest.mark.parametrize("activation", ["softplus", "hardplus", "threshold"])
@given(data=st.data())
def test_log_weights_and_couplings_are_right(activation, data):
    model = data.draw(models(activation, tiniest=[1e-303, 5e-324]))
    truth = {state: oracle.log_weight(model, state) for state in oracle.states(model.visible)}
    for value, wanted in zip(model.log_weight(list(truth)), truth.values(), strict=True):
        assert_near(value, wanted, 1e-15)
    couplings = hardplus.inspect(model, couplings=2).couplings
    for one, other in combinations(range(model.visible), 2):
        corners = [tuple(int(i in on) for i in range(model.visible)) for on in ((), (one, other), (one,), (other,))]
        wanted = truth[corners[0]] + truth[corners[1]] - truth[corners[2]] - truth[corners[3]]
        assert_near(couplings.get((one + 1, other + 1), 0.0), wanted, 1e-15)


@settings(max_examples=max(200, settings().max_examples))
@given(questions())
def test_each_answer_is_right_or_refused(question):
    model, options, truth = question
    log_z, best = oracle.log_sum(list(truth.values())), max(truth, key=truth.get)
    with suppress(LimitError):
        assert_near(hardplus.log_z(model, **options).value, log_z, 1e-11)
    with suppress(LimitError):
        assert_near(hardplus.score(model, best, **options).mean_log_likelihood, truth[best] - log_z, 1e-8)
    with suppress(LimitError):
        result, chances = hardplus.marginals(model, **options), [float(mpmath.exp(g - log_z)) for g in truth.values()]
        columns = list(zip(model.hidden_bias, oracle.matrix(model).T, strict=True))
        hidden = [[float(1 + mpmath.tanh(oracle.real(oracle.dot(*c, x)) / 2)) / 2 for c in columns] for x in truth]
        np.testing.assert_allclose(result.visible, np.dot(chances, list(truth)), rtol=0, atol=1e-9)
        np.testing.assert_allclose(result.hidden, np.dot(chances, hidden), rtol=0, atol=1e-9)
    with suppress(LimitError):
        result = hardplus.mode(model, **options)
        found = truth[tuple(result.state)]
        assert_near(result.log_weight, found, 1e-11)
        assert truth[best] - found <= (1e-6 if result.exact else result.error_bound)


def test_a_mask_beside_a_large_bias_leaves_the_score_alone():
    model = RBM([[0], [1e11]], [-1e30, 1e11], [0.3])
    assert hardplus.score(model, [[0, 1]]).mean_log_likelihood == pytest.approx(0, abs=1e-12)


def test_given_biases_cancel_against_separate_parts_without_loss():
    model = RBM([[0, 0], [0, 0], [1, 0], [0, 1]], [-MIDDLE, 1, 0, 0], [LARGE, MIDDLE], -LARGE)
    assert hardplus.log_z(model, given="x1=1,x2=1").value == pytest.approx(1 + 2 * np.log1p(np.e), abs=1e-12)
    score = hardplus.score(model, [1, 1, 0, 0], given="x1=1,x2=1").mean_log_likelihood
    assert score == pytest.approx(-2 * np.log1p(np.e), abs=1e-12)


def test_a_mode_is_not_called_exact_where_rounding_hides_a_variable():
    result = hardplus.mode(RBM([[LARGE], [MIDDLE], [1]], [0, 0, 0], [0]), method="enumerate")
    assert result.state.tolist() == [1, 1, 1] or (not result.exact and result.error_bound >= 1)


def test_a_mode_has_its_own_log_weight_where_rounding_hides_a_mask(monkeypatch):
    monkeypatch.setattr("hardplus._exact.enumeration._NUMPY_TERMS", 0)
    weights = np.zeros((7, 3))
    weights[[1, 3, 4, 5], [0, 1, 2, 2]] = 1e300, 1e300, -0.3, 2.5
    model = RBM(weights, [0, 0, 0, 0, 0, -1e300, 0], [0, -1e300, -2.5])
    result = hardplus.mode(model, method="enumerate")
    assert_near(result.log_weight, oracle.log_weight(model, result.state), 1e-11)
    assert result.log_weight + result.error_bound >= 1e300


def test_an_estimate_owns_up_to_a_huge_bias_that_the_offset_takes_back():
    model = RBM([[1.0], [-2.0]], [LARGE, 0.5], [0.3], -LARGE)
    result = hardplus.log_z(model, method="ais", seed=0, time_limit=0.05)
    assert result.interval[0] <= oracle.log_z(model) <= result.interval[1]
    assert "rounding" in result.warnings[-1]
