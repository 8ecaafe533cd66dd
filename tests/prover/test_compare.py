"""The checker's comparison of two models: sound on damaged ones, and strong enough for every conversion."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import oracle
import pytest
from enclosures import assert_bounds_hold, assert_enclosures_hold, bounds_if_valid, enclosures, real
from hypothesis import given, settings
from hypothesis import strategies as st
from models import far_from_zero, random_model, ring_formula, small_models

import hardplus
from hardplus import RBM
from hardplus._checker.matching import clearances
from hardplus._checker.verdict import Statement, check
from hardplus._core.claim import Claim
from hardplus._prover.restatements import as_ridge, sign_comparisons


def reordered(model, units):
    outputs = None if model.output_weights is None else model.output_weights[units]
    return replace(model, weights=model.weights[:, units], hidden_bias=model.hidden_bias[units], output_weights=outputs)


@st.composite
def damaged(draw, model):
    kind = draw(st.sampled_from(["none", "units", "weights", "hidden_bias", "visible_bias", "output_weights"]))
    if kind == "units" and model.hidden:
        units = [*range(model.hidden), draw(st.integers(0, model.hidden - 1))]
        del units[draw(st.integers(0, model.hidden))]
        return reordered(model, np.array(units[draw(st.integers(0, 1)) :], dtype=int))
    values = oracle.matrix(model) if kind == "weights" else getattr(model, kind, None)
    if values is None or not values.size:
        return model
    values = values.copy()
    place = draw(st.integers(0, values.size - 1))
    change = draw(st.sampled_from([1e-15, -1e-9, 1e-5, 0.01, -1.0, 1e9, -values.flat[place], -2 * values.flat[place]]))
    values.flat[place] += change
    return replace(model, **{kind: values})


@st.composite
def related_models(draw):
    source = draw(small_models("softplus") | small_models("hardplus"))
    kind = draw(st.sampled_from(["other", "swap", "cast", "hardplus", "threshold", "threshold"]))
    if kind == "other":
        model = random_model(
            source.visible, draw(st.integers(0, 4)), 2.0, draw(st.sampled_from(["softplus", "hardplus"]))
        )
    elif kind == "swap":
        model = replace(source, activation="softplus" if source.activation == "hardplus" else "hardplus")
    else:
        options = {"dtype": "float32"} if kind == "cast" else {"to": kind, "eps": 0.3}
        model = hardplus.convert(source, **options).model
    source = model if draw(st.integers(0, 4)) == 0 else source
    return draw(st.permutations([draw(damaged(model)), source]))


@settings(max_examples=250)
@given(related_models())
def test_every_enclosure_holds_in_every_state(models):
    assert_enclosures_hold(*models)


@pytest.mark.parametrize("name", ["weights", "hidden_bias", "output_weights"])
def test_an_enclosure_holds_whichever_number_of_a_threshold_network_is_damaged(name):
    source = RBM([[1.0], [-1.5], [0.0], [2.0]], np.zeros(4), [0.25], activation="hardplus")
    model = hardplus.convert(source, to="threshold").model
    for place in range(getattr(model, name).size):
        for change in (-8, 8):
            values = getattr(model, name).copy()
            values.flat[place] += change
            assert_enclosures_hold(replace(model, **{name: values}), source)


def test_an_enclosure_holds_for_units_that_are_only_nearly_parallel():
    source = RBM([[2.0, 1.0 - 2.0**-38], [2.0, 1.0 + 2.0**-38]], np.zeros(2), [0.0, 0.0], activation="hardplus")
    merged = RBM([[0.5, 0.75, 1.75]] * 2, np.zeros(2), np.zeros(3), activation="hardplus")
    assert_enclosures_hold(merged, source)
    assert real(enclosures(merged, source)[0].magnitude) < 1e-9


def test_an_enclosure_holds_where_only_rounding_tells_two_models_apart():
    source = RBM([[1.0]], [0.0], [0.0], activation="hardplus")
    assert_enclosures_hold(RBM([[0.1, 0.2, 0.7]], [0.0], np.zeros(3), activation="hardplus"), source)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([3.0, -3.0, 0.1, 0.7, -2.1, 1e17, -1e17]) | st.floats(-9, 9), min_size=1, max_size=8))
def test_a_clearance_is_the_least_input_up_to_rounding(numbers):
    bias, *weights = numbers
    model = RBM(np.reshape(weights, (-1, 1)), np.zeros(len(weights)), [bias])
    least = min(abs(oracle.dot(bias, weights, x)) for x in oracle.states(len(weights)))
    assert least - 1e-13 * sum(map(abs, numbers)) - 1e-300 <= Fraction(clearances(model)[0]) <= least


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["softplus", "threshold"]), st.sampled_from([0.01, 0.25, 1.0]))
def test_a_margin_proved_against_a_model_holds(data, to, margin):
    target = data.draw(st.sampled_from(["parity:3", ring_formula(4)]))
    source = hardplus.compile(target, margin=0.5, activation="hardplus", method="construct").model
    model = data.draw(damaged(hardplus.convert(source, to=to, margin=0.5).model))
    source = data.draw(damaged(source))
    statement = Statement(model, hardplus.Target.from_model(source, by_sign=True)._graph, Claim("margin", margin))
    signs = oracle.allowed_if(lambda state: oracle.log_weight(source, state) > 0)
    for proof in sign_comparisons(model, source):
        if (result := check(statement, proof)).verdict == "proved":
            oracle.assert_proof_holds(result, model, signs, margin=margin)


@settings(max_examples=40)
@given(st.data(), st.sampled_from(["softplus", "hardplus"]))
def test_the_values_by_level_hold_in_every_state(data, activation):
    weights = np.column_stack([np.full(4, 0.7), [3, 3, -9, 1], [0, 2, 0, 2], [5, -1, -1, -1]])
    model = data.draw(damaged(RBM(weights, np.ones(4), [-1, -4, -2, 0.5], activation=activation)))
    if (found := as_ridge(model)) and (bounds := bounds_if_valid(found.proof_for(model), model, found.target)):
        assert_bounds_hold(bounds, model, lambda state: found.target.terms[0].values[sum(state)])


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (random_model(50, 20), {"to": "hardplus", "eps": 0.05}),
        (random_model(50, 20, 0.05), {"to": "hardplus", "eps": 0.05}),
        (random_model(50, 20), {"to": "hardplus", "eps": 0.05, "dtype": "float32"}),
        (random_model(50, 4), {"to": "hardplus", "eps": 0.1, "method": "paper"}),
        (random_model(50, 5, 0.3), {"to": "threshold", "eps": 0.1}),
        (random_model(50, 5), {"to": "threshold", "eps": 0.1, "dtype": "float32"}),
        (random_model(50, 20, activation="hardplus"), {"to": "threshold"}),
        (far_from_zero(50, 20, "hardplus"), {"to": "softplus"}),
        (random_model(50, 20), {"bits": 12}),
        ("parity:40", {"to": "hardplus", "eps": 0.5}),
        ("adder:10", {"to": "hardplus", "eps": 0.01}),
    ],
)
def test_verify_proves_the_bound_of_a_conversion_either_way_round(source, options):
    source = hardplus.compile(source).model if isinstance(source, str) else source
    result = hardplus.convert(source, **options)
    assert hardplus.verify(result.model, source, eps=result.error_bound).verdict == "proved"
    assert hardplus.verify(source, result.model, eps=1.01 * result.error_bound).verdict == "proved"


def test_the_order_of_the_units_does_not_matter():
    source = random_model(50, 20)
    for model in (source, hardplus.convert(source, to="hardplus", eps=0.1).model):
        shuffled = reordered(model, np.random.default_rng(0).permutation(model.hidden))
        assert hardplus.verify(shuffled, source, eps=0.1).verdict == "proved"


def test_a_damaged_conversion_is_refuted(cli):
    source = random_model(50, 20)
    model = hardplus.convert(source, to="hardplus", eps=0.1).model
    hardplus.save(source, "source.safetensors")
    hardplus.save(reordered(model, np.arange(1, model.hidden)), "damaged.safetensors")
    run = cli("verify", "damaged.safetensors", "source.safetensors", "--eps", 0.1, "--json")
    assert run.code == 1
    state = run.json["counterexample"]
    assert abs(oracle.log_weight(hardplus.load("damaged.safetensors"), state) - oracle.log_weight(source, state)) > 0.1


@pytest.mark.parametrize("target", ["parity:40", ring_formula(40)])
@pytest.mark.parametrize(
    ("start", "to"), [("hardplus", "softplus"), ("hardplus", "threshold"), ("softplus", "hardplus")]
)
def test_a_kept_margin_is_verified_on_40_variables(target, start, to):
    source = hardplus.compile(target, margin=1.0, activation=start, method="construct").model
    result = hardplus.convert(source, to=to, margin=1.0)
    assert hardplus.verify(result.model, source, margin=0.5).verdict == "proved"
