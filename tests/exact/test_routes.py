"""The choice of route, and the routes on models that are too large for brute force."""

import math
from dataclasses import replace

import numpy as np
import pytest
import structures
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import constructed
from scipy import sparse
from structures import counting, dense, number_of, side_by_side, symmetric, thinned

import hardplus
from hardplus import RBM
from hardplus._exact import branch_and_bound, buckets, elimination, ordering


def lattice(rows, columns, seed=0):
    """A hidden unit on each edge of a grid, and ln Z by a transfer matrix over its rows."""
    rng, index = np.random.default_rng(seed), np.arange(rows * columns).reshape(rows, columns)
    ends = np.hstack([[index[:, :-1].ravel(), index[:, 1:].ravel()], [index[:-1].ravel(), index[1:].ravel()]])
    entries, bias = rng.normal(0, 2, ends.shape), rng.normal(size=ends.shape[1])
    weights = sparse.csc_array((entries.ravel(), (ends.ravel(), np.tile(np.arange(len(bias)), 2))))
    bits = np.arange(1 << columns)[:, None] >> np.arange(columns) & 1
    logs = np.zeros(len(bits))
    for row in range(rows):
        step = np.zeros((len(bits), len(bits)))
        for unit in np.flatnonzero(ends[1] // columns == row):
            first, second = entries[:, unit, None] * bits[:, ends[:, unit] % columns].T
            step += np.logaddexp(
                0, (first if ends[0, unit] // columns == row else first[:, None]) + second + bias[unit]
            )
        logs = np.logaddexp.reduce(logs[:, None] + step, axis=0)
    return RBM(weights, np.zeros(rows * columns), bias), np.logaddexp.reduce(logs) - columns * math.log(2)


@pytest.mark.parametrize(
    ("build", "method"),
    [
        (lambda: dense(200, 12, 1), "enumerate"),
        (lambda: side_by_side(dense(200, 12, 1), dense(90, 0, 1), dense(0, 90, 1)), "enumerate"),
        (lambda: side_by_side(*(dense(9, 9, 1, seed) for seed in range(9))), "components"),
        (lambda: replace(dense(90, 90, 1), weights=np.zeros((90, 90))), "components"),
        (lambda: lattice(20, 4)[0], "eliminate"),
        (lambda: symmetric(40, 1), "symmetric"),
        (lambda: counting(70, 1), "symmetric"),
    ],
)
def test_auto_finds_the_structure_in_shuffled_weights(build, method):
    model, rng = build(), np.random.default_rng(0)
    rows, columns = rng.permutation(model.visible), rng.permutation(model.hidden)
    weights = model.dense_weights()[rows][:, columns]
    shuffled = RBM(weights, model.visible_bias[rows], model.hidden_bias[columns], model.offset)
    original, result = hardplus.marginals(model), hardplus.marginals(shuffled)
    assert result.log_z.method == method
    assert result.log_z.value == pytest.approx(original.log_z.value, abs=1e-10)
    np.testing.assert_allclose(result.visible, original.visible[rows], atol=1e-11)
    np.testing.assert_allclose(result.hidden, original.hidden[columns], atol=1e-11)


@settings(max_examples=60)
@given(
    st.integers(0, 8), st.integers(0, 8), st.sampled_from([0.1, 3, 1e5]), st.floats(0, 1), st.integers(0, 99), st.data()
)
def test_any_small_model_on_any_route(visible, hidden, scale, share, seed, data):
    model = thinned(visible, hidden, scale, share, seed)
    fixed = data.draw(st.dictionaries(st.sampled_from(model.names), st.integers(0, 1))) if visible else {}
    truth = structures.truth(model, fixed)
    for method in ("auto", "enumerate", "eliminate"):
        result = hardplus.marginals(model, given=fixed, method=method)
        assert result.log_z.value == pytest.approx(float(truth.log_z), rel=1e-12, abs=1e-11)
        np.testing.assert_allclose(np.r_[result.visible, result.hidden], np.r_[truth.visible, truth.hidden], atol=1e-11)
        state = hardplus.mode(model, given=fixed, method=method).state
        assert truth.log_probabilities[number_of(state)] >= truth.log_probabilities.max() - 1e-10


@pytest.mark.parametrize("field", ["weights", "visible_bias", "hidden_bias"])
@pytest.mark.parametrize("position", [1, 3, -1])
def test_one_ulp_of_asymmetry_is_no_symmetry(field, position):
    model = symmetric(6, 1)
    values = np.array(getattr(model, field))
    values.flat[position] = np.nextafter(values.flat[position], 9)
    with pytest.raises(hardplus.InputError, match="symmetric does not apply"):
        hardplus.log_z(replace(model, **{field: values}), method="symmetric")


def test_a_ring_is_not_symmetric_though_all_its_units_look_alike():
    ring = RBM(np.eye(6) + np.roll(np.eye(6), 1, axis=0), np.zeros(6), np.zeros(6))
    with pytest.raises(hardplus.InputError, match="symmetric does not apply"):
        hardplus.log_z(ring, method="symmetric")


@pytest.mark.parametrize(
    ("name", "solutions", "with_first_on"),
    [
        ("parity:1000", 2**999, 2**998),
        ("exactly:300:1000", math.comb(1000, 300), math.comb(999, 299)),
        ("exactly:20:90", math.comb(90, 20), math.comb(89, 19)),
        ("majority:101", 2**100, 2**99 + math.comb(100, 50) // 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compiled_symmetric_models_count_their_solutions(name, solutions, with_first_on):
    model = constructed(name, eps=1e-5)
    result = hardplus.marginals(model)
    assert (result.log_z.method, result.log_z.value) == ("symmetric", pytest.approx(math.log(solutions), abs=2e-5))
    np.testing.assert_allclose(result.visible, with_first_on / solutions, atol=3e-5)
    assert hardplus.log_z(model, given="x1=1").value == pytest.approx(math.log(with_first_on), abs=1e-4)
    assert model.log_weight(hardplus.mode(model).state) == pytest.approx(0, abs=1e-5)


def test_a_long_lattice_does_not_drift():
    model, truth = lattice(300, 4)
    assert hardplus.log_z(model).value == pytest.approx(truth, rel=1e-14)


def test_a_square_lattice_is_swept_at_its_own_width():
    index = np.arange(289).reshape(17, 17)
    graph = {node: set() for node in range(289)}
    for one, other in zip(
        np.r_[index[:-1].flat, index.T[:-1].flat], np.r_[index[1:].flat, index.T[1:].flat], strict=True
    ):
        graph[int(one)].add(int(other))
        graph[int(other)].add(int(one))
    order = ordering.find_order(graph, [2] * len(graph), math.inf)
    assert (order.width, order.cutset) == (17, ())


@pytest.fixture
def slack(monkeypatch):
    """Make a mode by elimination treat saturated units as hardplus, as it does for wide models."""
    monkeypatch.setattr(elimination, "_SURE_SECONDS", 0)
    monkeypatch.setattr(elimination, "_SURE_FACTOR", 1e-3)


@pytest.mark.usefixtures("slack")
@pytest.mark.parametrize("roots", [0, 6], ids=["whole stars", "expanded stars"])
@pytest.mark.parametrize("largest_table", [2, 24])
@pytest.mark.parametrize("seed", range(3))
def test_near_ties_are_settled_by_the_tails(seed, roots, largest_table, monkeypatch):
    monkeypatch.setattr(elimination, "_MAX_ROOTS", roots)
    for name in ("_LARGEST_TABLE", "_CACHED_TABLE"):
        monkeypatch.setattr(ordering, name, largest_table)
    rng = np.random.default_rng(seed)
    clauses = [(rng.choice(9, 3, replace=False) + 1) * rng.choice([-1, 1], 3) for _ in range(14)]
    model = constructed(hardplus.Target.from_clauses(clauses, 9), eps=0.05)
    logs = structures.truth(model).log_probabilities
    assert np.count_nonzero(logs > logs.max() - 0.05) > 20
    result = hardplus.mode(model, method="eliminate")
    assert result.exact
    assert logs[number_of(result.state)] >= logs.max() - 1e-12

    monkeypatch.setattr(buckets, "_MAX_TIES", 1)
    rough = hardplus.mode(model, method="eliminate")
    assert logs.max() - logs[number_of(rough.state)] <= rough.error_bound + 1e-12
    assert rough.error_bound < 0.1
    assert not rough.exact


@pytest.mark.parametrize("scale", [0.02, 0.3, 2, 40])
def test_the_search_finds_the_mode_from_a_poor_start(scale, monkeypatch):
    for name, value in {"_MOST_CLIMBS": 1, "_CLIMB_STEPS": 1, "_UNITS_A_TASK": 4, "_LEAST_SECONDS": 0}.items():
        monkeypatch.setattr(branch_and_bound, name, value)
    for seed in range(8):
        model = dense(13, 6, scale, seed)
        if seed % 2:
            # Equal weights and centred units make many ties.
            weights = scale * np.sign(model.weights)
            model = hardplus.RBM(weights, -weights.sum(axis=1) / 2, -weights.sum(axis=0) / 2)
        result, logs = hardplus.mode(model), structures.truth(model).log_probabilities
        assert "search" in result.route
        assert result.exact
        assert logs[number_of(result.state)] >= logs.max() - 1e-10


def test_a_search_stops_at_the_time_limit():
    with pytest.raises(hardplus.LimitError, match=r"not found in 0\.5 s"):
        hardplus.mode(dense(784, 16, 0.01), time_limit=0.5, threads=1)


def test_a_huge_offset_and_huge_parts_cost_no_accuracy():
    parts = [dense(5, 6, 1e12, seed) for seed in range(2)] + [dense(3, 3, 1)]
    model = side_by_side(*parts)
    truth = structures.truth(model)
    np.testing.assert_allclose(hardplus.marginals(replace(model, offset=1e30)).visible, truth.visible, atol=1e-12)
    centred = replace(model, offset=model.offset - float(truth.log_z))
    assert abs(hardplus.log_z(centred).value - (truth.log_z - model.offset + centred.offset)) < 1e-11


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "eliminate"}, hardplus.LimitError, "out of reach by elimination"),
        ({"method": "guess"}, hardplus.InputError, "auto, enumerate"),
        ({"method": "ais"}, hardplus.InputError, "ais estimates log Z"),
        ({"device": "tpu"}, hardplus.InputError, "cpu, cuda"),
        ({"workers": 0}, hardplus.InputError, "workers must be"),
        ({"workers": 1, "scheduler": "tcp://127.0.0.1:1"}, hardplus.InputError, "only one"),
        ({"given": "x0=1"}, hardplus.InputError, "'x0', which is no visible unit"),
        ({"given": {0: 1}}, hardplus.InputError, "no visible unit"),
        ({"given": "x1=2"}, hardplus.InputError, "0 or 1"),
        ({"given": {"x1": 0.5}}, hardplus.InputError, "0 or 1"),
        ({"given": "x1=1,x1=0"}, hardplus.InputError, "both 0 and 1"),
        ({"given": "x1=1,x2"}, hardplus.InputError, "must look like"),
        ({"given": ["x1"]}, hardplus.InputError, "an entry for each"),
        ({}, hardplus.LimitError, "out of reach.*hardplus sample"),
    ],
)
@pytest.mark.parametrize("query", [hardplus.marginals, hardplus.mode])
def test_refusals_name_the_cause(query, options, error, message):
    with pytest.raises(error, match=message):
        query(dense(100, 100, 1), **options)


def test_rows_must_agree_with_what_is_given():
    with pytest.raises(hardplus.InputError, match="row 2 has x2=0"):
        hardplus.score(dense(2, 2, 1), [[0, 1], [1, 0]], given="x2=1")


def test_the_commands_take_names(cli):
    model = replace(dense(3, 2, 1), names=["carry in", "b[0]", "sum"])
    hardplus.save(model, "m")
    truth, fixed = structures.truth(model, {"carry in": 1, "sum": 0}), ["--given", "carry in=1", "--given", "sum = 0"]
    assert cli("logz", "m", *fixed, "--json").json["log_z"] == pytest.approx(float(truth.log_z))
    result = cli("marginals", "m", *fixed, "--json").json
    assert (result["visible"], result["hidden"]) == (pytest.approx(truth.visible), pytest.approx(truth.hidden))
    best = cli("mode", "m", *fixed, "--json").json
    assert number_of(np.array(best["state"])) == truth.log_probabilities.argmax()
    assert best["log_weight"] == pytest.approx(model.log_weight(best["state"]))
    assert f"p(b[0]=1)      {truth.visible[1]:.9f}" in cli("marginals", "m", *fixed).out
    assert "carry in" in cli("mode", "m", *fixed).out
    assert cli("mode", "m", "--given", "carry=1").code == 2


def test_an_estimate_says_that_it_is_one(cli):
    model, rows = dense(8, 6, 0.5), np.array([[1, 0, 0, 1, 1, 0, 1, 0], [1, 1, 0, 0, 0, 0, 1, 1]])
    hardplus.save(model, "m")
    np.save("rows.npy", rows)
    truth = structures.truth(model, {"x1": 1})
    result = cli(
        "score", "m", "rows.npy", "--given", "x1=1", "--method", "ais", "--time-limit", 0.2, "--seed", 0, "--json"
    ).json
    assert (result["method"], result["exact"]) == ("ais", False)
    assert result["interval"][0] < truth.log_probabilities[number_of(rows)].mean() < result["interval"][1]
    assert result["log_z_interval"][0] < truth.log_z < result["log_z_interval"][1]
    assert "an estimate with a 95% interval" in cli("logz", "m", "--method", "ais", "--time-limit", 0.2).out
