"""Maximum likelihood, and the distances that come with it, against brute force."""

import numpy as np
import oracle
import pytest
from chains import probabilities
from scipy.special import expit, logsumexp, softmax

import hardplus
from hardplus import RBM, Target
from hardplus._fitting import mixing
from hardplus._fitting.network import to_model
from hardplus._support.budget import Budget


@pytest.mark.parametrize(("bits", "units"), [(6, 0), (6, 2), (7, 8)])
def test_the_distances_are_exact_and_the_likelihood_is_at_a_maximum(cli, monkeypatch, bits, units):
    monkeypatch.setattr("hardplus._train.training._USUAL_WORK", 0.6)
    values = np.random.default_rng(0).normal(size=1 << bits)
    values[::5] = -np.inf
    np.save("table.npy", values)
    assert cli("compile", "table.npy", "--max-units", units, "-o", "m").code == 3
    run = cli("compile", "table.npy", "--max-units", units, "--best-effort", "-o", "m", "--json")
    assert (run.code, run.json["verdict"], run.json["error_bound"], run.json["hidden"]) == (0, "unproved", None, units)

    model, states = hardplus.load("m"), np.array(oracle.states(bits))
    wanted, found = softmax(values), probabilities(model)
    support = wanted > 0
    assert run.json["kl_divergence"] == pytest.approx(wanted[support] @ np.log(wanted[support] / found[support]), 1e-9)
    assert run.json["total_variation"] == pytest.approx(np.abs(wanted - found).sum() / 2, 1e-9)
    assert float(oracle.log_z(model)) == pytest.approx(logsumexp(values))
    # At a maximum, the model's moments are the target's.
    hidden = np.column_stack([np.ones(len(states)), expit(states @ model.weights + model.hidden_bias)])
    assert np.abs(states.T * (wanted - found) @ hidden).max() < 1e-3


def test_a_proof_is_preferred_where_the_budget_allows_one():
    result = hardplus.compile("adder:1", max_units=4, best_effort=True)
    assert (result.verdict, result.kl_divergence) == ("proved", None)


def test_a_limit_on_the_weights_is_kept():
    assert hardplus.compile("adder:1", max_units=2, max_weight=1.5, best_effort=True).model.max_weight == 1.5


def test_a_model_is_shrunk_to_its_strong_units():
    rng = np.random.default_rng(0)
    model = RBM(rng.normal(size=(8, 6)) * [2, 2, 2, 0.1, 0.1, 0.1], np.zeros(8), np.zeros(6))
    result = hardplus.compile(model, eps=1e-9, max_units=3, best_effort=True)
    assert result.model.hidden == 3
    assert np.abs(probabilities(result.model) - probabilities(model)).sum() / 2 < 0.01


def test_a_wide_sample_is_fitted_by_summing_the_hidden_layer():
    rng = np.random.default_rng(0)
    centres = rng.random((2, 60)) < 0.5
    train, test = (centres[rng.integers(2, size=400)] ^ (rng.random((400, 60)) < 0.1) for _ in range(2))
    model = hardplus.compile(Target.from_rows(train), max_units=1, best_effort=True).model
    entropy = np.log(2) - 60 * (0.1 * np.log(0.1) + 0.9 * np.log(0.9))
    assert hardplus.score(model, test).mean_log_likelihood == pytest.approx(-entropy, abs=0.8)


def test_nltcs_with_20_units(corpus):
    result = hardplus.compile(corpus / "samples/nltcs.train.data", max_units=20, best_effort=True)
    assert hardplus.score(result.model, corpus / "samples/nltcs.test.data").mean_log_likelihood >= -6.0


@pytest.mark.parametrize("shape", [(4, 6), (6, 4)])
def test_the_stand_in_for_the_relaxation_time_and_its_gradient(shape):
    network, step = np.random.default_rng(0).normal(size=(2, *shape)) * [[[1]], [[1e-6]]]
    value, gradient = mixing.log_time(network, Budget())
    above, below = (mixing.log_time(network + sign * step, Budget())[0] for sign in (1, -1))
    assert np.vdot(gradient, step) == pytest.approx((above - below) / 2, rel=1e-5)
    assert 1 <= np.exp(value) / hardplus.inspect(to_model(network, "softplus"), mixing=True).relaxation_time < 1.2
