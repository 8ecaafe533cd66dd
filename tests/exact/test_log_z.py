"""Exact log Z and scores."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import mpmath
import numpy as np
import oracle
import pytest
from problems import random_model
from scipy import sparse

import hardplus
from hardplus import RBM
from hardplus._exact import enumeration


def assert_accurate(value, truth):
    assert abs(value - truth) <= 1e-11 * max(10, abs(truth))


def assert_accurate_on_both_backends(model, truth, monkeypatch):
    for numpy_terms in (math.inf, 0):
        monkeypatch.setattr(enumeration, "_NUMPY_TERMS", numpy_terms)
        assert_accurate(hardplus.log_z(model, method="enumerate").value, truth)


@pytest.mark.parametrize("scale", [1e-9, 0.1, 1, 10, 60, 150, 3e3, 1e8, 1e15, 1e100, 1e300])
def test_accuracy_at_every_scale(scale, monkeypatch):
    model = random_model(np.random.default_rng(1), 8, 11, scale)
    assert_accurate_on_both_backends(model, oracle.log_z(model), monkeypatch)


@pytest.mark.parametrize("scale", [10, 100, 3e3, 1e6, 1e9, 1e14])
def test_accuracy_when_large_weights_cancel(scale, monkeypatch):
    rng = np.random.default_rng(2)
    model = random_model(rng, 8, 12, scale)
    # Units of every size side by side, with a log Z near zero.
    model = replace(model, weights=model.weights * scale ** -rng.random(12), offset=0.0)
    truth = oracle.log_z(model)
    assert_accurate_on_both_backends(replace(model, offset=-float(truth)), truth - float(truth), monkeypatch)


@pytest.mark.parametrize("name", ["parity:9", "multiplier:2", "adder:2", "ip:4", "symmetric:900,-3,2,0,7,1,-2e3,5,0"])
def test_accuracy_on_compiled_models(name, monkeypatch):
    model = hardplus.compile(name, eps=1e-9, method="construct").model
    truth = oracle.log_z(model)
    for method in ("auto", "eliminate"):
        assert_accurate(hardplus.log_z(model, method=method).value, truth)
    assert_accurate_on_both_backends(model, truth, monkeypatch)


@pytest.mark.parametrize(("weight", "bias"), [(0.3, -1.0), (17.0, -150.0), (-90.0, 333.3), (1e3, -1e3), (0.0, 0.0)])
def test_thousands_of_equal_units_neither_overflow_nor_drift(weight, bias):
    size, units = 14, 3000
    softplus = [mpmath.log1p(mpmath.exp(mpmath.mpf(weight) * ones + bias)) for ones in range(size + 1)]
    truth = oracle.log_sum([units * value + mpmath.log(math.comb(size, ones)) for ones, value in enumerate(softplus)])
    model = RBM(np.full((size, units), weight), np.zeros(size), np.full(units, bias), -float(truth))
    for method in ("enumerate", "symmetric"):
        assert_accurate(hardplus.log_z(model, method=method).value, truth + model.offset)


@pytest.mark.parametrize(("visible", "hidden"), [(0, 0), (0, 3), (1, 0), (1, 1), (6, 2), (3, 7)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_either_layer_may_be_the_smaller_or_empty(visible, hidden, storage):
    model = random_model(np.random.default_rng(3), visible, hidden)
    assert_accurate(hardplus.log_z(replace(model, weights=storage(model.weights))).value, oracle.log_z(model))


@pytest.mark.parametrize("scale", [0.5, 500])
def test_many_ranges_give_the_same_bits_on_any_threads(scale, monkeypatch):
    monkeypatch.setattr(enumeration, "_RANGE_TERM_BITS", 0)
    model = random_model(np.random.default_rng(4), 40, 18, scale)
    values = {hardplus.log_z(model, threads=threads).value for threads in (1, 2, 3, 7)}
    assert len(values) == 1

    hidden = (np.arange(1 << 18)[:, None] >> np.arange(18) & 1).astype(float)
    logs = hidden @ model.hidden_bias + np.logaddexp(0, hidden @ model.weights.T + model.visible_bias).sum(axis=1)
    assert_accurate(values.pop(), model.offset + np.logaddexp.reduce(np.sort(logs)))


def test_the_kernel_is_right_without_wide_vectors(tmp_path):
    model = hardplus.compile("multiplier:4", method="construct").model
    hardplus.save(model, tmp_path / "model")
    code = "import hardplus, sys; print(hardplus.log_z(sys.argv[1], method='enumerate').value)"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], env=environment)
    assert_accurate(float(output), hardplus.log_z(model).value)
    assert float(output) == pytest.approx(math.log(256), abs=2e-3)


def test_progress_climbs_to_the_number_of_states():
    reports = []
    hardplus.log_z(random_model(np.random.default_rng(5), 22, 30), progress=lambda *report: reports.append(report))
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == (2**22, 2**22)


@pytest.mark.parametrize(("size", "advice"), [(45, "--time-limit"), (500, "--method ais"), (1100, "10\\^")])
def test_a_job_out_of_reach_is_refused_with_its_cost(size, advice):
    model = random_model(np.random.default_rng(0), size, size)
    with pytest.raises(hardplus.LimitError, match=rf"2\^{size} states.*estimated.*{advice}"):
        hardplus.log_z(model, threads=1)


@pytest.mark.parametrize("field", ["weights", "visible_bias", "hidden_bias"])
def test_one_huge_mask_among_ordinary_weights(field):
    model = random_model(np.random.default_rng(7), 3, 400, 0.1)
    model = replace(model, hidden_bias=model.hidden_bias - 6)
    masked = np.array(getattr(model, field))
    masked.flat[1] = -1e30
    model = replace(model, **{field: masked})
    assert_accurate(hardplus.log_z(model).value, oracle.log_z(model))


@pytest.mark.parametrize(
    "model",
    [
        RBM([[1e60, 1e30, 1e-3]], [-1e60], [0, 0, 0], -1e30),
        RBM(np.full((1, 10**6), 0.125), [0], np.full(10**6, 0.25), -898123.26413984),
    ],
)
def test_a_sum_that_rounding_would_ruin_is_refused(model):
    with pytest.raises(hardplus.LimitError, match="rounding"):
        hardplus.log_z(model)


def test_only_softplus_models_have_a_partition_function_here():
    with pytest.raises(hardplus.InputError, match="convert"):
        hardplus.log_z(hardplus.compile("parity:3", activation="hardplus").model)


def test_score_is_the_mean_log_probability():
    model, rows = random_model(np.random.default_rng(6), 5, 3, 2.0), oracle.states(5)[3:20]
    truth = sum(oracle.log_weight(model, row) for row in rows) / len(rows) - oracle.log_z(model)
    result = hardplus.score(model, rows)
    assert_accurate(result.mean_log_likelihood, truth)
    assert (result.exact, result.rows) == (True, 17)


@pytest.mark.parametrize("change", [{"offset": 1e17}, {"offset": -1e9}, {"visible_bias": [1e15, 0.3, -1]}])
def test_score_survives_a_huge_log_z(change):
    model, row = replace(random_model(np.random.default_rng(6), 3, 2), **change), (1, 0, 1)
    result = hardplus.score(model, [row])
    assert_accurate(result.mean_log_likelihood, oracle.log_weight(model, row) - oracle.log_z(model))
    assert_accurate(result.log_z.value, oracle.log_z(model))


def test_a_score_that_rounding_would_ruin_is_refused():
    with pytest.raises(hardplus.LimitError, match="rounding"):
        hardplus.score(RBM(np.zeros((3, 0)), [1e60, 1e30, 0], []), [[1, 1, 0]])
