"""The quirks and the faults of WCNF, OPB, PLA and UAI files, and the options for reading them."""

import gzip
import io
import math
import sys
from fractions import Fraction

import dimod
import numpy as np
import oracle
import pytest
from meanings import WRITERS, assert_means, ln, total
from problems import random_model
from pysat.formula import WCNF, WCNFPlus

import hardplus
from hardplus import InputError, load_target
from hardplus._targets.tables import free_states, tabulate

NETWORK = "BAYES\n2\n2 2\n2\n1 1\n2 1 0\n\n2\n0.25 0.75\n\n4\n0.5 0.5\n0.1 0.9\n"
JOINT = {(0, 0): Fraction(1, 8), (1, 0): Fraction(1, 8), (0, 1): Fraction(3, 40), (1, 1): Fraction(27, 40)}


def test_wcnf_agrees_with_another_reader(write):
    formula = WCNF()
    for clause, weight in ([1, -2], None), ([-1], 3), ([2, 3], 7), ([-3, 1], 2):
        formula.append(clause, weight=weight)
    soft = [([-each for each in clause], -weight) for clause, weight in zip(formula.soft, formula.wght, strict=True)]
    target = load_target(write(formula.to_dimacs(), "written.wcnf"))
    assert_means(target, 3, lambda x: None if oracle.formula(formula.hard)(x) is None else total(soft, x))


def test_a_negative_weight_rewards_falsifying_its_clause(write):
    def function(x):
        return 3 * (1 - x[0]) - 2 * (1 - x[1])

    assert_means(load_target(write("p wcnf 2 2 9\n-3 1 0\n2 2 0\n")), 2, function)
    assert_means(load_target(write("-3 1 0\n2 2 0\n", "new.wcnf")), 2, function)
    assert_means(hardplus.Target.from_clauses([[1], [2]], weights=[-3, 2]), 2, function)


def test_wcnf_with_bounded_sums_as_pysat_writes_it(write):
    formula = WCNFPlus()
    formula.append([3], weight=2)
    formula.append([[1, 2, -3], 1], is_atmost=True)
    target = load_target(write(formula.to_dimacs(), "plus.wcnf"))
    assert_means(target, 3, lambda x: 2 * x[2] - 2 if x[0] + x[1] <= x[2] else None)


def test_weights_may_be_huge_zero_or_fractional_and_clauses_empty(write):
    text = f"p wcnf 2 5 {2**70}\n{2**70} 1 2 0\n{2**63 + 1} 1 0\n0 -1 0\n0,5\n-2 0 4 0\n"
    costs = {(0, 1): 2**63 + 1 + Fraction(9, 2), (1, 0): 4, (1, 1): Fraction(9, 2)}
    assert_means(load_target(write(text)), 2, lambda x: -costs[x] if any(x) else None)


@pytest.mark.parametrize(
    ("text", "names", "function"),
    [
        ("+1 x10 +2 x2 >= 2;", ("x2", "x10"), lambda x: 0 if x[0] else None),
        ("* #variable= 3 #constraint= 1\n1 x0 = 1 ;", ("x0", "x1", "x2"), lambda x: 0 if x[0] else None),
        ("* #variable= 3 #constraint= 0\nmin:2 ~x3 x1;", ("x1", "x2", "x3"), lambda x: -2 * x[0] * (1 - x[2])),
        ("max: +1*x1 -0.1*x2 + 5;", ("x1", "x2"), lambda x: x[0] - Fraction(x[1], 10) + 5),
        ("min: ;\nb + a\n<= 1; * a note\n", ("a", "b"), lambda x: None if all(x) else 0),
        ("+1 x1 +1 x2 != 1;", ("x1", "x2"), lambda x: 0 if x[0] == x[1] else None),
        ("models: enumerate 5;\n+1 x1 +1 x2 ≠ 2;", ("x1", "x2"), lambda x: None if all(x) else 0),
        ("* #variable= 2 #constraint= 1\nmodels: count ;\n1 x2 = 1;", ("x1", "x2"), lambda x: 0 if x[1] else None),
        ('"a; b" +2 ~"c*" >= 3;\nmin: 1 "d" 1 d;', ("a; b", "c*", "d"), lambda x: -2 * x[2] if x[0] > x[1] else None),
        ("0.1 x1 +0.2 x2 = 0.3;", ("x1", "x2"), lambda x: 0 if all(x) else None),
        (f"{10**30} x1 +1 x2 >= {10**30 + 1};", ("x1", "x2"), lambda x: 0 if all(x) else None),
    ],
)
def test_opb_as_it_is_met(write, text, names, function):
    target = load_target(write(text, "input.opb"))
    assert target.names == names
    assert_means(target, len(names), function)


def test_pla_as_it_is_met(write):
    text = "# title\n.i 2\n.o 2\n.ilb bus<0>\n bus<1>\n.ob é and\n.phase 01\n12|4 ~# note\n21\n1~\n11 01\n"
    path = write(text, "gates.pla")
    relation = load_target(path)
    assert relation.names == ("bus<0>", "bus<1>", "é", "and")
    assert_means(relation, 4, oracle.allowed_if(lambda x: x[2:] == (x[0] | x[1], x[0] & x[1])))
    for choice in 1, "1", "and", "AND":
        assert_means(load_target(path, pla_output=choice), 2, oracle.allowed_if(all))
    for choice in 2, -1, "or", True:
        with pytest.raises(InputError, match="the outputs are 0 to 1, or é, and"):
            load_target(path, pla_output=choice)


def test_the_output_mark_3_is_0_as_in_espressos_source(write):
    target = load_target(write(".i 2\n.o 1\n.type fr\n11 4\n0- 3\n"), pla_output=0)
    assert_means(target, 2, oracle.allowed_if(lambda x: x[0]))


@pytest.mark.parametrize("kind", ["f", "fd", "esop"])
def test_a_phase_that_espresso_applied_is_undone(write, kind):
    path = write(f".i 2\n.o 2\n.ob nand and\n.type {kind}\n#.phase 01\n11 11\n")
    assert_means(load_target(path), 4, oracle.allowed_if(lambda x: x[2:] == (1 - x[0] * x[1], x[0] * x[1])))
    assert_means(load_target(path, pla_output="nand"), 2, oracle.allowed_if(lambda x: not all(x)))
    assert "complement of nand," in load_target(path).warnings[0]


def test_wide_pla_rows_may_wrap(write):
    target = load_target(write(f".i 2\n.o 70\n1- {'0' * 40}\n{'0' * 29}1\n"), pla_output=69)
    assert_means(target, 2, oracle.allowed_if(lambda x: x[0]))


@pytest.mark.parametrize("text", [NETWORK, NETWORK.replace(".", ","), NETWORK.replace("\n", " # note\n")])
def test_the_last_variable_of_a_scope_varies_fastest(write, text):
    assert_means(load_target(write(text)), 2, lambda x: ln(JOINT[x]))


@pytest.mark.parametrize(("name", "format"), [("n.LG", None), ("n.lg.gz", "uai"), ("n.txt", "lg")])
def test_an_lg_file_holds_logarithms(write, name, format):
    path = write(gzip.compress(b"c made by hand\nMARKOV\n2\n2 2\n1\n2 1 0\n4\n0 0.1 -inf -2\n"), name)
    assert_means(load_target(path, format=format), 2, {(0, 0): 0, (1, 0): Fraction(1, 10), (1, 1): -2}.get)


def test_an_lg_file_is_a_model_too(write):
    path = write("MARKOV\n2\n2 2\n1\n2 0 1\n4\n0 1 2 4\n", "n.LG")
    assert hardplus.log_z(path).value == pytest.approx(math.log(np.exp([0, 1, 2, 4]).sum()))


def test_bayes_rows_that_do_not_sum_to_1_draw_a_warning(write):
    transposed = NETWORK.replace("0.5 0.5\n0.1 0.9", "0.5 0.1\n0.5 0.9")
    [warning] = load_target(write(transposed)).warnings
    assert "rows of factor 1 " in warning
    with pytest.warns(hardplus.ConventionWarning, match="rows of factor 1 "):
        hardplus.load(write(transposed))
    for text in NETWORK.replace("0.9", "0.90004"), transposed.replace("BAYES", "MARKOV"):
        assert load_target(write(text)).warnings == ()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [(0, 1, 2), ("a", ("b", 1), 7)])
def test_a_quadratic_model_of_dimod_in_a_file(write, dtype, labels):
    model = dimod.QuadraticModel(dtype=dtype)
    for label, vartype, bias in zip(labels, ["SPIN", "BINARY", "SPIN"], [0.5, -2, 3], strict=True):
        model.add_linear(model.add_variable(vartype, label), bias)
    model.add_quadratic_from({labels[:2]: 1.25, labels[::2]: -4})
    model.offset = 7
    with model.to_file() as file:
        data = file.read()

    def function(x):
        return -float(model.energy(dict(zip(labels, [2 * x[0] - 1, x[1], 2 * x[2] - 1], strict=True))))

    assert_means(load_target(write(data, "model.qm")), 3, function)
    for length in range(5, len(data), 16):
        with pytest.raises(InputError):
            load_target(write(data[:length]))


@pytest.mark.parametrize(("name", "text"), [("n.uai.evid", "1 1 0"), ("n.evid", "1\n1 1 0\n"), ("n.evid", "1\n1 0")])
def test_evidence_beside_a_network_is_used_and_reported(write, name, text):
    path = write(NETWORK, "n.uai")
    write(text, name)
    target = load_target(path)
    assert_means(target, 2, lambda x: None if x[1] else ln(JOINT[x]))
    assert f"evidence from {name}: x2=0" in target.description
    assert_means(load_target(path, evidence="none"), 2, lambda x: ln(JOINT[x]))
    assert_means(load_target(path, evidence="x1=1"), 2, lambda x: ln(JOINT[x]) if x[0] else None)


def test_evidence_overrules_a_dont_care(write):
    target = load_target(write(".i 2\n.o 1\n.ilb a b\n-1 -\n"), pla_output=0, evidence={"a": True})
    assert (
        np.isfinite(tabulate(target._graph)).tolist()
        == free_states(target._graph).tolist()
        == [False, False, False, True]
    )


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("x3=1", "names 'x3'"),
        ("x1=2", "0 or 1"),
        ("x1=1,x1=0", "both 0 and 1"),
        ({"x1": 0.5}, "0 or 1"),
        (b"1 2 0", "line 1: there is no variable 2"),
        (b"1\n0 2", "line 2: variable 0 has 2 states"),
        (b"2 0 1", "as many pairs"),
        (b"1 0", "as many pairs"),
        (b"2\n1 0 1\n1 0 0\n", "one case"),
    ],
)
def test_bad_evidence(write, evidence, cause):
    with pytest.raises(InputError, match=cause):
        load_target(write(NETWORK), evidence=write(evidence, "e") if isinstance(evidence, bytes) else evidence)


@pytest.mark.parametrize(
    ("format", "text", "line", "cause"),
    [
        ("wcnf", "p wcnf 2 2 9\n9 1 0\n", 1, "ends after 1"),
        ("wcnf", "p cnf 2 1\n1 2 0\n", 1, "looks like --format cnf"),
        ("wcnf", "p wcnf+ 2 1 9\n3 1 2 <= 1\n", 2, "must be hard"),
        ("wcnf", "h 1 2\n3 1 0\n", 1, "does not end with 0"),
        ("wcnf", "h 1 0\nnan 1 0\n", 2, "'nan'"),
        ("wcnf", "h 1 0\n1,000 1 0\n", 2, "grouped thousands"),
        ("wcnf", 'c{\nc "ncls": 2,\nc}\nh 1 0\n', 2, "ends after 1"),
        ("wcnf", "h 99999999 0\n", 1, "limit"),
        ("opb", "* #variable= 2 #constraint= 2\n1 x1 >= 1;\n", 1, "has 1"),
        ("opb", "* #variable= 2 #constraint= 1\n1 x3 >= 1;\n", 2, "'x3' is not among"),
        ("opb", "1 x1 >= 1\n1 x2 >= 1;\n", 2, "expected ';'"),
        ("opb", "min: 1 x1\n1 x2 >= 1;\n", 2, "'>='"),
        ("opb", "1 x1 >= 1;\n1 x2 >= 1", 2, "truncated"),
        ("opb", "1 x1 >= x2;", 1, "a number on the right"),
        ("opb", "1 000 x1 >= 1;", 1, "expected a variable"),
        ("opb", "min: 1 x1;\nmin: 1 x2;", 2, "second objective"),
        ("opb", "models: sample;\n1 x1 >= 1;", 1, "not 'sample'"),
        ("opb", "soft: 5;\n[2] 1 x1 >= 1;", 1, "WBO"),
        ("opb", "My model\n+1 x1 >= 1;", 1, "'My'"),
        ("opb", "Knapsack\n+1 x1 >= 1;", 1, "'Knapsack'"),
        ("opb", "1 x1 >= 1;\nend of part one\n+1 x2 >= 1;", 2, "'end'"),
        ("opb", "".join(f"+{3**k} x{k} " for k in range(50)) + ">= 7;", 1, r"2\^63"),
        ("pla", ".i 2\n.o 1\n.p 2\n11 1\n", 3, "has 1"),
        ("pla", ".i 2\n.o 1\n11 1\n1", 4, "expected 2 inputs"),
        ("pla", ".i 3\n.o 1\n11 01\n", 3, "expected 3 inputs"),
        ("pla", ".i 4\n.o 2\n11 1\n10 1\n", 3, "expected 4 inputs"),
        ("pla", ".i 2\n.o 1\n1x 1\n", 3, "not 'x'"),
        ("pla", ".i 2\n.o 1\n.ilb a\n11 1\n", 3, "1 names"),
        ("pla", ".i 2\n.o 1\n.type fr\n1- 1\n00 0\n-1 0\n", 6, "line 4 make output 0 both"),
        ("pla", ".i 2\n.o 1\n.type fr\n11 1\n11 0\n", 5, "both"),
        ("pla", ".i 2\n.o 1\n11 1\n.e\n00 1\n", 5, "follows the .e"),
        ("pla", ".i 2\n.o 1\n#.phase 01\n11 1\n", 3, "2 marks"),
        ("pla", ".mv 3 2 4\n", 1, "only binary"),
        ("pla", "11 1\n", 1, "expected .i and .o"),
        ("uai", NETWORK.replace("2 2", "2 0"), 3, "no state"),
        ("uai", NETWORK.replace("2 1 0", "2 1 2"), 6, "no variable 2"),
        ("uai", NETWORK.replace("2 1 0", "2 1 1"), 6, "twice"),
        ("uai", NETWORK.replace("\n4\n", "\n3\n"), 11, "needs 4"),
        ("uai", NETWORK.replace("0.1", "-1e-400"), 13, "negative"),
        ("uai", NETWORK.replace("0.1", "NaN"), 13, "'NaN'"),
        ("uai", NETWORK.replace("0.1", "inf"), 13, "finite"),
        ("uai", NETWORK.replace("0.1", "0,1"), 13, "other numbers here"),
        ("uai", NETWORK + "1\n", 14, "follows the last"),
        ("uai", NETWORK[:-4], 13, "truncated"),
        ("lg", NETWORK.replace("0.1", "inf"), 13, "a logarithm or -inf"),
        ("uai", "PR\n58.53\n", 1, "MARKOV or BAYES"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_names_its_line_and_cause(write, format, text, line, cause):
    path = write(text, f"input.{format}")
    with pytest.raises(InputError, match=cause) as refusal:
        load_target(path)
    assert str(refusal.value).startswith(f"{path}, line {line}: ")


def test_no_format_passes_for_another(write):
    rng = np.random.default_rng(0)
    for written in 5 * list(WRITERS):
        path = write(WRITERS[written](rng, 1.0)[0])
        # A bipartite UAI network is a model too.
        for format in {*WRITERS, "expr", "npy", "bqm", *["model"] * (written != "uai")} - {written}:
            with pytest.raises(InputError):
                load_target(path, format=format)


def test_a_model_is_a_target_whatever_its_name(tmp_path):
    model = random_model(np.random.default_rng(0), 3, 2)
    hardplus.save(model, tmp_path / "saved")
    assert tabulate(load_target(tmp_path / "saved")._graph) == pytest.approx(oracle.log_weights(model))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (NETWORK, {"beta": 2}, "states its log-weights outright"),
        ("a,count\n1,2\n", {"beta": 2}, "states its log-weights outright"),
        ("h 1 0", {"beta": -math.inf}, "beta"),
        ("h 1 0", {"beta": math.nan}, "beta"),
        ("h 1 0", {"pla_output": 0}, "PLA files only"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(write, text, options, cause):
    with pytest.raises(InputError, match=cause):
        load_target(write(text), **options)


def test_beta_leaves_constraints_alone_and_zero_drops_costs(write):
    assert_means(load_target("parity:2", beta=5), 2, oracle.named("parity:2"))
    assert_means(load_target(write("h 1 2 0\n3 1 0\n"), beta=0), 2, oracle.allowed_if(any))


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("c ind 1 0\np cnf 3 2\n1 0\nx2 3 0\n", ["DIMACS CNF", "3 variables", "1 clause,", "1 XOR", "onto 1"]),
        ("h 1 2 0\n3 1 0\n", ["WCNF", "2 variables", "1 hard and 1 soft", "f = -falsified weight"]),
        ("min: 1 x0;\n1 x7 >= 1;\n", ["OPB", "(x0, x7)", "1 constraint;", "f = -objective"]),
        (".i 2\n.o 1\n11 1\n", ["PLA of type fd", "relation of 2 inputs and then 1 output"]),
        (NETWORK, ["UAI BAYES", "2 variables", "2 factors", "f = ln"]),
        ("Title\nà;b;Energy\n0;1;2\n", ["table", "(à, b)", "1 row", "f = -energy", "1 title line skipped"]),
    ],
)
def test_the_summary_says_what_was_understood(write, text, phrases):
    description = load_target(write(text)).description
    assert [phrase for phrase in phrases if phrase not in description] == []


def test_the_commands_take_the_options_and_standard_input(cli, write, monkeypatch):
    text = "h 1 2 0\n3 -1 0\n1 -3 0\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode("utf-16")))))
    options = "--beta", 0.5, "--evidence", "x3=1"
    assert "f = -0.5 * falsified weight" in cli("compile", "-", "-o", "model", *options).out
    assert oracle.error(hardplus.load("model"), {(0, 1, 1): -0.5, (1, 0, 1): -2, (1, 1, 1): -2}.get) <= 1e-3
    assert cli("verify", "model", write(text), *options).code == 0
    assert cli("verify", "model", write(text), "--evidence", "x3=1").code == 1
