"""Expressions, against Python's own reading of the same text."""

import ast
from fractions import Fraction

import numpy as np
import pytest
from meanings import assert_means, assert_means_on

from hardplus import InputError, Target, load_target
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Polynomial, Ridge, Table


class Exactly(ast.NodeTransformer):
    """Makes numbers fractions, and logical and bitwise operators give truth values."""

    def visit_Constant(self, node):
        return node if isinstance(node.value, bool) else ast.parse(f"F('{node.value}')", mode="eval").body

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        return ast.UnaryOp(ast.Not(), node.operand) if isinstance(node.op, ast.Invert) else node

    def visit_BoolOp(self, node):
        self.generic_visit(node)
        return ast.BoolOp(node.op, [truth(value) for value in node.values])

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor):
            return ast.BinOp(truth(node.left), node.op, truth(node.right))
        return ast.BinOp(ast.Call(ast.Name("F", ast.Load()), [node.left], []), node.op, node.right)


def truth(node):
    return ast.Call(ast.Name("bool", ast.Load()), [node], [])


def meaning(text, names, is_constraint):
    code = compile(ast.fix_missing_locations(Exactly().visit(ast.parse(text, mode="eval"))), "", "eval")

    def function(state):
        value = eval(code, {"F": Fraction, **dict(zip(names, state, strict=True))})
        return (0 if value else None) if is_constraint else value

    return function


def random_bit(rng, depth, names):
    if depth == 0:
        return str(rng.choice(names))
    return (
        f"({random_truth(rng, depth, names)})" if rng.random() < 0.7 else f"(1 - {random_bit(rng, depth - 1, names)})"
    )


def random_truth(rng, depth, names):
    bits = [random_bit(rng, rng.integers(depth), names) for _ in range(rng.integers(2, 4))]
    if rng.random() < 0.6:
        text = bits[0] + "".join(
            f" {rng.choice(['&', '|', '^', '^', 'and', 'or', 'or not', '=='])} {bit}" for bit in bits[1:]
        )
        return rng.choice(["", "", "not ", "~"]) + text
    numbers = [random_number(rng, rng.integers(depth), names) for _ in bits]
    return numbers[0] + "".join(f" {rng.choice(['<', '<=', '==', '!=', '>=', '>'])} {each}" for each in numbers[1:])


def random_number(rng, depth, names):
    if depth == 0:
        return str(rng.choice([*names, *names, "1", "2", "0.1", " + ".join(names[:3]), " - ".join(names)]))
    x, y = (random_number(rng, rng.integers(depth), names) for _ in range(2))
    bit = random_bit(rng, depth - 1, names)
    forms = [f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"({x}) * ({y})", f"-{x} / 3", f"({x}) ** 2", f"-2 ** {bit}"]
    forms += [f"({x}) % 2", f"({x}) % 3", f"{x} // 2", f"abs({x})", f"max({x}, {y})", f"min({x}, 1)", f"3 * {bit}"]
    return str(rng.choice([*forms, f"({x} if {bit} else {y})"]))


@pytest.mark.parametrize("is_constraint", [False, True])
@pytest.mark.parametrize("size", [4, 12])
def test_random_expressions_agree_with_python(is_constraint, size):
    rng, names = np.random.default_rng(size), list("abcdefghijkl"[:size])
    for _ in range(150 if size == 4 else 60):
        text = random_truth(rng, 3, names) if is_constraint else "0 + " + random_number(rng, 3, names)
        target, function = Target.from_expression(text, names=names), meaning(text, names, is_constraint)
        if size == 4:
            assert_means(target, size, function)
        else:
            assert_means_on(target, rng.integers(0, 2, (40, size), dtype=np.uint8), function)


WIDE = [f"v{index}" for index in range(60)]
SUM, XOR = " + ".join(WIDE), " ^ ".join(WIDE)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("2*v0*v1 - v2", [Polynomial]),
        (f"0.5 * ({SUM}) - ({SUM} - 30)**2 / 7", [Polynomial]),
        (" * ".join(f"(1 - {name})" for name in WIDE), [Polynomial]),
        (f"3 * ({' or '.join(WIDE)})", [Polynomial]),
        (f"1.5 * ({XOR}) + v0 + abs({SUM} - 30)", [Polynomial, Ridge, Ridge]),
        (f"2 * ({SUM} >= 30)", [Ridge]),
        ("v0 + max(v1, v2 * 2)", [Polynomial, Table]),
    ],
    ids=range(7),
)
def test_a_wide_log_weight_stays_small(text, kinds):
    assert_wide(text, kinds, is_constraint=False)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (f"{SUM} == 30", [Equation]),
        (f"28 < {SUM} <= 31.5", [Inequality, Inequality]),
        (f"{SUM} != 30", [Ridge]),
        (f"({SUM}) % 3 == 1", [Ridge]),
        (f"({SUM}) % 2 == v0", [Ridge]),
        (f"{SUM} == 29 or {SUM} > 31", [Ridge]),
        (XOR, [Ridge]),
        (f"({XOR}) == (v0 & v1)", [Ridge]),
        (" ^ ".join(f"v{index} & v{index + 30}" for index in range(30)), [Ridge]),
        (f"({' or '.join(WIDE)}) and not (v0 and v1) and (v2 | ~v3)", [Clauses]),
        (" or ".join(f"v{index} and v{index + 20} and not v{index + 40}" for index in range(20)), [Cases]),
        (" + ".join(f"(v{index} ^ v{index + 1})" for index in range(59)) + " <= 29", [Inequality]),
        (f"not v0 or v1 & v2 or 0.5 * ({SUM}) < 15", [Inequality]),
        (f"not (v0 and {SUM} != 30)", [Inequality, Inequality]),
    ],
    ids=range(14),
)
def test_a_wide_constraint_stays_small(text, kinds):
    assert_wide(text, kinds, is_constraint=True)


def assert_wide(text, kinds, is_constraint):
    target = Target.from_expression(text, names=WIDE)
    assert list(map(type, target._graph.terms)) == kinds
    states = np.random.default_rng(0).integers(0, 2, (60, 60), dtype=np.uint8)
    states[0] = 0
    assert_means_on(target, states, meaning(text, WIDE, is_constraint))


def test_a_sum_may_be_longer_than_python_parses():
    target = Target.from_expression(" + ".join(f"{index}*x{index}*x{index + 1}" for index in range(5000)))
    assert_means_on(target, np.ones((1, 5001), dtype=np.uint8), lambda _: sum(range(5000)))


def test_names_come_in_order_of_first_appearance():
    target = Target.from_expression("zèle if b else a \N{MINUS SIGN} 0*ze\N{COMBINING GRAVE ACCENT}le*unused")
    assert target.names == ("zèle", "b", "a", "unused")
    assert "higher is likelier" in target.description


def test_semicolons_join_weights_and_constraints_also_in_a_file(write):
    text = "# a comment\r\n0.1*a + 0.2*b\r\n  - c;\r\n0.1*a + 0.2*b <= 0.3 AND NOT (c And a);"
    for target in Target.from_expression(text), load_target(write(text, "model.expr")):
        assert_means(target, 3, lambda x: None if x[0] and x[2] else Fraction(x[0] + 2 * x[1], 10) - x[2])


@pytest.mark.parametrize(("text", "value"), [("True", 0), ("1 > 2", None), ("1", 1), ("-2**-2", -0.25)])
def test_an_expression_without_names(text, value):
    assert_means(Target.from_expression(text), 0, lambda _: value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not the end"),
        ("a +", "not the end"),
        ("(a + b", r"'\)'"),
        ("a = 1", "equality is =="),
        ("2a", r"needs \*"),
        ("0,5*a", "decimals take a point"),
        ("a^2", r"a power is \*\*"),
        ("a + b >= 1 & c + d >= 1", "brackets"),
        ("a == 1 & b == 0", "brackets"),
        ("a + b <= 1\n-2*a", "is this line part of the constraint"),
        ("1 / (a - b)", "divides by zero"),
        ("a ** 0.5", "whole number"),
        ("a * inf", "cannot name"),
        ("1e400 * a", "range of float64"),
        ("1e99999999 * a", "range of float64"),
        ("9**9**9**9 * a", "limit"),
        ("(((9 + a)**60)**60)**60", "limit"),
        ("(" * 5000 + "a" + ")" * 5000, "limit"),
        ("-" * 5000 + "a", "limit"),
        ("a" + " % 3" * 5000, "limit"),
        ("(a < " * 40 + "b" + " < c)" * 40, "limit"),
        ("max(" + ", ".join(f"{index} * v{index}" for index in range(40)) + ")", "table over 40"),
        ("__import__('os').getcwd()", "cannot be called"),
        ("a.real", "expected an operator"),
        ("[a for a in b]", "expected a name"),
        ("lambda: a", "cannot name"),
        ("'a'", "no number"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Target.from_expression(text)
