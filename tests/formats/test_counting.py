"""Formulas with the weights and projections of model counters."""

import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from meanings import assert_means, ln
from problems import dimacs, random_cubes

from hardplus import InputError, load_target
from hardplus._targets import projection
from hardplus._targets.tables import tabulate

# The clause "x1 or x2", where x1 weighs 3/10 against 7/10, x2 weighs 1 either way and x3 weighs 1/2 either way.
WEIGHTS = {(1, 0): Fraction(3, 20), (1, 1): Fraction(3, 20), (0, 1): Fraction(7, 20)}
PAIRS = "1 0.3", "-1 7/10", "3 .5", "-3 5e-1"


def lines(pattern):
    return "".join(pattern.format(pair) + "\n" for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cnf", "p cnf 3 1\n1 2 0\n" + lines("c p weight {} 0")),
        ("a.wcnf", lines("  C\tP  WEIGHT {}") + "p cnf 3 1\n1 2 0\n"),
        ("a.cnf", "c weights PW_1 NW_1 ...\nc weights 0.3 0.7 1 1 0.5 0.5\np cnf 3 1\n1 2 0\n"),
        ("a.cnf", "p cnf 3 1\nw\t1\t0.3\nw 2 -1\n1 2 0\n"),
        ("a.cnf", "p cnf 3 1\n1 2 0\n" + lines("w {}")),
        ("a.wcnf", "p wcnf 3 1\n1 2 0\n" + lines("w {} 0")),
        ("a", "p wcnf 3 1\n" + lines("w {}") + "1 2 0\n"),
        ("a.cnf", "p cnf 3 1\n1 2 0\nc weights 3 7 1 1 1 1\nc MUST MULTIPLY BY 1/20 0\n"),
        ("a.cnf", "p cnf 3 1\n1 2 0\nc weights 3 7 1/80 1/80 1 1\nc MUST MULTIPLY BY 2**2\n"),
        ("a.opb", "* #variable= 3 #constraint= 1\n" + lines("* w {}") + "1 x1 1 x2 >= 1;\n"),
    ],
)
def test_one_weighted_formula_in_every_dialect(write, name, text):
    target = load_target(write(text, name))
    assert_means(target, 3, lambda x: ln(WEIGHTS.get(x[:2], 0)))
    assert target.warnings == ()
    with pytest.raises(InputError, match="states its log-weights outright"):
        load_target(write(text, name), beta=2)


def test_a_weight_of_zero_forbids_and_a_tiny_one_does_not(write):
    target = load_target(write("p cnf 2 0\nc weights 0 1 1e-400 2\n"))
    assert_means(target, 2, {(0, 0): ln(2), (0, 1): ln(Fraction(1, 10**400))}.get)


def test_a_weight_without_its_negation_draws_a_warning(write):
    target = load_target(write("p cnf 2 0\nc p weight -1 0.25 0\nc p weight 2 3 0\n"))
    assert_means(target, 2, lambda x: ln(Fraction(3 if x[0] else 1, 4) * (3 if x[1] else 1)))
    assert "given for -1, 2 but none" in target.warnings[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cnf", "c p show 7 0\np cnf 7 2\nc p show 2\n2 3 0\n7 -3 0\n"),
        ("a.cnf", "p cnf 7 2\nc ind 7 2 2 0\nc individual clauses follow\n2 3 0\n7 -3 0\n"),
        ("a", "p pcnf 7 2 2\nvp 2 7 0\n2 3 0\n7 -3 0\n"),
        ("a.opb", "* p show 2 7 0\n1 x2 1 x3 >= 1;\n1 x7 -1 x3 >= 0;\n"),
        ("a.opb", "models: count;\nproject: x7 x2;\n1 x2 1 x3 >= 1;\n1 x7 -1 x3 >= 0;\n"),
        ("a.opb", "models: x2 x7;\n1 x2 1 x3 >= 1;\n1 x7 -1 x3 >= 0;\n"),
    ],
)
def test_one_projection_in_every_dialect(write, name, text):
    target = load_target(write(text, name))
    assert (target.names, target.warnings) == (("x2", "x7"), ())
    assert_means(target, 2, oracle.allowed_if(any))


def test_only_the_weights_of_shown_variables_count(write):
    target = load_target(write("p cnf 3 1\nc p show 3 0\nc weights 0 0 5 5 2 3\n1 2 3 0\n"))
    assert_means(target, 1, lambda x: ln(2 if x[0] else 3))


@pytest.mark.parametrize("seed", range(40))
def test_a_projection_agrees_with_brute_force(write, monkeypatch, seed):
    monkeypatch.setattr(projection, "_MAX_BATCH", 16)
    monkeypatch.setattr(projection, "_MAX_CLAUSES", 3 * (seed % 4))
    rng = np.random.default_rng(seed)
    shown = sorted(rng.permutation(10)[: seed % 9].tolist())
    clauses = [(rng.permutation(10)[:3] + 1) * rng.choice([-1, 1], 3) for _ in range(rng.integers(5, 25))]
    xor, few = random_cubes(rng, 10, 2, 5)
    text = dimacs(10, clauses).replace(f"10 {len(clauses)}", f"10 {len(clauses) + 1}", 1)
    text += f"\nx{' '.join(map(str, xor))} 0\n{' '.join(map(str, few))} <= 2\n"
    path = write(text + f"c p show {' '.join(str(each + 1) for each in shown)} 0\n")
    formula = oracle.formula(clauses, [xor])
    solutions = (x for x in oracle.states(10) if formula(x) == 0 and sum(oracle.holds(each, x) for each in few) <= 2)
    allowed = {tuple(x[each] for each in shown) for x in solutions}
    assert_means(load_target(path), len(shown), oracle.allowed_if(allowed.__contains__))


def test_the_projection_of_a_contradiction_is_unsatisfiable(cli, write):
    run = cli("compile", write("p cnf 2 2\nc p show 1 0\n2 0\n-2 0\n"), "-o", "model")
    assert (run.code, "unsatisfiable" in run.err) == (2, True)


def test_a_circuit_is_projected_onto_twenty_inputs(write):
    gates = [(21 + pair, 2 * pair + 1, 2 * pair + 2) for pair in range(10)]
    clauses = [clause for y, a, b in gates for clause in ([-y, a], [-y, b], [y, -a, -b])]
    target = load_target(write(f"c ind {' '.join(map(str, range(1, 21)))} 0\n" + dimacs(30, [*clauses, range(21, 31)])))
    states = np.arange(1 << 20)
    assert np.array_equal(tabulate(target._graph), np.where(states & states >> 1 & 0x55555, 0, -math.inf))


@pytest.mark.parametrize(
    ("name", "text", "visible", "phrase"),
    [
        ("a.cnf", f"c ind {' '.join(map(str, range(1, 22)))} 0\np cnf 22 1\n22 0\n", 22, "the limit is 20"),
        ("a.opb", "project: x1;\nmin: 1 x2;\n", 2, "the objective depends on others"),
        ("a.wcnf", "c p show 1 0\nh 1 2 0\n", 2, "'c p show' lines have no effect"),
        ("a.cnf", "c ind 1 0\np cnf 2 5\n1 2 0\n", 1, "declares 5 clauses"),
    ],
)
def test_what_is_not_heeded_draws_a_warning(write, name, text, visible, phrase):
    target = load_target(write(text, name))
    assert target.visible == visible
    assert phrase in target.warnings[0]


def test_a_formula_that_is_too_hard_to_project_is_kept_whole(write, monkeypatch):
    monkeypatch.setattr(projection, "_MAX_CONFLICTS_PER_STATE", 1)
    pigeons = [range(first, first + 6) for first in range(2, 44, 6)]
    apart = [[1, -a, -b] for a in range(2, 44) for b in range(a + 6, 44, 6)]
    target = load_target(write("c p show 1 0\n" + dimacs(43, [*pigeons, *apart])))
    assert target.visible == 43
    assert "too hard" in target.warnings[0]


def test_showing_every_variable_is_no_projection(write):
    target = load_target(write(f"c p show {' '.join(map(str, range(1, 31)))} 0\np cnf 30 0\n"))
    assert (target.visible, target.warnings) == (30, ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c p weight 1 -0.5 0", "negative"),
        ("c p weight 3 0.5 0", "no variable 3"),
        ("c p weight 0 0.5 0", "no variable 0"),
        ("c p weight 1", "a literal and its weight"),
        ("c p weight 1 0.5 0.5 0", "a literal and its weight"),
        ("c p weight 1 1/0 0", "'1/0'"),
        ("c weights 1 2 3", "expected 4 weights"),
        ("w 1 1.5", "Cachet"),
        ("c p show 1 x2 0", "'x2'"),
        ("c ind 3 0", "no variable 3"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(write, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_target(write(f"p cnf 2 1\n{text}\n1 2 0\n"))
    assert refusal.value.line == 2


def test_a_literal_has_one_weight(write):
    with pytest.raises(InputError, match="line 3: an earlier line"):
        load_target(write("p cnf 1 0\nw 1 0.5\nw 1 0.25\n"))
