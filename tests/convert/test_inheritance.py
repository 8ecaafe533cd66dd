"""A converted model carries its target on, and is proved against it through its sources."""

from functools import cache
from itertools import product

import numpy as np
import pytest

import hardplus
from hardplus import Target

# Each has too many variables to visit.
TARGETS = {
    "count": "exactly:3:30",
    "adder": "adder:9",
    "formula": Target.from_clauses([[k, -k - 1, k + 2] for k in range(1, 29)]),
    "polynomial": Target.from_polynomial({(k, k + 1): k / 7 - 2 for k in range(1, 30)}),
}
UNDER_EPS = {
    "to hardplus": ("softplus", [{"to": "hardplus", "eps": 0.05}]),
    "to threshold": ("softplus", [{"to": "threshold", "eps": 0.1}]),
    "float32": ("softplus", [{"dtype": "float32"}]),
    "bits": ("threshold", [{"bits": 40}]),
    "repeated": ("softplus", [{"to": "hardplus", "eps": 0.1}, {"dtype": "float32"}, {"to": "threshold"}]),
    "scaled": ("hardplus", [{"to": "softplus", "margin": 1}]),
}
UNDER_MARGIN = {
    "scaled": ("hardplus", [{"to": "softplus", "margin": 2}, {"to": "hardplus", "margin": 1, "dtype": "float64"}]),
    "to threshold": ("softplus", [{"to": "threshold", "margin": 2}]),
}


@cache
def compiled(target, activation, margin=None):
    return hardplus.compile(TARGETS[target], activation=activation, margin=margin, method="construct")


@pytest.mark.parametrize(("target", "way"), list(product(TARGETS, UNDER_EPS)))
def test_the_errors_add_up(tmp_path, target, way):
    activation, steps = UNDER_EPS[way]
    result = compiled(target, activation)
    total = result.error_bound
    for step in steps:
        result = hardplus.convert(result.model, output=tmp_path / "m", **step)
        total += result.error_bound
    verdict = hardplus.verify(tmp_path / "m")
    assert (verdict.verdict, verdict.claim, verdict.conditional) == ("proved", result.claim, False)
    assert verdict.error_bound <= total * (1 + 1e-12)
    assert not {"target", "certificate"} & set(result.lost)


@pytest.mark.parametrize(("target", "way"), list(product(TARGETS, UNDER_MARGIN)))
def test_the_margin_that_convert_promises_is_proved_of_the_target(tmp_path, target, way):
    activation, steps = UNDER_MARGIN[way]
    result = compiled(target, activation, 2)
    for step in steps:
        result = hardplus.convert(result.model, output=tmp_path / "m", **step)
    assert hardplus.verify(tmp_path / "m").verdict == "proved"
    assert hardplus.verify(tmp_path / "m", TARGETS[target], margin=result.margin).verdict == "proved"


def test_the_bound_through_sources_holds_in_every_state(monkeypatch):
    monkeypatch.setattr("hardplus._prover.distances._QUICK_TERMS", 0)
    table = np.random.default_rng(0).normal(size=32)
    model = hardplus.compile(table).model
    for step in {"to": "hardplus", "eps": 0.05}, {"bits": 14}, {"to": "threshold"}:
        model = hardplus.convert(model, **step).model
        verdict, states = hardplus.verify(model), list(product((0, 1), repeat=5))
        assert verdict.reason == "the certificate of its source"
        assert np.abs(model.log_weight(states) - table).max() <= verdict.error_bound


def test_a_model_with_only_a_certificate_hands_that_on():
    result = hardplus.convert(hardplus.compile("adder:9", bare=True).model, to="hardplus")
    assert result.model.target is None
    assert hardplus.verify(result.model, "adder:9", eps=0.002).verdict == "proved"
    assert "certificate" in hardplus.export(result.model, "onnx").lost


def test_a_margin_that_rounding_breaks_is_no_longer_claimed():
    result = hardplus.convert(compiled("adder", "softplus", 2).model, bits=8)
    assert (result.claim, result.model.target is None) == (None, False)
    assert "margin = 2" in result.warnings[-1]
    assert "carries no claim" in hardplus.verify(result.model).warnings[-1]


def test_sources_take_little_room(tmp_path):
    model = hardplus.convert(hardplus.compile("parity:60").model, to="hardplus", eps=0.1).model
    result = hardplus.convert(model, dtype="float32", output=tmp_path / "whole")
    hardplus.convert(result.model, bare=True, output=tmp_path / "bare")
    assert hardplus.inspect(result.model).sources == 1
    assert (tmp_path / "whole").stat().st_size < 1.1 * (tmp_path / "bare").stat().st_size
