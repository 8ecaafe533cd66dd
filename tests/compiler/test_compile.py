"""Compiled models against brute force, and their sizes."""

import json
import math

import numpy as np
import oracle
import pytest
from hypothesis import given
from problems import (
    ACTIVATIONS,
    activations,
    claims,
    construct,
    constructions,
    formula_problem,
    problems,
    random_cubes,
    random_values,
    symmetric_name,
)

import hardplus
from hardplus import Target
from hardplus._api import compiling
from hardplus._prover import witness


@given(problems, claims, activations)
def test_a_compiled_model_meets_its_claim(problem, claim, activation):
    result = construct(problem.target, activation=activation, **claim)
    assert result.model.activation == activation
    assert not result.conditional
    oracle.assert_proof_holds(result, result.model, problem.function, **claim)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("claim", [{"eps": 1e-6}, {"margin": 2.0}])
@pytest.mark.parametrize(
    "name",
    [
        *("parity:1", "parity:2", "parity:3", "parity:8", "majority:1", "majority:6", "majority:7"),
        *("exactly:0:0", "exactly:1:7", "exactly:4:4", "ip:1", "ip:3", "adder:1", "adder:2", "multiplier:2"),
        *("symmetric:3", "symmetric:0,0,0", "symmetric:0.1,-inf,2,-7.5,-inf,1e-3"),
    ],
)
def test_every_name_means_what_it_says(name, claim, activation):
    result = construct(name, activation=activation, **claim)
    oracle.assert_proof_holds(result, result.model, oracle.named(name), **claim)


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize("size", [*range(1, 14), 32, 101])
def test_symmetric_functions_stay_within_the_unit_count(size, activation):
    rng = np.random.default_rng(size)
    for _ in range(6):
        values = random_values(rng, size + 1)
        values[rng.integers(size + 1)] = 0.5
        result = construct(symmetric_name(values), eps=1e-6, activation=activation)
        assert result.model.hidden <= size - 1 + size // 2


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize("shape", ["parity", "rough", "parabola", "three levels"])
def test_symmetric_functions_of_1024_variables(shape, activation):
    rng, levels = np.random.default_rng(0), np.arange(1025)
    values = {
        "parity": np.where(levels % 2, 0, -np.inf),
        "rough": rng.normal(size=1025) * 1000,
        "parabola": -0.37 * (levels - 300.0) ** 2,
        "three levels": np.where(np.isin(levels, [0, 5, 1024]), 0, -np.inf),
    }[shape]
    model = construct(symmetric_name(values), eps=1e-6, activation=activation).model
    assert model.hidden <= 1535

    built = model.log_weight(rng.permuted(np.tri(1025, 1024, -1), axis=1))
    allowed = np.isfinite(values)
    assert np.abs(built - values)[allowed].max() <= 1e-6
    masses = built + [math.log(math.comb(1024, level)) for level in levels]
    assert np.logaddexp.reduce(masses[~allowed], initial=-np.inf) - np.logaddexp.reduce(masses) <= math.log(1e-6)


def test_the_symmetric_construction_is_exact_whatever_the_eps():
    name = "symmetric:1,-2,0.5,3,3,-1,0,2"
    assert oracle.error(construct(name, eps=0.1).model, oracle.named(name)) < 1e-11


def test_symmetry_is_recognised_in_a_table_despite_rounding():
    rng = np.random.default_rng(0)
    values = rng.normal(size=13)[np.sum(oracle.states(12), axis=1)] + 1e-14 * rng.normal(size=4096)
    model = construct(Target.from_table(values.reshape((2,) * 12))).model
    assert model.hidden <= 17
    np.testing.assert_allclose(model.log_weight(oracle.states(12)), values, rtol=0, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_table_of_a_quadratic_takes_a_vertex_cover(dtype):
    states = np.array(oracle.states(12))
    values = np.einsum("si,ij,sj->s", states, np.random.default_rng(0).normal(size=(12, 12)), states)
    assert construct(Target.from_table(values.astype(dtype))).model.hidden <= 11


@pytest.mark.parametrize("allowed", [[5, 777, 778, 9000, 16000], [0, 2**14 - 2]])
def test_a_sparse_table_takes_one_unit_for_each_allowed_state(allowed):
    truth = np.zeros(2**14, dtype=bool)
    truth[allowed] = True
    model = construct(Target.from_table(truth)).model
    assert model.hidden == len(allowed)
    assert hardplus.log_z(model).value == pytest.approx(math.log(len(allowed)), abs=2e-3)


def test_the_first_variable_of_a_table_is_the_most_significant():
    model = construct(Target.from_table([0.0, 1.0, 5.0, 6.0])).model
    assert model.visible_bias.tolist() == [5, 1]


@pytest.mark.parametrize(
    ("name", "options", "units"),
    [
        ("adder:4", {}, 13),
        ("multiplier:4", {}, 41),
        ("multiplier:5", {}, 69),
        ("exactly:32:64", {}, 63),
        ("majority:101", {"margin": 1}, 0),
        ("symmetric:0,0.1,0.2,0.3,0.4", {}, 0),
    ],
)
def test_known_sizes(name, options, units):
    assert construct(name, **options).model.hidden <= units


def test_formulas_like_uf20_take_at_most_62_units():
    rng = np.random.default_rng(0)
    for _ in range(15):
        planted = rng.integers(0, 2, 20)
        clauses = [row for row in random_cubes(rng, 20, 140, 3) if oracle.formula([row])(planted) is not None]
        models = constructions(Target.from_clauses(clauses[:91], 20), {"eps": 1e-3}, "softplus")
        assert min(model.hidden for model in models) <= 62


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
def test_a_wide_clause_is_never_expanded(activation):
    (clause,) = random_cubes(np.random.default_rng(0), 200, 1, 200)
    model = construct(Target.from_clauses([clause], 200), activation=activation).model
    assert model.hidden == 199
    violating = np.zeros(200, dtype=np.uint8)
    violating[[-literal - 1 for literal in clause if literal < 0]] = 1
    assert model.log_weight(violating) < math.log(1e-3)
    assert np.abs(model.log_weight(violating ^ np.eye(200, dtype=np.uint8))).max() <= 1e-3


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize("width", [4, 7, 9, 10])
def test_overlapping_wide_clauses_count_right(width, activation):
    clauses = random_cubes(np.random.default_rng(width), 10, 2**width // 2, width)
    model = construct(Target.from_clauses(clauses, 10), activation=activation).model
    allowed = np.array([oracle.formula(clauses)(state) is not None for state in oracle.states(10)])
    weights = np.exp(model.log_weight(oracle.states(10)))
    np.testing.assert_allclose(weights, allowed, atol=1.1e-3)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_wide_terms_that_differ_in_one_literal(activation):
    rng = np.random.default_rng(0)
    cubes = random_cubes(rng, 10, 30, 10)
    cubes += [[-cube[0], *cube[1:]] for cube in cubes]
    coefficients = {tuple(cube): rng.normal() * 10.0 ** rng.integers(-4, 4) for cube in cubes}
    model = construct(Target.from_polynomial(coefficients, 10), eps=1e-7, activation=activation).model
    wanted = [float(oracle.polynomial(coefficients)(state)) for state in oracle.states(10)]
    np.testing.assert_allclose(model.log_weight(oracle.states(10)), wanted, rtol=0, atol=1e-7)


def test_a_long_adder_checks_carries_across_its_blocks():
    model, rng = construct("adder:40").model, np.random.default_rng(0)
    for a, b, carry in [(2**40 - 1, 0, 1), (2**40 - 1, 2**40 - 1, 1), *rng.integers(0, [2**40, 2**40, 2], (20, 3))]:
        fields = ((a, 40), (b, 40), (carry, 1), (a + b + carry, 41))
        state = np.array([value >> bit & 1 for value, bits in fields for bit in range(bits)])
        assert abs(model.log_weight(state)) <= 1e-3
        assert model.log_weight(state ^ np.eye(122, dtype=int)).max() < -122 * math.log(2)


def test_a_large_formula_gets_sparse_weights():
    clauses = random_cubes(np.random.default_rng(0), 1500, 3000, 3)
    result = construct(Target.from_clauses(clauses, 1500))
    assert hardplus.inspect(result.model).sparse
    assert (result.verdict, result.conditional) == ("proved", False)


@pytest.mark.parametrize(
    "target",
    [
        "symmetric:-inf,-inf",
        Target.from_table([False, False]),
        Target.from_clauses([[1], [-1]], 1),
        Target.from_clauses([[]], 1),
        formula_problem(3, [], [[1, 2], [2, 3], [1, 3]]).target,
    ],
)
def test_an_unsatisfiable_target_is_bad_input(target):
    with pytest.raises(hardplus.InputError, match="unsatisfiable"):
        construct(target)


def test_the_claim_is_conditional_when_the_search_for_a_solution_gives_up(monkeypatch):
    monkeypatch.setattr(witness, "_MAX_CONFLICTS", 10)
    holes = [[10 * pigeon + hole + 1 for hole in range(10)] for pigeon in range(11)]
    apart = [[-a, -b] for column in zip(*holes, strict=True) for a in column for b in column if a < b]
    result = construct(Target.from_clauses(holes + apart, 110))
    assert (result.verdict, result.conditional) == ("proved", True)


@pytest.mark.parametrize(
    ("name", "eps"), [("majority:200", 1e-18), ("symmetric:0.1,0.2", 1e-20), ("symmetric:0,1e17,0.3,-1e17,7", 1e-3)]
)
def test_an_eps_beyond_float64_is_refused_with_one_that_works(name, eps):
    with pytest.raises(hardplus.PrecisionError, match="float64 cannot deliver") as refusal:
        construct(name, eps=eps)
    achievable = refusal.value.achievable_eps
    assert f"{achievable:g}" in str(refusal.value)
    assert construct(name, eps=achievable).error_bound <= achievable


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("target", "claim"),
    [
        ("symmetric:1e308,-1e308,1e308,-1e308", {}),
        (Target.from_table([1e308, -1e308, 0, 1e308]), {}),
        (Target.from_polynomial({(1, 2): -1e308, (1, 3): -1e308, (1,): -1e308}, 3), {}),
        ("parity:4", {"margin": 1.7e308}),
        ("adder:1", {"margin": 1e307}),
    ],
)
def test_overflow_is_a_limit_and_no_crash(target, claim, activation):
    with pytest.raises(hardplus.PrecisionError):
        construct(target, activation=activation, **claim)


@pytest.mark.parametrize(
    ("name", "limits"),
    [("ip:40", {}), ("parity:50000", {}), ("parity:8", {"max_units": 7}), ("ip:3", {"max_weight": 1})],
)
def test_beyond_the_limits_is_not_found(name, limits):
    with pytest.raises(hardplus.LimitError, match="not found"):
        construct(name, **limits)


def test_a_seed_fixes_the_bytes(tmp_path):
    target = Target.from_table(np.random.default_rng(0).normal(size=128))
    for name in "ab":
        construct(target, seed=7, output=tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-8] + np.float64(9).tobytes(),
        lambda data: data.replace(b"x1", b"y1"),
        lambda data: data.replace(b"series", b"seriez"),
    ],
)
def test_a_model_that_is_damaged_on_its_way_to_bytes_is_never_written(damage, tmp_path, monkeypatch):
    encode = compiling.encode_model
    monkeypatch.setattr(compiling, "encode_model", lambda model: damage(encode(model)))
    with pytest.raises(hardplus.LimitError, match="does not read back"):
        construct("parity:6", margin=1, output=tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "array", [np.arange(8.0) ** 2, np.eye(2), np.array([True, False, False, True]), np.tri(4, 3, dtype=np.uint8)]
)
def test_an_array_is_read_as_its_file_would_be(array, tmp_path):
    np.save(tmp_path / "target.npy", array)
    construct(tmp_path / "target.npy", output=tmp_path / "of_file")
    construct(array, output=tmp_path / "of_array")
    assert (tmp_path / "of_file").read_bytes() == (tmp_path / "of_array").read_bytes()


def test_threads_do_not_change_the_model(cli, tmp_path):
    for threads in (1, 3):
        assert cli("compile", "adder:2", "--threads", threads, "-o", threads).code == 0
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
    assert "threads must be" in cli("compile", "adder:2", "--threads", 0, "-o", "m").err


def test_each_json_key_is_an_attribute(cli):
    fields, result = cli("compile", "adder:2", "-o", "m", "--json").json, hardplus.compile("adder:2", output="m")
    assert fields.pop("target") == result.target.description
    assert fields == json.loads(json.dumps({key: getattr(result, key) for key in fields}))
