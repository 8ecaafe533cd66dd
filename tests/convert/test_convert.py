"""Conversions, against brute force."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import oracle
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from models import far_from_zero, random_model, ring_formula, small_models
from scipy import sparse

import hardplus
from hardplus import RBM
from hardplus._convert.paper import paper_units
from hardplus._prover import distances


def true_error(model, source):
    return max(abs(oracle.log_weight(model, x) - oracle.log_weight(source, x)) for x in oracle.states(model.visible))


def sampled_error(model, source):
    random = np.random.default_rng(0)
    states = random.random((200, model.visible)) < random.random((200, 1))
    return np.abs(model.log_weight(states) - source.log_weight(states)).max()


def in_plain_floats(model, states, dtype=np.float64):
    weights, biases, outputs = (
        a.astype(dtype) for a in (oracle.matrix(model), model.hidden_bias, model.output_weights)
    )
    states = np.array(states, dtype=dtype)
    return model.offset + states @ model.visible_bias + (states @ weights + biases > 0) @ outputs.astype(np.float64)


@pytest.fixture
def unvisited(monkeypatch):
    """Treats small models like large ones, whose error can only be bounded unit by unit."""
    monkeypatch.setattr(distances, "_QUICK_TERMS", 0)


@settings(max_examples=80)
@given(
    small_models("softplus"),
    st.sampled_from(["hardplus", "threshold"]),
    st.sampled_from([("auto", 0.02), ("auto", 3.0), ("tangent", 0.3), ("paper", 0.7)]),
    st.sampled_from([None, "float32"]),
)
def test_softplus_converts_within_its_bound(unvisited, source, to, how, dtype):
    result = hardplus.convert(source, to=to, method=how[0], eps=how[1], dtype=dtype)
    assert result.model.activation == to
    assert true_error(result.model, source) <= result.error_bound <= how[1]


@settings(max_examples=60)
@given(small_models("hardplus"))
def test_thresholds_are_few_and_exact_in_plain_floats(unvisited, source):
    result = hardplus.convert(source, to="threshold")
    states = oracle.states(source.visible)
    assert result.model.hidden <= source.hidden * (source.visible + 1)
    assert true_error(result.model, source) <= result.error_bound <= 1e-10
    assert in_plain_floats(result.model, states).tolist() == [oracle.log_weight(result.model, x) for x in states]


@settings(max_examples=60)
@given(
    small_models("softplus") | small_models("hardplus"),
    st.sampled_from([{"dtype": "float32"}, {"dtype": "float16"}, {"bits": 2}, {"bits": 8, "dtype": "float32"}]),
    st.sampled_from(["kept", "to thresholds", "of thresholds"]),
)
def test_rounding_stays_within_its_bound(unvisited, source, rounding, how):
    source = source if how == "kept" else replace(source, activation="hardplus")
    source = hardplus.convert(source, to="threshold").model if how == "of thresholds" else source
    result = hardplus.convert(source, to="threshold" if how == "to thresholds" else None, **rounding)
    assert true_error(result.model, source) <= result.error_bound
    for name, step in (result.steps or {}).items():
        multiples = (oracle.matrix(result.model) if name == "weights" else getattr(result.model, name)) / step
        assert np.all(multiples == np.rint(multiples))
        assert np.all(np.abs(multiples) < 2 ** (rounding["bits"] - 1))


def test_a_small_model_gets_its_true_error():
    source = random_model(4, 6)
    result = hardplus.convert(source, bits=5)
    assert 0 <= result.error_bound - true_error(result.model, source) < 1e-9


@pytest.mark.parametrize("scale", [0.5, 3.0, 1e4])
def test_a_hundred_units_take_2500_at_most(scale):
    source = random_model(40, 100, scale)
    result = hardplus.convert(source, to="hardplus", eps=0.1)
    assert result.model.hidden <= 2500
    assert sampled_error(result.model, source) <= result.error_bound <= 0.1
    assert paper_units(100, 0.1) == 1_381_700


@pytest.mark.parametrize(("eps", "units"), [(0.1, 3), (0.01, 8), (1e-3, 25), (1e-4, 79), (1e-8, 7900)])
def test_one_unit_takes_about_one_over_the_root_of_eps(eps, units):
    source = random_model(300, 1, 3.0)
    result = hardplus.convert(source, to="hardplus", eps=eps)
    assert result.model.hidden <= units
    assert sampled_error(result.model, source) <= result.error_bound <= eps


def test_knots_out_of_reach_are_dropped_and_their_error_goes_to_the_others():
    busy = random_model(30, 10, 5.0)
    idle = 0.0005 * np.random.default_rng(1).normal(size=(30, 90))
    source = RBM(np.hstack([busy.weights, idle]), busy.visible_bias, [*busy.hidden_bias, *np.linspace(-9, 9, 90)])
    result = hardplus.convert(source, to="hardplus", eps=0.1)
    assert result.model.hidden <= hardplus.convert(busy, to="hardplus", eps=0.099).model.hidden <= 80
    assert sampled_error(result.model, source) <= result.error_bound <= 0.1


def test_parallel_units_share_knots_and_distant_ones_are_swapped():
    one, far = random_model(30, 1, 5.0), far_from_zero(30, 7, "softplus")
    weights = np.hstack([one.weights] * 20 + [far.weights] * 2)
    source = RBM(weights, one.visible_bias, [0.5] * 20 + [15.0] * 14)
    result = hardplus.convert(source, to="hardplus", eps=0.2)
    assert result.model.hidden <= 14 + 2 * 8
    assert sampled_error(result.model, source) <= result.error_bound <= 0.2


def test_a_vanishing_unit_beside_a_parallel_one():
    source = RBM([[1e-200, 5.0]], [0.0], [0.0, -2.0])
    result = hardplus.convert(source, to="hardplus", eps=0.01)
    assert true_error(result.model, source) <= result.error_bound <= 0.01


@pytest.mark.parametrize(("claim", "p"), [({"eps": 0.1}, 10), ({"margin": 0.5}, 4)])
def test_the_papers_method_takes_the_papers_count(claim, p):
    source = random_model(30, 3)
    result = hardplus.convert(source, to="hardplus", method="paper", **claim)
    assert result.model.hidden == 3 * (math.ceil(2 * 3 * p * math.log(3 * p)) + 1)
    assert result.model.max_weight <= source.max_weight
    assert sampled_error(result.model, source) <= result.error_bound <= 1 / p


@pytest.mark.parametrize(("start", "to"), [("softplus", "hardplus"), ("hardplus", "softplus")])
def test_units_far_from_zero_are_swapped(start, to):
    source = far_from_zero(60, 20, start)
    result = hardplus.convert(source, to=to)
    assert np.array_equal(result.model.weights, source.weights)
    assert np.array_equal(result.model.hidden_bias, source.hidden_bias)
    assert 0 < sampled_error(result.model, source) <= result.error_bound <= 20 * math.exp(-15)


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("hardplus", {"to": "softplus"}),
        ("hardplus", {"to": "softplus", "method": "scale", "dtype": "float32"}),
        ("hardplus", {"to": "threshold"}),
        ("softplus", {"to": "hardplus", "method": "paper"}),
        ("softplus", {"to": "threshold"}),
    ],
)
def test_half_the_margin_is_kept(unvisited, start, options):
    source = hardplus.compile("parity:4", margin=0.5, activation=start, method="construct").model
    result = hardplus.convert(source, margin=0.5, **options)
    assert oracle.least_margin(result.model, oracle.named("parity:4")) >= result.margin >= 0.25
    assert true_error(result.model, source) <= result.error_bound
    if options["to"] == "softplus":
        assert np.array_equal(result.model.weights, result.scale * source.weights)
        assert result.scale > 1


@pytest.mark.parametrize("to", ["softplus", "hardplus"])
def test_a_small_function_is_recompiled(to):
    source = random_model(4, 3, activation="hardplus")
    source = source if to == "softplus" else hardplus.convert(source, to="threshold").model
    result = hardplus.convert(source, to=to, eps=1e-4)
    assert (result.model.activation, result.model.certificate) == (to, None)
    assert true_error(result.model, source) <= result.error_bound <= 1e-4


@pytest.mark.parametrize("target", ["parity:40", ring_formula(60)])
def test_a_symmetric_function_or_a_short_polynomial_is_recompiled_at_any_size(target):
    source = hardplus.compile(target, activation="hardplus", method="construct").model
    result = hardplus.convert(source, to="softplus", eps=1e-6)
    assert hardplus.verify(result.model, source, eps=1e-6).verdict == "proved"
    assert sampled_error(result.model, source) <= result.error_bound <= 1e-6


def test_rounding_is_given_room_within_eps():
    source = random_model(30, 20)
    result = hardplus.convert(source, to="hardplus", eps=0.5, bits=16)
    assert sampled_error(result.model, source) <= result.error_bound <= 0.5


def test_thresholds_in_float32_are_right_in_float32():
    source = RBM([[0.7]] * 5, np.zeros(5), [-3 * 0.7], activation="hardplus")
    result = hardplus.convert(source, to="threshold", dtype="float32")
    states = oracle.states(5)
    errors = in_plain_floats(result.model, states, np.float32) - source.log_weight(states)
    assert np.abs(errors).max() <= result.error_bound * (1 + 1e-9) < 1e-4


def test_a_large_sparse_model_stays_sparse():
    size = 2500
    ring = sparse.diags_array([np.full(size, 2.0), np.full(size - 1, -1.3)], offsets=[0, 1])
    source = RBM(ring, np.zeros(size), np.linspace(-1, 1, size))
    result = hardplus.convert(source, to="threshold", eps=200.0)
    assert sparse.issparse(result.model.weights)
    assert sampled_error(result.model, source) <= result.error_bound <= 200


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_file_stores_the_type_keeps_the_names_and_drops_the_certificate(cli, dtype):
    source = replace(hardplus.compile("parity:4", method="construct").model, names=("a", "b", "c", "d"))
    hardplus.save(source, "in.safetensors")
    run = cli("convert", "in.safetensors", "--dtype", dtype, "-o", "out.safetensors", "--json")
    stored, result = safetensors.numpy.load_file("out.safetensors"), hardplus.load("out.safetensors")
    assert {tensor.dtype.name for tensor in stored.values()} == {dtype} == {result.dtype}
    assert np.array_equal(stored["weights"], source.weights.astype(dtype))
    assert (result.names, result.certificate, run.json["hidden"]) == (source.names, None, source.hidden)
    assert 0 < true_error(result, source) <= run.json["error_bound"]
    with pytest.raises(hardplus.InputError, match="cannot store exactly"):
        RBM([[0.1]], [0.0], [0.0], dtype=dtype)


def test_each_json_key_is_an_attribute(cli):
    hardplus.save(random_model(3, 2), "m")
    printed = cli("convert", "m", "--to", "hardplus", "--bits", 12, "-o", "out", "--json").json
    result = hardplus.convert("m", to="hardplus", bits=12, output="out")
    assert printed == json.loads(json.dumps({key: getattr(result, key) for key in printed}))
    assert (result.path, result.hidden) == ("out", hardplus.load("out").hidden)


def test_saving_and_exporting_do_without_flint(tmp_path):
    script = """
import sys, hardplus
sys.modules["flint"] = None
model = hardplus.RBM([[0.1]], [0.3], [0.7], 1.0)
hardplus.save(model, "m.ising.npz"), hardplus.export("m.ising.npz", "npz")
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_with_nothing_to_change_the_model_is_written_again(cli):
    source = hardplus.compile("parity:30", output="in.safetensors").model
    run = cli("convert", "in.safetensors", "-o", "out.safetensors")
    assert run.code == 0
    assert "proven error    0\n" in run.out
    assert hardplus.load("out.safetensors").certificate == source.certificate


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("hard --to softplus --eps 0.01", 3, "40 variables are too many"),
        ("hard --to softplus --method swap", 3, "far enough from zero"),
        ("soft --to hardplus --method paper --eps 0.001", 3, f"{paper_units(100, 0.001):,} hidden units"),
        ("soft --to hardplus --eps 1e-300", 3, "too large to build"),
        ("soft --to hardplus --method paper --eps 1e-320", 3, "too large to build"),
        ("soft --bits 4 --eps 0.1", 3, "rounding to 4 bits cannot keep eps = 0.1"),
        ("huge --dtype float16", 3, "float16 cannot hold weights"),
        ("hard --to threshold --eps 1e-20", 3, "least error proven"),
        ("soft --bits 1", 2, "at least 2"),
        ("soft --bits 16 --dtype float16", 2, "12 bits at most"),
        ("soft --dtype int8", 2, "dtype must be one of"),
        ("soft --to relu", 2, "to must be one of"),
        ("soft --to hardplus --eps 1 --margin 1", 2, "not both"),
        ("hard --to softplus --method tangent", 2, "the methods are auto, paper, swap, scale, recompile"),
        ("hard --to softplus --method scale", 2, "needs a margin"),
        ("soft --format jpeg", 2, "format must be one of"),
        ("soft --bits 8 -o soft", 2, "overwrite its own source"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(cli, tmp_path, arguments, code, message):
    hardplus.save(random_model(40, 100), "soft")
    hardplus.save(random_model(40, 5, activation="hardplus"), "hard")
    hardplus.save(random_model(2, 2, 1e6), "huge")
    run = cli("convert", "-o", "out", *arguments.split())
    assert (run.code, message in run.err) == (code, True), run.err
    assert not (tmp_path / "out").exists()


def test_a_model_trained_on_mnist(corpus):
    source = hardplus.load(corpus / "rbm" / "cd25_500.npz")
    result = hardplus.convert(source, to="hardplus", eps=1.0)
    assert result.model.hidden <= 500 * 18
    assert sampled_error(result.model, source) <= result.error_bound <= 1


def test_a_kept_margin_comes_with_its_condition():
    result = hardplus.convert(hardplus.compile("ip:2", margin=2).model, to="hardplus", margin=50)
    assert "only in states where the source has margin = 50" in result.notes[0]
