"""Couplings and relaxation times against brute force."""

import math
from itertools import combinations

import mpmath
import numpy as np
import oracle
import pytest
from chains import probabilities
from scipy import sparse, stats

import hardplus
from hardplus import RBM, Target


def random_model(visible, hidden, scale, activation="softplus", density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale, (visible, hidden)) * (rng.random((visible, hidden)) < density)
    return RBM(
        weights if density == 1 else sparse.csc_array(weights),
        rng.normal(0, scale, visible),
        rng.normal(0, scale, hidden),
        0.25,
        activation=activation,
        output_weights=rng.normal(size=hidden) if activation == "threshold" else None,
    )


@pytest.mark.parametrize("activation", ["softplus", "hardplus", "threshold"])
@pytest.mark.parametrize(("scale", "density"), [(1, 1), (1e9, 1), (2, 0.5)])
@pytest.mark.parametrize("order", [0, 1, 3, 99])
def test_couplings_are_the_alternating_sums_of_the_log_weight(activation, scale, density, order):
    model = random_model(5, 4, scale, activation, density)
    found = hardplus.inspect(model, couplings=order).couplings
    values = {
        tuple(index + 1 for index, bit in enumerate(state) if bit): oracle.log_weight(model, state)
        for state in oracle.states(5)
    }
    assert all(len(variables) <= order for variables in found)
    for variables in values:
        if len(variables) <= order:
            below = (part for size in range(6) for part in combinations(variables, size))
            wanted = sum((-1) ** (len(variables) - len(part)) * values[part] for part in below)
            assert found.get(variables, 0) == pytest.approx(float(wanted), rel=1e-14, abs=1e-13)


def test_a_compiled_polynomial_gives_its_coefficients_back():
    rng = np.random.default_rng(0)
    terms = {tuple(sorted(rng.choice(60, rng.integers(1, 4), replace=False) + 1)): rng.normal() for _ in range(80)}
    model = hardplus.compile(Target.from_polynomial(terms, 60), eps=1e-9).model
    found = hardplus.inspect(model, couplings=3).couplings
    assert {key: value for key, value in found.items() if abs(value) > 1e-8} == pytest.approx(terms, abs=1e-8)


def exact_relaxation_time(model):
    """From the singular values of the joint table over the roots of its marginals, in 120 digits."""
    columns = list(zip(model.hidden_bias.tolist(), model.weights.T.tolist(), strict=True))

    def weight(state, hidden):
        inputs = [oracle.dot(bias, column, state) for bias, column in columns]
        return mpmath.exp(oracle.real(oracle.dot(oracle.dot(0, inputs, hidden), model.visible_bias.tolist(), state)))

    joint = np.array([[weight(x, h) for h in oracle.states(model.hidden)] for x in oracle.states(model.visible)])
    scaled = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)) ** 0.5
    second = sorted(mpmath.svd_r(mpmath.matrix(scaled.tolist()), compute_uv=False))[-2]
    return float(1 / (1 - second**2))


@pytest.mark.parametrize("shape", [(1, 1), (2, 4), (4, 3)])
@pytest.mark.parametrize("scale", [0.5, 3, 40])
def test_the_relaxation_time_of_random_models(shape, scale):
    for seed in range(3):
        weights = np.random.default_rng(seed).normal(0, scale, shape)
        centred = RBM(weights, 0.3 - weights.sum(axis=1) / 2, -weights.sum(axis=0) / 2)
        for model in (centred, random_model(*shape, scale, seed=seed)):
            found = hardplus.inspect(model, mixing=True).relaxation_time
            assert found == pytest.approx(exact_relaxation_time(model), rel=1e-10)


def test_a_gap_far_below_rounding_is_still_exact():
    model = hardplus.compile("adder:1", eps=1e-9, method="construct").model
    wanted = exact_relaxation_time(model)
    assert wanted > 1e17
    assert hardplus.inspect(model, mixing=True).relaxation_time == pytest.approx(wanted, rel=1e-10)


def test_the_ends_of_the_range(cli):
    assert hardplus.inspect(RBM(np.zeros((99, 0)), np.ones(99), []), mixing=True).relaxation_time == 1
    stuck = RBM([[4000.0]], [-2000.0], [-2000.0])
    assert hardplus.inspect(stuck, mixing=True).relaxation_time == math.inf
    hardplus.save(stuck, "m")
    assert cli("inspect", "m", "--mixing", "--json").json["relaxation_time"] is None
    assert "over 1e250" in cli("inspect", "m", "--mixing").out


def test_the_command_names_the_variables(cli):
    hardplus.save(RBM([[1.0], [1.0]], [0.0, 0.5], [-1.0], activation="hardplus", names=["a", "b"]), "m")
    assert cli("inspect", "m", "--couplings", 2, "--json").json["couplings"] == [
        {"variables": [2], "names": ["b"], "value": 0.5},
        {"variables": [1, 2], "names": ["a", "b"], "value": 1.0},
    ]
    assert cli("inspect", "m", "--couplings", 2).out.splitlines()[-1].split() == ["a", "*", "b", "1"]
    assert not {"couplings", "relaxation_time"} & set(cli("inspect", "m", "--json").json)


@pytest.mark.parametrize(
    ("model", "options", "code", "cause"),
    [
        (random_model(20, 20, 1), ["--mixing"], 3, "too many for an exact relaxation time"),
        (random_model(2, 2, 1, "hardplus"), ["--mixing"], 2, "convert"),
        (random_model(200, 2, 1), ["--couplings", 200], 3, "too many couplings"),
        (random_model(2, 2, 1), ["--couplings", -1], 2, "couplings must be"),
    ],
)
def test_what_cannot_be_given_is_refused(cli, model, options, code, cause):
    hardplus.save(model, "m")
    run = cli("inspect", "m", *options)
    assert run.code == code
    assert cause in run.err


def test_the_entropy_is_exact_or_has_an_honest_error(cli, monkeypatch):
    model = random_model(7, 3, 1)
    hardplus.save(model, "m")
    wanted = stats.entropy(probabilities(model))
    found = cli("inspect", "m", "--entropy", "--json").json
    assert (found["entropy"], found["entropy_standard_error"]) == (pytest.approx(wanted, abs=1e-10), 0)
    monkeypatch.setattr("hardplus._compare.entropy._TABLE_SECONDS", 0)
    result = hardplus.inspect(model, entropy=True)
    assert abs(result.entropy - wanted) < 4 * result.entropy_standard_error < 0.02
    assert "standard error" in cli("inspect", "m", "--entropy").out
    with pytest.raises(hardplus.LimitError, match="the entropy needs"):
        hardplus.inspect(random_model(60, 60, 1), entropy=True)
