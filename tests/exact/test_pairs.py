"""Pairs beyond the conformance suite: the gradient's own call, large structured models, and the command."""

from dataclasses import replace

import numpy as np
import pytest
import structures
from problems import constructed
from scipy import sparse
from structures import dense

import hardplus
from hardplus._exact import enumeration
from hardplus._exact.executors import Threads
from hardplus._exact.pairs import exact_moments


@pytest.mark.parametrize("shape", [(12, 70), (13, 9), (3, 0), (1, 1)], ids=str)
def test_the_moments_are_the_gradient_on_any_threads(shape, monkeypatch):
    monkeypatch.setattr(enumeration, "_NUMPY_TERMS", 0)
    monkeypatch.setattr(enumeration, "_RANGE_TERM_BITS", 0)
    model = replace(dense(*shape, 0.8), offset=0.0)
    arrays, truth = (model.weights, model.visible_bias, model.hidden_bias), structures.truth(model)
    moments = exact_moments(*arrays)
    for name, value in moments._asdict().items():
        np.testing.assert_allclose(value, np.array(getattr(truth, name), float), rtol=0, atol=1e-11)
    assert exact_moments(*arrays, Threads(3)).pairs.tobytes() == moments.pairs.tobytes()


def test_auto_finds_the_pairs_of_a_symmetric_model_without_enumerating():
    model = constructed("exactly:5:30")
    result = hardplus.marginals(model, pairs=True)
    states = hardplus.sample(model, 20_000, seed=0).states
    active = (1 + np.tanh((states @ model.dense_weights() + model.hidden_bias) / 2)) / 2
    assert result.method == "symmetric"
    np.testing.assert_allclose(result.pairs, states.T @ active / len(states), atol=0.01)


def test_the_command_gives_pairs_only_if_asked(cli):
    model = dense(3, 2, 1)
    hardplus.save(model, "m")
    pairs = structures.truth(model).pairs
    np.testing.assert_allclose(cli("marginals", "m", "--pairs", "--json").json["pairs"], pairs)
    assert f"{pairs[2, 0]:.9f} {pairs[2, 1]:.9f}" in cli("marginals", "m", "--pairs").out
    assert "pairs" not in cli("marginals", "m", "--json").json
    assert "pairs need hidden units" in cli("marginals", "parity:3", "--pairs").err


def test_too_many_pairs_are_refused():
    model = hardplus.RBM(sparse.eye_array(5000, format="csc"), np.zeros(5000), np.zeros(5000))
    with pytest.raises(hardplus.LimitError, match="5,000 x 5,000 pairs"):
        hardplus.marginals(model, pairs=True)
