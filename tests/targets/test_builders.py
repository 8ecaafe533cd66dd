"""Targets built in Python, from our own builders and from dimod's models."""

import math
from fractions import Fraction

import dimod
import numpy as np
import oracle
import pytest
from meanings import assert_means, assert_means_on, ln

from hardplus import InputError, Target, load_target
from hardplus._targets.tables import free_states


def test_clauses_by_name_and_by_number():
    formula = oracle.formula([[1, -2], [2, 3]])
    named = Target.from_clauses([["z", "~y"], ["y", "x"]])
    assert named.names == ("z", "y", "x")
    mixed = Target.from_clauses([["a", -2], ["b", 3]], names=["a", "b", "c"])
    for target in named, mixed, Target.from_clauses([[1, -2], [2, 3]]):
        assert_means(target, 3, formula)


def test_weighted_clauses():
    target = Target.from_clauses([["a", "b"], ["~a"], ["~b", "~a"]], weights=[math.inf, 2, 0.5])
    assert_means(target, 2, {(0, 1): 0, (1, 0): -2, (1, 1): -2.5}.get)


def test_polynomials_and_constraints():
    polynomial = Target.from_polynomial({("a", "b"): 2, "~c": 0.5, (): 1}, names=["c", "b", "a", "unused"])
    assert_means(polynomial, 4, lambda x: 2 * x[2] * x[1] + 0.5 * (1 - x[0]) + 1)
    assert_means(Target.from_constraint({"a": 0.1, "b": 0.2}, "<", 0.3), 2, oracle.allowed_if(lambda x: not all(x)))
    assert_means(Target.from_constraint(dict.fromkeys("abc", 1 / 3), "==", 1), 3, oracle.allowed_if(all))


def test_rows_and_cubes():
    assert_means(Target.from_rows([[0, 1], [1, 1], [0, 1], [0, 1]]), 2, {(0, 1): ln(0.75), (1, 1): ln(0.25)}.get)
    assert_means(Target.from_rows([[1, 1], [1, -1], [-1, 1]], [3, -2, -math.inf]), 2, {(1, 1): 3, (1, 0): -2}.get)
    function = Target.from_cubes(["1-"], free=["-1"], names=["a", "b"])
    assert_means(function, 2, oracle.allowed_if(any))
    assert free_states(function._graph).tolist() == [False, True, False, True]


def test_combining_matches_variables_by_name():
    table = np.arange(8.0).reshape(2, 2, 2)
    parts = [
        Target.from_table(table, names=["c", "a", "b"]),
        Target.from_expression("0.1*d*a - b; d ^ ~b ^ c; d + 2*a <= 2; d or a or ~c"),
        Target.from_rows([[0, 0], [1, 0], [1, 1]], [0, 5, 7], names=["d", "b"]),
    ]

    def function(state):
        a, b, c, d = state
        allowed = (d + b + c) % 2 == 0 and d + 2 * a <= 2 and (d or a or not c) and b <= d
        return Fraction(table[c, a, b]) + Fraction(d * a, 10) - b + 5 * d + 2 * b if allowed else None

    assert Target.combine(parts).names == ("c", "a", "b", "d")
    assert_means(Target.combine(parts, names=list("abcd")), 4, function)
    assert Target.combine(parts)._graph.rounding >= parts[1]._graph.rounding > 0


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Target.from_clauses([["a", "q"]], names=["a", "b"]), "'q' is no literal: the names are a, b"),
        (lambda: Target.from_clauses([["a", 1]]), "mix"),
        (lambda: Target.from_clauses([["a", "-a"]]), "negate with one ~"),
        (lambda: Target.from_clauses(["ab"]), "sequence of literals"),
        (lambda: Target.from_clauses([[1]], weights=[1, 2]), "one weight for each"),
        (lambda: Target.from_clauses([[1]], weights=[math.nan]), "nan"),
        (lambda: Target.from_table([0, 1], names=["a", "b"]), "2 names for 1"),
        (lambda: Target.from_table([0] * 4, names=["a", "a"]), "two variables"),
        (lambda: Target.from_table([0] * 4, names={"a", "b"}), "list of strings"),
        (lambda: Target.from_constraint({"a": 1}, "=<", 1), "relation"),
        (lambda: Target.from_rows([[0, 2]]), "0 or 1"),
        (lambda: Target.from_rows([[0], [0]], [1, 2]), "rows 1 and 2"),
        (lambda: Target.from_cubes(["1-", "1"]), "one length"),
        (lambda: Target.from_expression("a + q", names=["a"]), "'q' is not among"),
        (lambda: Target.combine([Target.from_cubes([], ["1"])]), "don't-cares"),
    ],
)
def test_bad_arguments_name_their_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def as_files(model, write, **options):
    with model.to_file(**options) as file:
        return write(file.read())


def sample_of(state, labels, vartype_of):
    pairs = zip(labels, state, strict=True)
    return {label: 2 * bit - 1 if vartype_of(label) is dimod.SPIN else bit for label, bit in pairs}


def assert_agrees(target, size, function):
    assert_means_on(target, np.array(oracle.states(size), dtype=np.uint8), function)


@pytest.mark.parametrize("vartype", [dimod.BINARY, dimod.SPIN])
@pytest.mark.parametrize("labels", [range(4), ["z", 1, ("q", 2), "é"]])
def test_a_bqm_is_minus_its_energy(write, vartype, labels):
    model = dimod.generators.gnp_random_bqm(labels, 0.8, vartype, random_state=0)
    model.offset = 0.7
    single = dimod.BQM(model, dtype=np.float32)
    for source in model, as_files(model, write), as_files(model, lambda data: write(data, "old"), version=1):
        target = load_target(source, beta=0.3)
        assert target.names == tuple(map(str, model.variables))
        assert_agrees(target, 4, lambda x: -0.3 * model.energy(sample_of(x, model.variables, lambda _: vartype)))
    wide = dimod.BQM(single, dtype=np.float64)
    for source in single, as_files(single, write):
        assert_agrees(load_target(source), 4, lambda x: -wide.energy(sample_of(x, wide.variables, lambda _: vartype)))


@pytest.mark.parametrize("vartype", [dimod.BINARY, dimod.SPIN])
def test_a_polynomial_has_its_variables_sorted(vartype):
    model = dimod.BinaryPolynomial({("s10", "s2", "s1"): 1.5, ("s2", "a"): -2, ("a",): 0.25, (): 3}, vartype)
    model["s1", "s2", "s10", "a"] = 0.5
    target = load_target(model)
    assert target.names == ("a", "s1", "s2", "s10")
    assert_means(target, 4, lambda x: -model.energy(sample_of(x, target.names, lambda _: vartype)))


def test_a_cqm_with_hard_soft_and_discrete_constraints(write):
    (a, b, c, d), s = dimod.Binaries("abcd"), dimod.Spin("s")
    model = dimod.CQM()
    model.set_objective(2 * a * b - 0.5 * s * c + 1)
    model.add_constraint(0.1 * a + 0.2 * b + 0.3 * s * c <= 0.3, label=("hard", 1))
    model.add_discrete("bcd")
    model.add_constraint(d + 2 * a - s >= 2, weight=1.5, penalty="quadratic")
    model.add_constraint(0.25 * a - c * s == 0.25, weight=3.0)

    def function(state):
        sample = sample_of(state, model.variables, model.vartype)
        result = dimod.SampleSet.from_samples_cqm(sample, model).first
        return -2 * result.energy if result.is_feasible else None

    for source in model, as_files(model, write, compress=True):
        assert_agrees(load_target(source, beta=2), 5, function)


def test_what_is_not_binary_or_finite_is_refused(write):
    model = dimod.CQM()
    model.set_objective(dimod.Binary("a") + dimod.Integer("n"))
    for source in model, as_files(model, write):
        with pytest.raises(InputError, match="n is unbounded"):
            load_target(source)
    with pytest.raises(InputError, match="nan"):
        load_target(dimod.BQM({"a": math.nan}, {}, 0, "BINARY"))


def test_a_dimod_file_cut_anywhere_is_refused(write):
    model = dimod.BQM({"a": 1}, {"ab": 2}, 0, "SPIN")
    for data in as_files(model, bytes), as_files(dimod.CQM.from_bqm(model), bytes):
        for length in range(1, len(data), 11):
            with pytest.raises(InputError):
                load_target(write(data[:length], "cut.bqm"))


@pytest.mark.parametrize("forbidden", [None, -math.inf, np.float32("-inf")])
@pytest.mark.parametrize("unit", [1, 0.1, Fraction(1, 3), 2**60 + 1])
def test_a_function_of_log_weights(forbidden, unit):
    target = Target.from_function(lambda x: forbidden if x == (0, 1, 1) else unit * (4 * x[0] - x[2]), 3)
    assert_means(target, 3, lambda x: None if x == (0, 1, 1) else unit * (4 * x[0] - x[2]))
    assert target.warnings == ()


@pytest.mark.parametrize("truth", [bool, np.bool_, lambda holds: holds or None])
def test_a_function_of_truth_values(truth):
    target = Target.from_function(lambda x: truth(x[0] > x[1]), names=["a", "b"])
    assert target.names == ("a", "b")
    assert_means(target, 2, {(1, 0): 0}.get)


def test_a_function_of_0_and_1_gives_log_weights_and_says_so():
    target = Target.from_function(lambda x: x[0] ^ x[1], 2)
    assert_means(target, 2, lambda x: x[0] ^ x[1])
    assert "bool()" in target.warnings[0]


@pytest.mark.parametrize(
    ("function", "n", "cause"),
    [
        (pytest.fail, 21, "limit is n = 20"),
        (sum, None, "number of bits"),
        (sum, -1, "number of variables"),
        ([0, 1], 1, "expected a function"),
        (lambda x: x[0] and not x[1], 2, "both truth values and numbers"),
        (lambda x: math.nan if x[1] else 0, 2, r"at \(0, 1\).*finite"),
        (lambda x: math.inf, 1, "finite"),
        (lambda x: "1", 0, "one real number"),
    ],
)
def test_a_function_that_is_refused(function, n, cause):
    with pytest.raises(InputError, match=cause):
        Target.from_function(function, n)
