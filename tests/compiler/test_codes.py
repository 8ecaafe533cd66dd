"""One of N takes ceil(log2 N) units however it is stated, and all or none takes one."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import oracle
import pytest
from problems import check_certificate, construct, constructions

import hardplus
from hardplus import Target
from hardplus._support.arguments import as_claim

CLAIMS = [{"eps": 1e-3}, {"eps": 1e-9}, {"eps": 0.3}, {"margin": 1.0}, {"margin": 0.01}]


def word(literal):
    return f"x{literal}" if literal > 0 else f"(not x{-literal})"


def total(literals, scale=1):
    return " + ".join(f"{scale} * x{each}" if each > 0 else f"{scale} * (1 - x{-each})" for each in literals)


def exclusions(literals):
    return "; ".join(f"not ({word(a)} and {word(b)})" for a, b in combinations(literals, 2))


def any_of(literals):
    return " or ".join(map(word, literals))


# For each way of stating a group, its text and the numbers of true literals that it allows.
FORMS = {
    "equation": (lambda group: f"{total(group, 2.5)} == 2.5", {1}),
    "two inequalities": (lambda group: f"1 <= {total(group)} <= 1", {1}),
    "clauses": (lambda group: f"{any_of(group)}; {exclusions(group)}", {1}),
    "repeated clauses": (lambda group: f"{exclusions(group)}; {any_of(group)}; {exclusions(group[::-1])}", {1}),
    "inequality and clause": (lambda group: f"{total(group, -3)} >= -4; {any_of(group)}", {1}),
    "inequalities on pairs": (
        lambda group: "; ".join([f"{total(group)} >= 1", *(f"{total(pair)} <= 1" for pair in combinations(group, 2))]),
        {1},
    ),
    "at most one": (lambda group: f"{total(group)} <= 1", {0, 1}),
    "exclusions": (exclusions, {0, 1}),
}


def stated(visible, *parts):
    return Target.from_expression("; ".join(parts), names=[f"x{each + 1}" for each in range(visible)])


def assert_counts_solutions(model, count):
    """Sum over the hidden states, without the library's help."""
    hidden = np.array(oracle.states(model.hidden))
    logs = np.logaddexp(0, model.visible_bias + hidden @ model.dense_weights().T).sum(axis=1)
    log_z = model.offset + np.logaddexp.reduce(logs + hidden @ model.hidden_bias)
    assert log_z == pytest.approx(math.log(count), abs=2e-3)


@pytest.mark.parametrize("size", [4, 17, 65, 100, 1000])
def test_one_of_many_meets_its_lower_bound_with_small_weights(size):
    result = hardplus.compile(f"exactly:1:{size}")
    assert result.hidden == result.lower_bound == math.ceil(math.log2(size))
    assert result.max_weight <= 24
    np.testing.assert_allclose(result.model.log_weight(np.eye(size, dtype=int)), 0, atol=1e-3)
    assert_counts_solutions(result.model, size)


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saying_it_gets_a_code_that_is_proved_again(form, tmp_path):
    text, counts = FORMS[form]
    target = stated(27, text([each if each % 3 else -each for each in range(1, 28)]))
    result = hardplus.compile(target, output=tmp_path / "model.safetensors")
    assert (result.hidden, result.lower_bound) == (5, 5)
    assert result.max_weight <= 24
    assert_counts_solutions(result.model, 27 + (0 in counts))
    assert hardplus.verify(result.path).verdict == "proved"
    assert hardplus.verify(replace(result.model, certificate=None), target).verdict == "proved"


@pytest.mark.parametrize("seed", range(32))
def test_every_plan_with_codes_is_proved_and_right(seed):
    rng, parts, groups = np.random.default_rng(seed), [], []
    solution, costs = rng.integers(2, size=7), rng.integers(-3, 4, 7) * (seed % 3 == 0)
    for form in [list(FORMS)[seed % len(FORMS)], *rng.choice(list(FORMS), rng.integers(2))]:
        variables = rng.permutation(7)[: rng.integers(4, 8)]
        group = np.where(solution[variables] == (variables == variables[0]), variables + 1, -variables - 1).tolist()
        parts.append(FORMS[form][0](group))
        groups.append((group, FORMS[form][1]))
    parts += [" + ".join(f"({cost}) * x{place + 1}" for place, cost in enumerate(costs))] * bool(costs.any())

    def function(state):
        holds = all(sum(oracle.holds(each, state) for each in group) in counts for group, counts in groups)
        return int(costs @ state) if holds else None

    target, claim = stated(7, *parts), CLAIMS[seed % len(CLAIMS)]
    models = list(constructions(target, claim, ["softplus", "hardplus"][seed // len(FORMS) % 2]))
    assert len(groups) > 1 or any("literals" in model.certificate for model in models)
    for model in (model for model in models if "literals" in model.certificate):
        result = check_certificate(model, target, as_claim(claim.get("eps"), claim.get("margin")))
        oracle.assert_proof_holds(result, model, function, **claim)


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize(
    ("values", "units"),
    [
        ("40,-3,-inf,-inf,-inf,-inf", 3),
        ("-inf,-inf,-inf,-inf,30.5,-7", 3),
        ("0,-inf,-inf,-inf,-inf,0", 1),
        ("-90,-inf,-inf,-inf,-inf,2.5", 1),
    ],
)
def test_the_allowed_counts_may_have_any_weights(values, units, claim, activation):
    result = construct(f"symmetric:{values}", activation=activation, **claim)
    assert result.hidden <= units
    levels = [None if each == "-inf" else float(each) for each in values.split(",")]
    oracle.assert_proof_holds(result, result.model, lambda state: levels[sum(state)], **claim)


def test_all_or_none_takes_one_unit():
    mixed = total([each if each % 3 else -each for each in range(1, 41)])
    table = Target.from_table(np.isin(np.arange(256), [0b01101000, 0b10010111]))
    every = stated(40, f"not ({any_of(range(1, 41))}) or not ({any_of(range(-40, 0))})")
    for target in "symmetric:0," + "-inf," * 999 + "0", stated(40, f"{mixed} in (0, 40)"), table, every:
        model = construct(target).model
        assert model.hidden == 1
        assert_counts_solutions(model, 2)


@pytest.mark.parametrize("row", [[0] * 30, [1, 0, 0] * 10, [0, 1] * 15])
def test_two_opposite_rows_take_one_unit(row):
    rows = np.array([row, row, row, np.logical_not(row)])
    model = construct(Target.from_rows(rows)).model
    assert model.hidden == 1
    np.testing.assert_allclose(model.log_weight(rows[2:]), np.log([0.75, 0.25]), atol=1e-3)
    assert_counts_solutions(model, 1)
    rows[3, 7] ^= 1
    assert hardplus.verify(model, Target.from_rows(rows)).verdict != "proved"


def test_a_table_of_one_of_many_gets_a_code():
    assert construct(Target.from_table(np.isin(np.arange(1 << 14) ^ 5, 1 << np.arange(14)))).hidden == 4


def permutation(size, first=1):
    square = np.arange(first, first + size**2).reshape(size, size)
    return [f"{total(line)} == 1" for line in [*square, *square.T]]


@pytest.mark.parametrize(
    ("visible", "parts", "units"),
    [
        (36, permutation(6), 30),
        (256, permutation(16), 2 * 16 * 4),
        (292, permutation(16) + permutation(6, 257), 2 * 16 * 4 + 30),
        # The square of the sum needs a star at every variable anyway.
        (30, [f"{total(range(1, 31))} == 1", " + ".join(f"{each} * x{each}" for each in range(1, 31)) + " == 7"], 29),
        (61, [f"{total(range(1, 61))} == 1", *(f"x61 or not x{each}" for each in range(1, 60))], 6 + 1),
    ],
)
def test_a_code_is_used_just_where_it_takes_fewer_units(visible, parts, units):
    assert construct(stated(visible, *parts)).hidden == units


def test_cliques_that_cross_are_found_among_clauses():
    square = np.arange(1, 401).reshape(20, 20)
    clauses = [[-a, -b] for line in [*square, *square.T] for a, b in combinations(line.tolist(), 2)]
    shuffled = np.random.default_rng(0).permutation(clauses).tolist()
    assert construct(Target.from_clauses(shuffled, 400)).hidden == 40 * 5


@pytest.mark.parametrize(
    ("text", "units", "solutions"),
    [
        ("c in range(300)", 9, 300),
        ("c in range(100); c <= 49", 7, 50),
        ("c in range(70); d in range(70); c != d", 77, None),
    ],
)
def test_a_one_hot_variable_gets_a_code(text, units, solutions):
    result = construct(Target.from_expression(text), encoding="one-hot")
    assert result.hidden == units
    if solutions:
        assert_counts_solutions(result.model, solutions)


def test_a_variable_with_a_cost_for_each_value_is_one_hot_by_default():
    costs = np.random.default_rng(0).normal(size=100)
    result = hardplus.compile(Target.from_table(costs, variables={"c": range(100)}))
    assert result.hidden == 7
    np.testing.assert_allclose(result.model.log_weight(np.eye(100, dtype=int)), costs, atol=1e-3)
    for condition in "x <= 600", "x % 2 == 0":
        assert Target.from_expression(f"x in range(1000); {condition}").variables[0].encoding == "binary"


def test_a_limit_that_rules_out_a_code_leaves_the_true_refusal():
    with pytest.raises(hardplus.LimitError, match="the largest that is built"):
        construct("exactly:1:20000", max_weight=10)


def test_a_hardplus_code_converts_to_softplus():
    source = construct("exactly:1:25", activation="hardplus").model
    states = np.random.default_rng(0).random((300, 25)) < np.linspace(0, 1, 300)[:, None] ** 3
    model = hardplus.convert(source, to="softplus").model
    np.testing.assert_allclose(model.log_weight(states), source.log_weight(states), rtol=0, atol=1e-3)


def test_a_code_is_not_proved_for_a_target_that_allows_two():
    model = construct("exactly:1:30").model
    clauses = [[-a, -b] for a, b in combinations(range(1, 31), 2)]
    whole, gappy = (Target.from_clauses([list(range(1, 31)), *each], 30) for each in (clauses, clauses[1:]))
    assert hardplus.verify(model, whole).verdict == "proved"
    assert hardplus.verify(model, gappy).verdict != "proved"
