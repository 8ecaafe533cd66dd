"""The smallest counterexample to each conversion as the paper prints it, and the corrected result beside it."""

import math

import numpy as np
import oracle
import pytest

import hardplus
from hardplus import RBM


def one_unit(weights, bias, activation):
    return RBM(np.reshape(weights, (-1, 1)), np.zeros(len(weights)), [bias], activation=activation)


def test_lemma_2_an_input_of_zero_costs_ln_2_at_any_scale():
    for scale in (1.0, 1e9):
        soft = one_unit([scale], 0.0, "softplus")
        assert float(oracle.log_weight(soft, (0,))) == math.log(2)
        with pytest.raises(hardplus.LimitError, match="far enough from zero"):
            hardplus.convert(one_unit([scale], 0.0, "hardplus"), to="softplus", method="swap", eps=0.3)


def test_theorem_3_divides_by_zero_where_a_swap_serves():
    m, p = 1, 1
    a = math.log(m * p)
    with pytest.raises(ZeroDivisionError):
        2 * a / math.ceil(2 * m * p * a)
    result = hardplus.convert(one_unit([1.0], 0.0, "softplus"), to="hardplus", method="paper", eps=1 / p)
    assert result.model.hidden == 1
    assert result.error_bound == pytest.approx(math.log(2))


def test_theorem_3_does_not_keep_the_bound_on_biases():
    model = hardplus.convert(one_unit([0.01], 0.0, "softplus"), to="hardplus", method="paper", eps=0.5).model
    assert model.max_weight <= 0.01 < 0.2 < np.abs(model.hidden_bias).max() <= 0.01 + math.log(2)


def printed_theorem_6(w, b, x, *, sign_mended=False):
    """One variable: the gate [w x + Q x >= b + Q] with weight w, and Q just above the sum of the weights."""
    q = w + 0.5
    return w * (w * x + q * x >= (-b if sign_mended else b) + q)


@pytest.mark.parametrize(
    ("w", "b", "x", "sign_mended", "printed"),
    [
        pytest.param(1, -2, 1, False, 1, id="the threshold's sign"),
        pytest.param(0, 1, 0, True, 0, id="the missing bias term"),
        pytest.param(-1, 0, 0, True, -1, id="Q too small"),
    ],
)
def test_theorem_6_as_printed_is_wrong(w, b, x, sign_mended, printed):
    assert printed_theorem_6(w, b, x, sign_mended=sign_mended) == printed != max(0, w * x + b)
    assert sign_mended or printed_theorem_6(w, b, x, sign_mended=True) == max(0, w * x + b)
    result = hardplus.convert(one_unit([w], b, "hardplus"), to="threshold")
    assert (result.error_bound, oracle.log_weight(result.model, (x,))) == (0, max(0, w * x + b))


def test_theorem_6_unsnapped_breaks_at_a_tie_in_floats():
    n, w = 5, 0.7
    b, states = -3 * w, np.array(oracle.states(n), dtype=float)
    wanted = np.maximum(states.sum(axis=1) * w + b, 0)

    def error(weights, biases, outputs):
        inputs = sum(states[:, [i]] * weights[i] for i in range(n)) + biases
        return np.abs((inputs > 0) @ outputs - wanted).max()

    q = b + (n - 1) * w + 1
    assert error(w + q * np.eye(n, n + 1), np.array([b - q] * n + [b]), np.array([w] * n + [b])) > 0.69
    model = hardplus.convert(one_unit([w] * n, b, "hardplus"), to="threshold").model
    assert error(model.weights, model.hidden_bias, model.output_weights) < 1e-13
