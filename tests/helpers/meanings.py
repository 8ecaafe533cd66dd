"""Compares what a reader made with what the source says, and writes random sources of each format."""

import math
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import oracle
from problems import dimacs, random_cubes

from hardplus._core.terms import Polynomial
from hardplus._targets.tables import tabulate_terms


def stored_values(target):
    """The exact sum of the terms as stored, at each state."""
    states = oracle.states(target.visible)
    columns = []
    for term in target._graph.terms:
        if isinstance(term, Polynomial):
            pairs = [(cube, Fraction(size)) for cube, size in zip(term.cubes, term.coefficients, strict=True)]
            columns.append([total(pairs, state) for state in states])
        else:
            values = tabulate_terms([term], range(1, target.visible + 1))
            columns.append([None if value == -math.inf else Fraction(value) for value in values])
    return [None if None in values else sum(values) for values in zip(*columns, strict=True)]


def assert_means(target, visible, function):
    """The same states are forbidden, and on the others the stated rounding is true and small."""
    assert target.visible == visible
    largest = 1
    for state, stored in zip(oracle.states(visible), stored_values(target), strict=True):
        wanted = function(state)
        assert (stored is None) == (wanted is None), state
        if isinstance(wanted, mpmath.mpf):
            assert abs(oracle.real(stored) - wanted) <= target._graph.rounding, state
        elif wanted is not None:
            assert abs(stored - Fraction(wanted)) <= target._graph.rounding, state
        largest = max(largest, abs(stored or 0))
    assert target._graph.rounding <= 1e-11 * largest


def assert_means_on(target, states, function):
    wanted = [-math.inf if (value := function(tuple(state))) is None else float(value) for state in states.tolist()]
    np.testing.assert_allclose(target._graph.evaluate(states), wanted, rtol=1e-12, atol=1e-12)


def total(summands, state):
    return sum(size for cube, size in summands if all(oracle.holds(literal, state) for literal in cube))


def ln(number):
    return mpmath.log(oracle.real(number)) if number else None


def loose_cubes(rng, visible, count):
    """Lists of literals that may repeat or contradict one another."""
    sizes = rng.integers(1, 4, count)
    return [(rng.integers(1, visible + 1, size) * rng.choice([-1, 1], size)).tolist() for size in sizes]


# Each of these returns a file's text, its number of variables, and its meaning at this beta.


def random_cnf(rng, beta):
    clauses, xors = loose_cubes(rng, 5, rng.integers(0, 4)), loose_cubes(rng, 5, rng.integers(0, 3))
    return dimacs(5, clauses, xors), 5, oracle.formula(clauses, xors)


def random_wcnf(rng, beta):
    form = rng.choice(["top", "no top", "2022"])
    hard = [] if form == "no top" else [[5, 1], *random_cubes(rng, 5, rng.integers(0, 3), 3)]
    soft = [(clause, int(rng.integers(1, 99))) for clause in loose_cubes(rng, 5, rng.integers(1, 6))]
    rows = [["h" if form == "2022" else 100 + index, *clause, 0] for index, clause in enumerate(hard)]
    rows += [[weight, *clause, 0] for clause, weight in soft]
    header = {"top": f"p wcnf 5 {len(rows)} 100\n", "no top": f"p wcnf 5 {len(rows)}\n", "2022": ""}[form]
    falsified = [([-literal for literal in clause], -Fraction(beta) * weight) for clause, weight in soft]
    text = header + "".join(" ".join(map(str, row)) + "\n" for row in rows)
    return text, 5, lambda state: None if oracle.formula(hard)(state) is None else total(falsified, state)


def random_opb(rng, beta):
    def random_sum():
        return [(cube, int(rng.integers(-9, 10))) for cube in loose_cubes(rng, 5, rng.integers(1, 5))]

    def written(summands):
        products = (" ".join(f"{'~' * (each < 0)}x{abs(each)}" for each in cube) for cube, _ in summands)
        return " ".join(f"{size:+} {product}" for product, (_, size) in zip(products, summands, strict=True))

    holds = {">=": lambda x: x >= 0, "<=": lambda x: x <= 0, "=": lambda x: x == 0, ">": lambda x: x > 0}
    objective = random_sum()
    constraints = [(random_sum(), rng.choice(list(holds)), int(rng.integers(-3, 3))) for _ in range(rng.integers(3))]
    text = f"* #variable= 5 #constraint= {len(constraints)}\nmin: {written(objective)} ;\n"
    text += "".join(f"{written(left)} {relation} {right};\n" for left, relation, right in constraints)

    def function(state):
        allowed = all(holds[relation](total(left, state) - right) for left, relation, right in constraints)
        return -Fraction(beta) * total(objective, state) if allowed else None

    return text, 5, function


def pla_outputs(kind, rows, inputs, output):
    """The values that an output may take."""
    marks = [
        outs[output]
        for ins, outs in rows
        if all(mark in ("-", str(bit)) for mark, bit in zip(ins, inputs, strict=True))
    ]
    if kind == "esop":
        return {marks.count("1") % 2}
    if "r" in kind and "0" in marks:
        return {0}
    if "d" in kind and "-" in marks:
        return {0, 1}
    if "f" in kind and "1" in marks:
        return {1}
    return {0} if "r" not in kind else {1} if "f" not in kind else {0, 1}


def random_pla_rows(rng):
    kind = str(rng.choice(["f", "fd", "fr", "fdr", "r", "dr", "esop"]))
    rows = [("".join(rng.choice(list("01-"), 3)), "".join(rng.choice(list("01-~"), 2))) for _ in range(5)]
    if kind in ("fr", "fdr"):
        patterns = rng.permutation(["00-", "010", "011", "1-0", "101"])
        rows = [(pattern, outputs) for pattern, (_, outputs) in zip(patterns, rows, strict=True)]
    return f".i 3\n.o 2\n.type {kind}\n.p 5\n" + "".join(f"{a} {b}\n" for a, b in rows) + ".e\n", kind, rows


def random_pla(rng, beta):
    text, kind, rows = random_pla_rows(rng)
    return text, 5, oracle.allowed_if(lambda x: all(x[3 + k] in pla_outputs(kind, rows, x[:3], k) for k in range(2)))


def random_uai(rng, beta):
    scopes = [rng.permutation(4)[: rng.integers(0, 4)].tolist() for _ in range(3)]
    entries = ["0", "1", "0.1", "2.5E+3", "7", "1e-400", "3e435", "1.0000000000000000001", ".25"]
    tables = [{state: str(rng.choice(entries)) for state in product((0, 1), repeat=len(scope))} for scope in scopes]
    text = "MARKOV\n4\n2 2 2 2\n3\n" + "".join(" ".join(map(str, [len(scope), *scope])) + "\n" for scope in scopes)
    text += "".join(f"\n{len(table)}\n{' '.join(table.values())}\n" for table in tables)

    def function(state):
        picked = (table[tuple(state[index] for index in scope)] for scope, table in zip(scopes, tables, strict=True))
        return ln(math.prod(map(Fraction, picked)))

    return text, 4, function


def random_csv(rng, beta):
    kind = rng.choice(["sample", "count", "probability", "weight", "log_weight", "energy"] if beta == 1 else ["energy"])
    numbers = rng.choice(8, 6, replace=kind in ("sample", "count", "weight"))
    rows = [oracle.states(3)[number] for number in numbers]
    values = [str(rng.integers(9)) if kind == "count" else f"{rng.uniform(0, 3):.4f}" for _ in rows]
    separator, mark = [(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), (" ", ","), ("|", ".")][
        rng.integers(7)
    ]
    off, on = [("0", "1"), ("-1", "+1"), ("FALSE", "true"), (f"0{mark}0", f"1{mark}0")][rng.integers(4)]
    place, is_string = rng.choice([0, 3]), rng.random() < 0.3
    lines = [["state"] if is_string else ["a", "b", "c"]]
    lines += [["".join(map(str, row))] if is_string else [on if bit else off for bit in row] for row in rows]
    if kind != "sample":
        for line, value in zip(lines, [kind, *values], strict=True):
            line.insert(3 if separator == " " else place, value.replace(".", mark))

    def function(state):
        own = [Fraction(value) for row, value in zip(rows, values, strict=True) if row == state]
        if kind in ("log_weight", "energy"):
            return own[0] * (1 if kind == "log_weight" else -Fraction(beta)) if own else None
        return ln(Fraction(len(own), 6) if kind == "sample" else sum(own))

    return "".join(separator.join(line) + "\n" for line in lines), 3, function


WRITERS = {
    "cnf": random_cnf,
    "wcnf": random_wcnf,
    "opb": random_opb,
    "pla": random_pla,
    "uai": random_uai,
    "csv": random_csv,
}


def encode(target, rows):
    """The bits of rows of values, one for each of the target's variables, by the documented codes."""
    states = np.zeros((len(rows), target.visible), dtype=np.uint8)
    for state, row in zip(states, rows, strict=True):
        for variable, value in zip(target.variables, row, strict=True):
            index = variable.values.index(value)
            for place, unit in enumerate(variable.units):
                codes = {"binary": index >> place & 1, "one-hot": index == place, "domain-wall": index > place}
                state[unit] = codes[variable.encoding]
    return states


def log_weights_by_value(target):
    """f at each combination of the variables' values, the last varying fastest."""
    rows = list(product(*(variable.values for variable in target.variables)))
    return dict(zip(rows, target.log_weight(encode(target, rows)).tolist(), strict=True))
