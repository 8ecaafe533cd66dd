"""Lower bounds: never above a model that exists, and as strong as their formulas."""

import math
from contextlib import contextmanager
from itertools import combinations
from unittest.mock import patch

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import (
    ACTIVATIONS,
    activations,
    claims,
    problems,
    random_cubes,
    random_model,
    seeds,
    symmetric_name,
    target_of,
)

import hardplus
from hardplus._bounds.entropy import _in_nats
from hardplus._bounds.listing import allowed_states
from hardplus._bounds.relaxations import Listed, Pairs, States
from hardplus._bounds.subcubes import SubCubes
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table
from hardplus._targets.tables import tabulate

SIZES = ("_TABLE", "_DENSE_TABLE", "_GIVEN_TABLE", "_GIVEN_DENSE_TABLE", "_SMALL_SUB_CUBE", "_SUB_CUBE", "_SUB_CUBES")


@contextmanager
def on_parts():
    """Makes a target of five variables count as too large to tabulate, and a matrix as too large to take whole."""
    with (
        patch.multiple("hardplus._bounds.relaxing", **dict(zip(SIZES, (4, 3, 4, 3, 3, 4, 2), strict=True))),
        patch("hardplus._bounds.rank._MOST_ENTRIES", 30),
        patch("hardplus._bounds.correlation._MOST_ENTRIES", 30),
    ):
        yield


def in_closed_form(target, **options):
    with patch("hardplus._bounds.relaxing._TABULATING_WORK", 0):
        return hardplus.bound(target, **options).bounds


def units(target, name, **options):
    return {bound.name: bound.units for bound in hardplus.bound(target, **options).bounds}[name]


def bits(size):
    return np.array(oracle.states(size), dtype=float)


def outputs(model):
    """Each unit's output in each state."""
    inputs = bits(model.visible) @ oracle.matrix(model) + model.hidden_bias
    if model.activation == "threshold":
        return (inputs > 0) * model.output_weights
    return np.logaddexp(0, inputs) if model.activation == "softplus" else np.maximum(inputs, 0)


def values_of(model):
    return model.offset + bits(model.visible) @ model.visible_bias + outputs(model).sum(axis=1)


def assert_no_bound_exceeds(model, target, **claim):
    limits = {"max_weight": model.max_weight or None, "max_output": np.abs(outputs(model)).max(initial=0) or None}
    result = hardplus.bound(target, activation=model.activation, **limits, **claim)
    with on_parts():
        other = hardplus.bound(target, activation=model.activation, **limits, **claim)
    assert max(result.lower_bound, other.lower_bound) <= model.hidden
    return result.lower_bound


def planted_model(rng, activation):
    """Random models, many with weights of one size and no tilt: those come nearest to the bounds."""
    visible, hidden, scale = rng.integers(2, 9), rng.integers(0, 5), rng.choice([0.3, 1, 3, 10])
    if rng.random() < 0.3:
        return random_model(rng, visible, hidden, scale, activation)
    weights = rng.choice([-1.0, 1.0], (visible, hidden)) * scale
    if rng.random() < 0.3:
        weights *= rng.integers(max(hidden, 1), size=(visible, 1)) == np.arange(hidden)
    biases = -weights.sum(axis=0) / 2
    if activation == "threshold":
        heights = rng.normal(size=hidden) * scale
        return hardplus.RBM(weights, np.zeros(visible), biases, activation=activation, output_weights=heights)
    return hardplus.RBM(weights, -weights.sum(axis=1) / 2, biases, activation=activation)


def planted_claim(rng, values, kind):
    """Return log-weights and free states that these values of g represent with next to nothing to spare, and how."""
    if kind == "margin":
        values = values - np.quantile(values, rng.random()) + 1e-3
        margin = np.quantile(np.abs(values), rng.choice([0, 0.2, 0.6])) * (1 - 1e-9)
        return np.where(values > -margin, 0.0, -np.inf), np.abs(values) < margin, {"margin": margin}
    eps = rng.choice([1e-9, 1e-3, 0.03, 0.3, 2.0])
    table = values + eps * 0.9999 * rng.choice([-1, 1], len(values))
    if kind == "forbidding":
        order = np.argsort(values + rng.normal(size=len(values)) * rng.choice([0, 3]))[:-1]
        shares = np.exp(values - np.logaddexp.reduce(values))
        table[order[np.cumsum(shares[order]) < eps * 0.9999]] = -np.inf
    return table, None, {"eps": eps}


def table_target(table, free):
    target = hardplus.Target.from_table(table)
    if free is None or not free.any():
        return target
    cubes = Cubes.of((2 * bits(target.visible)[free] - 1).astype(int) * np.arange(1, target.visible + 1))
    return target_of(target.visible, *target._graph.terms, free=Cases(cubes, np.zeros(len(cubes)), -np.inf))


@pytest.mark.parametrize("kind", ["values", "forbidding", "margin"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_no_bound_exceeds_a_planted_model(activation, kind):
    tight = 0
    for seed in range(settings().max_examples // 3):
        rng = np.random.default_rng(seed)
        model = planted_model(rng, activation)
        table, free, claim = planted_claim(rng, values_of(model), kind)
        if claim.get("margin", 1) > 1e-9:
            tight += assert_no_bound_exceeds(model, table_target(table, free), **claim) == model.hidden > 0
    assert tight, "bounds that never reach a planted size would pass without being tested"


@given(seeds, activations, st.sampled_from(["values", "forbidding", "margin"]))
@settings(max_examples=settings().max_examples // 2)
def test_no_closed_form_exceeds_a_planted_symmetric_model(seed, activation, kind):
    rng = np.random.default_rng(seed)
    size, hidden = int(rng.choice([3, 8, 13, 60, 400])), rng.integers(0, 5)
    slopes, heights = rng.normal(size=(2, hidden)) * rng.choice([0.3, 3, 30])
    inputs = (np.arange(size + 1)[:, None] - rng.uniform(0.3, 0.7, hidden) * size) * slopes
    acts = {"softplus": np.logaddexp(0, inputs), "hardplus": np.maximum(inputs, 0), "threshold": (inputs > 0) * heights}
    values = acts[activation].sum(axis=1) - np.arange(size + 1) * slopes.sum() * rng.random()
    if kind == "margin":
        values = values - np.median(values) + 0.1
        levels, claim = np.where(values > 0, 0, -np.inf), {"margin": np.abs(values).min() * (1 - 1e-9)}
    else:
        claim = {"eps": rng.choice([1e-6, 1e-2, 0.3])}
        levels = values + claim["eps"] * 0.999 * rng.choice([-1, 1], size + 1)
        logs = values + [math.log(math.comb(size, level)) for level in range(size + 1)]
        order, shares = np.argsort(logs), np.exp(logs - np.logaddexp.reduce(logs))
        levels[order[np.cumsum(shares[order]) < claim["eps"] * 0.999 * (kind == "forbidding")]] = -np.inf
    limits = {"max_weight": np.abs(slopes).max(initial=1e-3), "max_output": np.abs(acts[activation]).max(initial=1e-3)}
    assert hardplus.bound(symmetric_name(levels), activation=activation, **limits, **claim).lower_bound <= hidden


@given(problems, claims, activations)
@settings(max_examples=settings().max_examples // 2)
def test_no_bound_exceeds_a_compiled_model(problem, claim, activation):
    result = hardplus.compile(problem.target, activation=activation, method="construct", **claim)
    assert result.lower_bound <= result.model.hidden
    assert_no_bound_exceeds(result.model, problem.target, **claim)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("claim", [{"eps": 1e-6}, {"margin": 1e-3}])
def test_a_large_model_as_target_needs_no_more_than_itself(activation, claim):
    # Scaling keeps the signs of a hardplus or a threshold model, and gives them any margin.
    activation = activation.replace("soft", "hard") if "margin" in claim else activation
    model = random_model(np.random.default_rng(1), 40, 2, 1.0, activation)
    assert ("eps" in claim) <= hardplus.bound(model, activation=activation, **claim).lower_bound <= 2


def test_leaked_mass_may_bury_isolated_modes():
    """One unit serves a large cube and 16 isolated states, though counting those as modes would ask for five."""
    states = bits(12)
    tag, inner, rest = (part.sum(axis=1) for part in np.split(states, [2, 7], axis=1))
    target = hardplus.Target.from_table((tag == 0) | ((tag == 2) & (rest == 0) & (inner % 2 == 1)))
    # The unit switches between the cube and a smaller one, half of which is forbidden.
    weights = np.array([-200.0] * 2 + [0.0] * 5 + [30.0] * 5)
    model = hardplus.RBM(weights[:, None], [30.0] * 2 + [0.0] * 5 + [-30.0] * 5, [60.0], -60.0)
    assert hardplus.verify(model, target, eps=0.02).verdict == "proved"
    assert hardplus.bound(target, eps=0.02).lower_bound <= 1
    assert hardplus.bound(target, eps=1e-6).lower_bound >= 4


@pytest.mark.parametrize("target", ["majority:5", "majority:101", "exactly:2:2", "exactly:0:9", "ip:1"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_threshold_function_needs_no_unit_for_a_margin(target, activation):
    """Centring AND across a cut would ask for a unit: the pattern has to agree with the target's signs."""
    assert hardplus.bound(target, margin=5, max_weight=0.01, max_output=0.01, activation=activation).lower_bound == 0


def test_dont_care_states_bind_only_under_eps():
    odd = bits(6).sum(axis=1) % 2 == 1
    target = table_target(np.zeros(64), ~odd)
    assert hardplus.bound(target, margin=5, max_weight=1).lower_bound == 0
    half = table_target(np.where(odd | (bits(6)[:, 0] == 1), 0, -np.inf), bits(6)[:, 0] == 1)
    assert hardplus.bound(half, margin=5).lower_bound == 4


@pytest.mark.parametrize(
    ("target", "options", "least"),
    [
        ("parity:16", {}, 15),
        ("parity:16", {"activation": "hardplus"}, 15),
        ("parity:16", {"activation": "hardplus", "margin": 1e-6}, 15),
        ("parity:16", {"margin": 1}, 6),
        ("parity:1024", {"eps": 1e-6}, 1023),
        ("parity:1024", {}, 990),
        ("parity:1024", {"activation": "hardplus"}, 490),
        ("parity:1024", {"activation": "threshold"}, 20),
        ("parity:20000", {"eps": 1e-9}, 19999),
        ("exactly:1:100", {}, 7),
        ("exactly:50:100", {}, 97),
        ("ip:20", {"margin": 1, "max_weight": 1}, 205),
        ("ip:26", {"margin": 1, "max_weight": 1}, 1001),
        ("ip:5000", {"margin": 1, "max_weight": 1}, 2**490),
        ("ip:100", {"eps": 1e-6}, 99),
        ("ip:100", {"activation": "hardplus"}, 49),
        ("ip:10", {"activation": "hardplus"}, 5),
        ("adder:4", {}, 9),
        ("adder:7", {"activation": "hardplus", "margin": 1}, 15),
        ("multiplier:4", {}, 8),
        ("multiplier:7", {}, 14),
    ],
)
def test_known_targets(target, options, least):
    assert hardplus.bound(target, **options).lower_bound >= least


@pytest.mark.parametrize("target", ["parity:9", "exactly:4:9", "ip:4", "symmetric:0,3,-1,4,-inf,2,0,5,1"])
@pytest.mark.parametrize("claim", [{"eps": 1e-3}, {"margin": 2}])
def test_closed_forms_agree_with_the_table(target, claim):
    loaded = hardplus.load_target(target)
    closed = in_closed_form(loaded, max_weight=0.5, **claim)
    tabled = hardplus.bound(hardplus.Target.from_table(tabulate(loaded._graph)), max_weight=0.5, **claim).bounds
    closed, tabled = ({bound.name: bound.units for bound in bounds} for bounds in (closed, tabled))
    assert closed["dual total correlation"] == tabled["dual total correlation"]
    assert closed["curvature"] >= tabled["curvature"] > 0


def test_inner_product_is_known_by_its_terms_and_found_by_the_search():
    pairs = Cubes.of([(2 * index + 1, -2 * index - 2) for index in range(20)])
    renamed = target_of(45, *(Ridge(pairs, np.where(np.arange(21) % 2, -np.inf, 0.0)),))
    assert hardplus.bound(renamed, margin=1, max_weight=1).lower_bound == 205

    table = tabulate(hardplus.load_target("ip:6")._graph).reshape((2,) * 12)
    table = table.transpose([0, 6, 1, 2, 7, 3, 9, 8, 4, 5, 10, 11])
    formula = 4 * 8 * (62 / 63) / (6 * 0.01)
    assert (
        formula * 0.9 <= units(hardplus.Target.from_table(table), "spectral", margin=1, max_weight=0.01) <= formula + 1
    )


@pytest.mark.parametrize("values", [(0.0, 3.0), (0.5, 0.0), (0.0, -np.inf), (-np.inf, 2.0)])
@pytest.mark.parametrize("eps", [1e-6, 0.02])
def test_the_closed_form_for_weighted_pairs_is_near_the_tables(values, eps):
    pairs = Cubes.of([(index, index + 5) for index in range(1, 6)])
    target = target_of(10, *(Ridge(pairs, np.tile(values, 3)),))
    found = in_closed_form(target, eps=eps, max_weight=0.01)
    tabled = hardplus.bound(hardplus.Target.from_table(tabulate(target._graph)), eps=eps, max_weight=0.01).bounds
    closed, tabled = ({bound.name: bound.units for bound in bounds} for bounds in (found, tabled))
    assert abs(closed["rank"] - tabled["rank"]) <= 1
    assert closed["spectral"] == pytest.approx(tabled["spectral"], rel=0.1)
    views = (
        Pairs.of(10, np.array(values), Claim("eps", eps), 0),
        States.of(10, tabulate(target._graph), Claim("eps", eps), 0),
    )
    assert _in_nats(views[0]) == pytest.approx(_in_nats(views[1]), abs=1e-12)


def test_the_formulas_for_inner_product():
    size = 2.0**60
    options = {"margin": 0.5, "max_weight": 2, "max_output": 3}
    found = {bound.name: bound.units for bound in hardplus.bound("ip:60", **options).bounds}
    assert found["spectral"] == math.ceil(4 * 0.5 * 2**30 / (60 * 2))
    assert found["staircase"] == math.ceil(2 * 0.5 * 2**30 / (3 * (1 + 2 / math.pi * math.log(size))))
    assert found["Theorem 17"] == math.ceil(0.5 / (3 * (6 * 2**-15 + 2**-60)))
    assert found["Theorem 10"] == math.ceil(0.5 / (242 * (6 * 2**-15 + 2**-60)))
    assert 1 < found["Theorem 9"] < found["staircase"]
    assert [units(f"ip:{size}", "Theorem 10", margin=1, max_weight=1) > 1000 for size in (79, 80)] == [False, True]


@pytest.mark.parametrize("claim", [{}, {"margin": 1}])
def test_a_statement_about_most_functions_is_not_a_bound_on_this_one(claim):
    result = hardplus.bound("majority:30", **claim)
    generic = [bound for bound in result.bounds if bound.name in ("counting", "Theorem 8")]
    assert max(bound.units for bound in generic) > 10**5
    assert all(not bound.applies and "not this" in bound.assumptions for bound in generic)
    assert result.lower_bound < 30


def test_a_largest_weight_does_not_bound_output_weights():
    result = hardplus.bound("ip:40", margin=1, max_weight=1, activation="threshold")
    staircase = next(bound for bound in result.bounds if bound.name == "staircase")
    assert staircase.units > 10**5 > result.lower_bound
    assert "output weights" in staircase.assumptions
    assert hardplus.bound("ip:40", margin=1, max_output=1, activation="threshold").lower_bound == staircase.units


@pytest.mark.parametrize(
    ("activation", "coupling", "least"), [("hardplus", 0.1, 1000), ("softplus", 12, 950), ("softplus", 0.5, 27)]
)
def test_the_bound_grows_with_a_sparse_target(activation, coupling, least):
    chain = hardplus.Target.from_polynomial({(index, -index - 1): coupling for index in range(1, 3000)}, 3000)
    assert least <= hardplus.bound(chain, activation=activation).lower_bound <= 1000


@given(seeds, st.sampled_from(["softplus", "hardplus"]))
@settings(max_examples=settings().max_examples // 2)
def test_the_matching_does_not_exceed_a_planted_sparse_model(seed, activation):
    """Each unit is one term, as a table or as cubes, and other terms cancel."""
    rng = np.random.default_rng(seed)
    visible, hidden, eps, terms = 24, rng.integers(0, 9), rng.choice([1e-6, 1e-2, 0.5]), []
    for _ in range(hidden):
        scope = np.sort(rng.permutation(visible)[: rng.integers(2, 5)]) + 1
        values = outputs(random_model(rng, len(scope), 1, rng.choice([1, 30]), activation))[:, 0]
        cubes = Cubes.of(((2 * bits(len(scope)) - 1).astype(int) * scope).tolist())
        terms.append(Table(values, tuple(scope.tolist())) if rng.random() < 0.5 else Polynomial(cubes, values))
    for first, second in rng.permutation(visible)[:6].reshape(3, 2) + 1:
        terms.append(Polynomial(Cubes.of([(first, second), (first, -second)]), np.array([50.0, 50.0])))
    target = target_of(visible, *tuple(terms))
    with on_parts():
        assert units(target, "matching", eps=eps, activation=activation) <= hidden


def test_sub_cubes_bound_a_large_target():
    """A strongly coupled cluster, hidden in a chain of 3,000 variables."""
    chain = {(index, index + 1): 0.1 for index in range(1, 3000)}
    cluster = range(100, 3000, 300)
    couplings = dict.fromkeys(combinations(cluster, 2), -8.0)
    target = hardplus.Target.from_polynomial(chain | couplings, 3000)
    assert hardplus.bound(target).lower_bound >= 7


def random_terms(rng, forbidding=0.0):
    """One term of each kind, on six variables."""
    cubes = Cubes.of([*random_cubes(rng, 6, 3), *random_cubes(rng, 6, 3, 1), ()])
    numbers, whole = rng.normal(size=8), rng.integers(-2, 3, 7)
    model, values = random_model(rng, 6, 2), np.where(rng.random(8) < forbidding, -np.inf, numbers)
    return [
        *(Polynomial(cubes, numbers[:7]), Clauses(Cubes.of(random_cubes(rng, 6, 3))), Ridge(cubes, values)),
        *(Equation(cubes, whole), Inequality(cubes, whole), Table(values, (1, 3, 6))),
        *(Cases(cubes, values[:7], 0.5), ModelTerm(model), ModelTerm(model, True)),
    ]


@given(seeds)
@settings(max_examples=settings().max_examples // 4)
def test_a_sub_cube_is_a_slice_of_the_table(seed):
    rng = np.random.default_rng(seed)
    terms = random_terms(rng)
    base, kept = rng.integers(0, 2, 6).astype(np.uint8), np.sort(rng.permutation(6)[: rng.integers(1, 7)])
    face = tuple(slice(None) if axis in kept else base[axis] for axis in range(6))
    for term in terms:
        expected = tabulate(target_of(6, term)._graph).reshape((2,) * 6)[face].reshape(-1)
        np.testing.assert_allclose(SubCubes((term,), base).tabulate(kept), expected, atol=1e-12)


@given(seeds)
@settings(max_examples=settings().max_examples // 2)
def test_the_list_of_allowed_states_is_complete(seed):
    rng = np.random.default_rng(seed)
    terms = random_terms(rng, forbidding=0.3)
    target = target_of(6, *(terms[rng.integers(1, 7)], terms[rng.integers(9)]))
    table, found = tabulate(target._graph), allowed_states(target._graph)
    listed = np.full(64, -np.inf)
    if found is not None:
        listed[found[0] @ 2 ** np.arange(6)[::-1]] = found[1]
    np.testing.assert_allclose(listed, table, atol=1e-12)


@pytest.mark.parametrize("size", [9, 64, 65, 200])
def test_a_sample_needs_a_unit_for_each_doubling_of_its_isolated_rows(size, tmp_path):
    """Twenty rows stand alone. Forty more are pairs of neighbours, which differ in the last bit."""
    words = np.array([state for state in oracle.states(8) if sum(state) % 2][:40])
    rows = np.zeros((60, size), dtype=np.uint8)
    rows[:, :8], rows[40:, -1] = np.vstack([words, words[20:]]), 1
    np.save(tmp_path / "rows.npy", rows)
    found = {bound.name: bound for bound in hardplus.bound(tmp_path / "rows.npy", eps=1e-7).bounds}
    assert found["modes"].units == (5 if size > 9 else 6)
    assert found["dual total correlation"].units == math.ceil(math.log2(60) - 40 / 60)


@pytest.mark.parametrize("size", [7, 62, 63, 130])
def test_a_list_finds_the_neighbours_of_its_rows(size):
    rng = np.random.default_rng(size)
    rows = np.tile(rng.integers(2, size=size, dtype=np.uint8), (40, 1))
    rows[:, [0, 1, size // 2, -2, -1]] = rng.integers(2, size=(40, 5))
    rows = rng.permutation(np.unique(rows, axis=0))
    listed = Listed.of(size, np.append(np.zeros(len(rows)), -np.inf), Claim("eps", 0.1), 0, rows=rows)
    places = {row.tobytes(): place for place, row in enumerate(rows)}
    for variable, flip in enumerate(np.eye(size, dtype=np.uint8)):
        expected = [places.get((row ^ flip).tobytes(), len(rows)) for row in rows]
        assert listed.flipped(listed.allowed, variable).tolist() == expected


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("claim", [{"eps": 1e-4}, {"margin": 2}])
def test_a_list_of_the_allowed_states_bounds_as_well_as_the_table(activation, claim):
    rng = np.random.default_rng(3)
    target = hardplus.Target.from_table(np.where(rng.random(256) < 0.2, rng.normal(size=256), -np.inf))
    options = {"activation": activation, "max_weight": 0.1, **claim}
    tabled = hardplus.bound(target, **options).bounds
    with patch.multiple("hardplus._bounds.relaxing", **dict.fromkeys(SIZES, 2)):
        listed = hardplus.bound(target, **options).bounds
    assert all(one.units >= other.units for one, other in zip(listed, tabled, strict=True))
    assert sum(bound.applies and bound.units > 0 for bound in tabled) >= 2


@pytest.mark.parametrize(
    ("name", "least"), [("cnf/uf20-01.cnf", 3), ("pla/tms.pla", 5), ("pla/t481.pla", 8), ("uai/DBN_11.uai", 7)]
)
def test_public_files(corpus, name, least):
    assert hardplus.bound(corpus / name).lower_bound >= least


def test_an_argument_that_cannot_win_is_still_listed():
    rank = next(bound for bound in hardplus.bound("multiplier:4").bounds if bound.name == "rank")
    assert rank.units == 0
    assert "cannot beat" in rank.reason


@pytest.mark.parametrize("target", ["symmetric:0", "symmetric:0,1", "parity:1", "symmetric:1e308,-1e308,1e308", "ip:3"])
@pytest.mark.parametrize("claim", [{"eps": 1e-300}, {"eps": 1e300}, {"eps": 1}, {"margin": 1e-300}, {"margin": 1e308}])
@pytest.mark.parametrize("limit", [1e-320, 1e308])
def test_extreme_numbers_give_whole_bounds(target, claim, limit):
    for activation in ACTIVATIONS:
        result = hardplus.bound(target, activation=activation, max_weight=limit, max_output=limit, **claim)
        assert all(type(bound.units) is int and 0 <= bound.units <= 2**1000 for bound in result.bounds)


def test_compile_reports_the_bound(cli):
    assert cli("compile", "parity:16", "-o", "model.safetensors", "--json").json["lower_bound"] == 15
    assert "lower bound" in cli("compile", "parity:16", "-o", "model.safetensors").out


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["parity:16", "--max-units", 14], "at least 15 hidden units"),
        (["ip:20", "--margin", 1, "--max-weight", 1, "--max-units", 204], "correlation"),
    ],
)
def test_fewer_units_than_the_bound_are_impossible(cli, tmp_path, arguments, why):
    run = cli("compile", *arguments, "-o", "model.safetensors")
    assert run.code == 3
    assert "impossible" in run.err
    assert why in run.err
    assert not list(tmp_path.iterdir())


def test_as_many_units_as_the_bound_are_merely_not_found(cli):
    run = cli("compile", "parity:16", "--max-units", 15, "--method", "construct", "-o", "model.safetensors")
    assert run.code == 3
    assert "not found" in run.err
    assert "impossible" not in run.err


def test_the_command(cli):
    run = cli("bound", "ip:20", "--margin", 1, "--max-weight", 1, "--json")
    assert (run.code, run.json["lower_bound"]) == (0, 205)
    assert all({"name", "units", "assumptions"} <= set(bound) for bound in run.json["bounds"])
    assert all(bound["reason"].startswith("says nothing") for bound in run.json["bounds"] if not bound["units"])
    text = cli("bound", "parity:16").out
    assert "15 hidden units (softplus units, eps = 0.001, any weights)" in text
    assert "not counted" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["parity:4", "--max-weight", "0"], "max_weight"),
        (["parity:4", "--max-output", "nan"], "max_output"),
        (["parity:4", "--activation", "relu"], "activation"),
        (["parity:4", "--eps", "1", "--margin", "1"], "not both"),
        (["symmetric:-inf,-inf"], "unsatisfiable"),
    ],
)
def test_bad_input_is_named(cli, arguments, cause):
    run = cli("bound", *arguments)
    assert run.code == 2
    assert cause in run.err
