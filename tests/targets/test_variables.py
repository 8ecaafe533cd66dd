"""Integers and categories in every encoding, against brute force over their values."""

import itertools
import math
import pickle
import random

import dimod
import numpy as np
import pytest

import hardplus
from hardplus import InputError, Target, load_target
from hardplus._core.arrays import numbered_states

ENCODINGS = ("binary", "one-hot", "domain-wall")
DOMAINS = {
    "x": range(-2, 3),
    "y": range(1, 4),
    "z": (0, 3, 4),
    "k": (5,),
    "b": (0, 1),
    "c": ("red", "green", "blue"),
    "d": ("blue", "red"),
}


def code(variable, value):
    """Written out from the manual."""
    index, width = list(variable.values).index(value), len(variable.units)
    if variable.encoding == "binary":
        return [index // 2**place % 2 for place in range(width)]
    return [int(index == place if variable.encoding == "one-hot" else place < index) for place in range(width)]


def state_of(target, values):
    state = np.zeros(target.visible, dtype=np.uint8)
    for variable in target.variables:
        state[list(variable.units)] = code(variable, values[variable.label])
    return state


def assert_means(target, domains, function):
    """`function` gives each assignment its exact log-weight, or None."""
    assert {each.label: sorted(each.values) for each in target.variables} == {k: sorted(v) for k, v in domains.items()}
    cases = [dict(zip(domains, values, strict=True)) for values in itertools.product(*domains.values())]
    states, expected = np.array([state_of(target, case) for case in cases]), list(map(function, cases))
    assert target.log_weight(states) == pytest.approx([-math.inf if f is None else float(f) for f in expected])
    if target.visible <= 14:
        allowed = target.log_weight(numbered_states(0, 1 << target.visible, target.visible)) > -np.inf
        assert allowed.sum() == sum(f is not None for f in expected)
    return states, expected


def random_number(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "z", "k", "b", "2"])
    p, q, truth = random_number(rng, depth - 1), random_number(rng, rng.randrange(depth)), random_truth(rng, depth - 1)
    forms = [f"{p} + {q}", f"{p} - 2 * {q}", f"{p} * {q}", f"{p} ** 2", f"abs({p} - {q})", f"min({p}, {q})", f"{p} % 2"]
    return f"({rng.choice([*forms, f'{p} // y', f'{p} % 3', f'{p} if {truth} else {q}', f'3 * {truth}', '2 ** y'])})"


def random_truth(rng, depth):
    if depth == 0:
        words = ["c == 'red'", "'blue' != c", "c != d", "c == d", "c in ('red', 'blue')", "d not in ['red']"]
        return f"({rng.choice([*words, 'b == 1', 'x <= 0', 'x != y', 'z in (0, 4)', 'x in range(-1, 2)', 'k == 5'])})"
    p, q = (random_number(rng, rng.randrange(depth + 1)) for _ in range(2))
    s, t = random_truth(rng, depth - 1), random_truth(rng, rng.randrange(depth))
    relations = [f"{p} {relation} {q}" for relation in ("<", "<=", "==", "!=")]
    logic = [f"{s} and {t}", f"{s} or {t}", f"not {s}", f"{s} ^ {t}", f"{s} == {t}", f"{s} + {t} <= 1"]
    return f"({rng.choice([*relations, *logic, f'{p} + 1 in (1, 2, 6)', f'{p} + 1 not in range(0, 9, 2)'])})"


@pytest.mark.parametrize("most_entries", [1 << 20, 6])
@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_python(seed, most_entries, monkeypatch):
    """With few entries allowed, parts take the way that those of many values take."""
    monkeypatch.setattr("hardplus._targets.expressions.values._MAX_ENTRIES", most_entries)
    monkeypatch.setattr("hardplus._targets.expressions.values._MAX_ENTRIES_OF_SUM", min(most_entries, 4096))
    rng, done = random.Random(seed), 0
    for _ in range(30):
        weight, condition = random_number(rng, rng.randrange(3)) + " + 0", random_truth(rng, rng.randrange(3))
        used = compile(f"{weight}, {condition}", "", "eval")
        domains = {name: values for name, values in DOMAINS.items() if name in used.co_names}
        parts = [*(f"{name} in {values!r}" for name, values in domains.items()), weight]
        rng.shuffle(parts)
        encoding = {name: rng.choice([*ENCODINGS, "auto"]) for name in domains}
        try:
            target = load_target(Target.from_expression("; ".join([*parts, condition])), encoding=encoding)
        except InputError as error:
            if most_entries > 6 or not any(cause in str(error) for cause in ("table", "divides by zero")):
                raise
            continue

        def function(case, used=used):
            value, holds = eval(used, dict(case))
            return value if holds else None

        states, expected = assert_means(target, domains, function)
        assert [f for f, g in zip(target._objective.at(states), expected, strict=True) if g is not None] == [
            g for g in expected if g is not None
        ]
        done += 1
    assert done >= 15


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c in ('r', 'g'); c == 'b'", "c is never 'b': its values are r, g"),
        ("c in ('r', 'g'); c in ('r', 'b')", "never 'b'"),
        ("c in ('r', 'g'); c + 1", "no number"),
        ("c, d in ('r', 'g'); c < d", "no number"),
        ("c in ('r', 'g'); c", "no number"),
        ("c == 'r'", "c is no category; declare it"),
        ("a or x in range(2, 5)", "x is a bit; declare it"),
        ("c in (r, g)", "a word goes in quotes"),
        ("c in ('r', 'r')", "same value twice"),
        ("c in ('r, 'g')", "column"),
        ("x in range(3, 3)", "has no value"),
        ("x in ()", "from 1 to"),
        ("x in range(0.5)", "whole number"),
        ("x in range(1, 5, 0)", "step"),
        ("x in range(2**60)", r"limit of 2\^48"),
        ("x in range(3); x ^ 1", "takes bits"),
        ("x in range(3) == 1", "brackets"),
        ("x in 3", "expected range"),
    ],
)
def test_a_bad_declaration_or_use_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Target.from_expression(text)


@pytest.mark.parametrize("encoding", [*ENCODINGS, "auto"])
def test_dimod_s_integers_and_discretes_mean_what_dimod_says(encoding, write):
    model = dimod.ConstrainedQuadraticModel()
    x, y = dimod.Integer(0, lower_bound=-2, upper_bound=2), dimod.Integer(("y", 1), lower_bound=1, upper_bound=4)
    s, r = dimod.Spin("s"), dimod.Binary("r")
    model.set_objective(x * x - 0.5 * x * y + 2 * s * y - r + 1)
    model.add_discrete(["r", "g"], label="colour")
    model.add_constraint(x * y <= 5, label="product")
    model.add_constraint(x + y + s >= 0, label="sum")
    model.add_constraint(x - 2 * r == 0, label="soft", weight=3)

    def function(case):
        [row] = dimod.SampleSet.from_samples_cqm(case, model).data()
        return -row.energy if row.is_feasible else None

    domains = {0: range(-2, 3), ("y", 1): range(1, 5), "s": (-1, 1), "r": (0, 1), "g": (0, 1)}
    known = {
        values: function(dict(zip(domains, values, strict=True))) for values in itertools.product(*domains.values())
    }
    with model.to_file() as file:
        path = write(file.read(), "a.cqm")
    for source in model, path:
        assert_means(load_target(source, encoding=encoding), domains, lambda case: known[tuple(case.values())])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_discrete_quadratic_model_is_read(encoding):
    model, rng, sizes = dimod.DiscreteQuadraticModel(), np.random.default_rng(0), {"u": 3, 7: 5, "w": 2}
    for label, size in sizes.items():
        model.add_variable(size, label)
        model.set_linear(label, rng.normal(size=size))
    model.set_quadratic(7, "u", rng.normal(size=(5, 3)))
    model.set_quadratic(7, "w", {(4, 1): 2.0})
    model.offset = 1.5
    target = load_target(model, beta=2, encoding=encoding)
    assert_means(target, {label: range(size) for label, size in sizes.items()}, lambda case: -2 * model.energy(case))


def test_a_huge_range_is_binary():
    target = Target.from_expression("x in range(-10**12, 10**12); y in range(3); x - y >= 10**11; 1e-12 * x")
    state = np.zeros(target.visible, dtype=np.uint8)
    for x, expected in (10**11 + 2, 0.1), (10**11 + 1, -math.inf):
        for unit, bit in target._codebook.fixed_bits({"x": x, "y": 2}).items():
            state[unit] = bit
        assert target.log_weight(state) == pytest.approx(expected)
    assert target.log_weight([1] * 41 + [0, 0]) == -math.inf
    with pytest.raises(InputError, match="limit for one-hot is 10,000"):
        load_target(target, encoding="one-hot")


def test_parts_are_combined_in_one_encoding():
    first = Target.from_expression("x, y in range(5); x != y; b or x == 2")
    second = load_target(Target.from_expression("y in range(5); k in (3,); y * b + k"), encoding="domain-wall")
    both = pickle.loads(pickle.dumps(Target.combine([first, second], names=["b", "k", "y", "x"])))
    assert [(each.name, each.encoding) for each in both.variables[1:3]] == [("y", "domain-wall"), ("x", "one-hot")]

    def function(case):
        x, y, b, k = case.values()
        return y * b + k if x != y and (b or x == 2) else None

    for encoding in "auto", "binary":
        assert_means(
            load_target(both, encoding=encoding), {"x": range(5), "y": range(5), "b": (0, 1), "k": [3]}, function
        )
    for other in "x in range(4)", "x + b":
        with pytest.raises(InputError, match=r"x has the values .* in one target"):
            Target.combine([first, Target.from_expression(other)])


COLOURS = ["red", "green", "blue"]


@pytest.mark.parametrize("encoding", [*ENCODINGS, "auto"])
def test_the_builders_take_integers_and_categories(encoding):
    variables = {"x": [4, -1, 2, 0], "c": COLOURS}
    domains, table = variables | {"b": (0, 1)}, np.arange(12.0).reshape(4, 3) % 5
    table[1, 2] = -np.inf

    def entry(x, c):
        return None if (x, c) == (-1, "blue") else table[variables["x"].index(x), COLOURS.index(c)]

    def check(target, function, own=domains):
        assert_means(load_target(target, encoding=encoding), own, lambda case: function(*case.values()))

    check(Target.from_table(table, variables=variables), entry, variables)
    check(Target.from_function(lambda row: entry(*row), variables=variables), entry, variables)
    products = {("x", "x"): 0.5, ("x", "~c=red", "b"): -1, "c=blue": 3, ("x=2", "~b"): 1}

    def total(x, c, b):
        return x * x / 2 - x * (c != "red") * b + 3 * (c == "blue") + (x == 2) * (1 - b)

    check(Target.from_polynomial(products, variables=variables), total)
    check(Target.from_constraint(products, "<", 3, variables=variables), lambda *row: 0 if total(*row) < 3 else None)
    clauses = Target.from_clauses(
        [["c=red", "~x=4", "b"], ["c=red", "c=blue"]], weights=[np.inf, 2], variables=variables
    )
    check(clauses, lambda x, c, b: None if c != "red" and x == 4 and not b else -2 * (c == "green"))
    sample, shares = [(4, "red"), (0, "blue"), (4, "red")], {(4, "red"): math.log(2 / 3), (0, "blue"): math.log(1 / 3)}
    check(Target.from_rows(sample, variables=variables), lambda *row: shares.get(row), variables)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda v: Target.from_table(np.zeros((2, 3)), variables=v), r"has shape \(3, 3\)"),
        (lambda v: Target.from_polynomial({"c": 1}, variables=v), "c is a category"),
        (lambda v: Target.from_polynomial({"c=pink": 1}, variables=v), "its values are red, green, blue"),
        (lambda v: Target.from_clauses([["x"]], variables=v), "x is no bit"),
        (lambda v: Target.from_rows([(3, "red")], variables=v), "its values are 0 to 2"),
        (lambda v: Target.from_function(sum, variables={"x": range(10**9)}), "limit"),
        (lambda v: Target.from_expression("a", variables={"x": "abc"}), "range or a list"),
        (lambda v: Target.from_expression("a", variables=["x"]), "must map names"),
    ],
)
def test_a_builder_names_what_is_wrong(build, cause):
    with pytest.raises(InputError, match=cause):
        build({"x": range(3), "c": COLOURS})


@pytest.mark.parametrize("encoding", [*ENCODINGS, "auto"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_s_columns_may_be_integers_and_categories(write, separator, encoding):
    text = "Plants\n\ncolour,size,wet,count\ndark red,-1,yes,2\nnone,2,no,5\n\ndark red,-1,yes,1\nblue,0,no,4\n"
    target = load_target(write(text.replace(",", separator), "a.csv"), encoding=encoding)
    counts = {("dark red", -1, 1): 3, ("none", 2, 0): 5, ("blue", 0, 0): 4}
    domains = {"colour": ["blue", "dark red", "none"], "size": range(-1, 3), "wet": (0, 1)}
    assert_means(target, domains, lambda case: math.log(n) if (n := counts.get(tuple(case.values()))) else None)
    assert not target.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c,n\nred,3\nNA,4\n", "line 3: a value of c is missing"),
        ("c,n\nred,3\nblue\nred,5\n", "line 3: a value of n is missing"),
        ("c,p\nred,0.25\nblue,0.75\n", "line 2: p holds '0.25', which is no whole number; a column of values"),
        ("c,n\nred,3\nblue,four\nred,5\n", "line 3: n holds 'four'"),
        ("c,n\nred,3\nblue,4,7\nred,5\n", "line 3: expected 2 columns"),
        ("c,count\nred,3\nblue,4\nTotal,7\n", "line 4: 'Total' looks like a row of totals"),
        ("red,big\nblue,small\nred,small\n", "has the table no header"),
    ],
)
def test_a_bad_table_of_values_names_its_line(write, text, cause):
    with pytest.raises(InputError, match=cause):
        load_target(write(text, "a.csv"))


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("a,b\n0,1\n1,0\n2,1\n", "only because line 4 has '2'"),
        ("a\nyes\nyse\nno\n", "line 3 has 'yse'"),
        ("a,n\n0,7\n1,3\n", "'count'"),
        ("c\nRed\nred\n", "case"),
    ],
)
def test_a_doubtful_column_draws_a_warning(write, text, doubt):
    assert doubt in " ".join(load_target(write(text, "a.csv")).warnings)


PLAN = "x in range(1, 6); c in ('red', 'green', 'blue'); c == 'red' or x >= 3; x / 2 - (c == 'blue')"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_model_is_checked_in_its_own_encoding_and_no_other(encoding):
    target = Target.from_expression(PLAN)
    model = hardplus.compile(target, encoding=encoding).model
    z = sum(math.exp(x / 2 - (c == "blue")) for x in range(1, 6) for c in COLOURS if c == "red" or x >= 3)
    assert hardplus.log_z(model).value == pytest.approx(math.log(z), abs=2e-3)
    bare = hardplus.RBM(model.weights, model.visible_bias, model.hidden_bias, model.offset, names=model.names)
    for each in model, bare:
        assert hardplus.verify(each, target).verdict == "proved"
        for other in set(ENCODINGS) - {encoding}:
            with pytest.raises(InputError, match=f"the model encodes it as {encoding}"):
                hardplus.verify(each, target, encoding=other)
        for old, new in ("1, 6", "2, 7"), ("'green'", "'pink'"), ("1, 6", "1, 5"):
            with pytest.raises(InputError):
                hardplus.verify(each, Target.from_expression(PLAN.replace(old, new)))
    with pytest.raises(InputError, match="variable k differs"):
        hardplus.verify(model, Target.from_expression(f"{PLAN}; k in (7,)"))
    with pytest.raises(InputError, match="differs"):
        hardplus.verify(model, Target.from_table(np.zeros(1 << model.visible)))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_model_that_allows_an_invalid_code_is_not_proved(encoding):
    target = load_target(Target.from_expression("x in range(5)"), encoding=encoding)
    flat = hardplus.RBM(np.zeros((target.visible, 0)), np.zeros(target.visible), [], names=target.names)
    assert hardplus.verify(flat, target).verdict == "refuted"
    assert hardplus.verify(flat, target, margin=1).verdict == "refuted"


def test_a_counterexample_is_in_the_user_s_variables(cli):
    assert cli("compile", "-e", PLAN, "--encoding", "one-hot", "--evidence", "x=4", "-o", "m").code == 0
    changed = "-e", f"{PLAN} + (c == 'green')", "--evidence", "x=4"
    assert cli("verify", "m", *changed, "--json").json["values"] == {"x": 4, "c": "green"}
    assert "x=4, c=green" in cli("verify", "m", *changed).out
    assert cli("verify", "m", "--json").json["values"] is None


def test_a_word_may_hold_another_separator_and_a_number_an_exponent(write):
    target = load_target(write("c,n\nx;y,3.000e+00\nz,2\nz,2.0\n", "a.csv"))
    assert [list(each.values) for each in target.variables] == [["x;y", "z"], [2, 3]]
    [colour] = load_target(write("colour\nred\ndark red\nblue\n", "b.csv")).variables
    assert colour.values == ("blue", "dark red", "red")


def test_a_variable_named_as_a_multiplier_s_integer_is_that_integer():
    parts = [Target.from_expression("a, b in range(4); 1 < a <= b"), load_target("multiplier:2")]
    both = Target.combine(parts)
    domains = {"a": range(4), "b": range(4), "product": range(16)}
    assert_means(both, domains, lambda v: 0 if 1 < v["a"] <= v["b"] and v["a"] * v["b"] == v["product"] else None)
    assert sorted(both.names) == sorted(parts[1].names)
    with pytest.raises(InputError, match="x1 names a variable in one target and a bit in another"):
        Target.combine([Target.from_expression("x1 in range(5)"), parts[1]])


def test_a_model_of_a_sample_keeps_its_variables_and_not_its_rows(cli, write):
    write("colour,size\nred,1\nred,3\nred,3\nblue,2\ngreen,1\n", "a.csv")
    assert cli("compile", "a.csv", "-o", "m").code == cli("convert", "m", "--dtype", "float32", "-o", "n").code == 0
    assert hardplus.load("n").target is None
    sizes = cli("marginals", "n", "--given", "colour=red", "--json").json["variables"]["size"]
    assert sizes == pytest.approx({"1": 1 / 3, "2": 0, "3": 2 / 3}, abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "x != 50",
        "x in (2, 8, 9, 5 * 10**11)",
        "b or 50 - 3*x <= 0.5",
        "(x == 8) + (x > 47) == b",
        "x in range(5, 53) or b",
    ],
)
def test_conditions_on_a_huge_range_need_no_table(text):
    values = range(-1, 10**12, 3)
    target = Target.from_expression(f"x in {values}; b in range(2); {text}; 2 * (x < 11)")
    for x, b in itertools.product([*values[:25], 5 * 10**11, values[-1]], (0, 1)):
        index = values.index(x)
        state = [index >> place & 1 for place in range(target.visible - 1)] + [b]
        assert target.log_weight(state) == (2 * (x < 11) if eval(text, {"x": x, "b": b}) else -math.inf)


def test_a_declaration_may_follow_its_use_and_stand_beside_conditions():
    target = Target.from_expression("x / (2 in (1, 2)); x > 1 and x in [3, 1, 2] and x not in range(3, 9)")
    assert_means(target, {"x": range(1, 4)}, lambda case: 2 if case["x"] == 2 else None)
