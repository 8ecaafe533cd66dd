"""Exact answers about targets, by every route, against brute force."""

import csv
import io
import itertools
import math
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import problems
import pytest
import sources
from scipy import special, stats

import hardplus
from hardplus import Target
from hardplus._core.errors import UnsatisfiableError
from hardplus._source import counter, planning
from hardplus._source.queries import best_state

SEEDS = int(os.environ.get("HARDPLUS_SEEDS", "10"))


def limited(monkeypatch, limits):
    for limit in limits:
        monkeypatch.setattr(*limit)


def check_sums(target, given, truth, draws=2000):
    """Return the route's description."""
    log_z = special.logsumexp(list(truth.values()))
    chances = {values: math.exp(log - log_z) for values, log in truth.items()}
    result = hardplus.marginals(target, given=given, threads=1)
    assert result.exact
    assert result.log_z.value == pytest.approx(log_z, abs=1e-10)
    for place, (label, found) in enumerate(result.variables.items()):
        wanted = {value: sum(p for x, p in chances.items() if x[place] == value) for value in found}
        assert found == pytest.approx(wanted, abs=1e-11), label
        assert sum(wanted.values()) == pytest.approx(1)
    seen = Counter(zip(*hardplus.sample(target, draws, given=given, seed=1, threads=1).values.values(), strict=True))
    assert seen.keys() <= truth.keys()
    counts, expected = [seen[values] for values in chances], np.minimum(list(chances.values()), 1)
    assert (
        min(stats.binom.cdf(counts, draws, expected).min(), stats.binom.sf(np.add(counts, -1), draws, expected).min())
        > 1e-7
    )
    return result.log_z.route


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("as it comes", "tables"),
        ("kernel", "tables"),
        ("cutset", "times over"),
        ("chains", "partial sum"),
        ("one table", "tables"),
        ("sweep", "in turn"),
        ("list", "SAT solver"),
    ],
)
def test_every_route_answers_as_brute_force_does(route, words, monkeypatch):
    limited(monkeypatch, sources.ROUTES[route])
    routes = []
    for seed in range(SEEDS):
        target, given, truth = sources.posed(seed)
        if not truth:
            for query in hardplus.log_z, hardplus.marginals, hardplus.mode, lambda *a, **k: hardplus.sample(*a, 1, **k):
                with pytest.raises(hardplus.InputError, match=r"unsatisfiable|no allowed state agrees"):
                    query(target, given=given)
            continue
        routes.append(check_sums(target, given, truth))
        best = hardplus.mode(target, given=given, threads=1)
        assert truth[tuple(best.values.values())] == pytest.approx(max(truth.values()), abs=1e-11) == best.log_weight
    assert any(words in each for each in routes)


def test_wide_integers_are_summed_bit_by_bit(monkeypatch):
    limited(monkeypatch, [(planning, "_NODE_BITS", 0), (planning, "_MARGINAL_NODE_BITS", 0)])
    for target, given, truth in filter(lambda case: case[2], map(sources.posed, range(1, SEEDS, 2))):
        assert hardplus.log_z(target, given=given).value == pytest.approx(special.logsumexp(list(truth.values())))
    result = hardplus.marginals("multiplier:2", given="a=3")
    assert (result.variables["a"][3], result.variables["x3"][1]) == (1, pytest.approx(0.5))
    assert "only the bits' marginals" in result.warnings[0]


@pytest.fixture
def counter_in_process(monkeypatch):
    pytest.importorskip("pyganak")
    limited(monkeypatch, sources.COUNTER)
    monkeypatch.setattr(counter, "_in_child", lambda counting, _, *question: counting.answer(*question))


@pytest.mark.usefixtures("counter_in_process")
def test_the_model_counter_answers_as_brute_force_does():
    cases = [case for case in map(sources.posed, range(SEEDS)) if 0 < len(case[2]) < 25]
    assert any(["Ganak" in check_sums(*case, draws=300) for case in cases])  # noqa: C419 - each is checked


@pytest.mark.usefixtures("counter_in_process")
@pytest.mark.parametrize("weight", [500, -500])
def test_a_count_beyond_the_floats_is_scaled(weight):
    target = Target.from_expression(f"{weight} * (a + b + c + d); a + b + c + d >= 3")
    assert hardplus.log_z(target).value == pytest.approx(np.logaddexp(4 * weight, 3 * weight + math.log(4)), rel=1e-14)


def test_the_counter_runs_apart_and_owns_up_to_hashing(monkeypatch):
    pytest.importorskip("pyganak")
    limited(monkeypatch, sources.COUNTER)
    result = hardplus.log_z(Target.from_clauses([[1, 2, 3], [-1, -2]]))
    assert (result.value, "hashes" in result.warnings[0]) == (pytest.approx(math.log(5)), True)
    with pytest.raises(hardplus.LimitError, match=r"did not finish in 0\.05 s"):
        hardplus.log_z("multiplier:12", time_limit=0.05)


def test_without_the_counter_the_refusal_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyganak", None)
    clauses = problems.random_cubes(np.random.default_rng(0), 200, 450, 3)
    with pytest.raises(hardplus.LimitError, match=r"out of reach.*hardplus\[count\]"):
        hardplus.log_z(Target.from_clauses(clauses, 200), time_limit=0.05)


@pytest.mark.parametrize("limits", [[], sources.COUNTER], ids=["list", "counter"])
def test_a_projection_onto_many_variables_counts_each_state_once(limits, write, monkeypatch, request):
    if limits:
        request.getfixturevalue("counter_in_process")
    # At most one of 24 shown variables is off, and each that is on leaves two hidden ones a choice.
    clauses = [*itertools.combinations(range(1, 25), 2), *([-n, 24 + n, 48 + n] for n in range(1, 25))]
    lines = "c p show " + " ".join(map(str, range(1, 25))) + " 0\nc p weight 1 0.25 0\nc p weight -1 0.75 0\n"
    path = write(problems.dimacs(72, clauses) + lines, "shown.cnf")
    result = hardplus.marginals(path)
    assert result.log_z.value == pytest.approx(math.log(24 * 0.25 + 0.75))
    assert (len(result.names), result.variables["x1"][0]) == (24, pytest.approx(0.75 / 6.75))
    assert not any("projection" in warning for warning in result.warnings)
    assert hardplus.sample(path, 3, seed=0).states.sum(axis=1).min() >= 23


@pytest.mark.parametrize(
    ("name", "solutions", "with_first_on"),
    [
        ("parity:1000", 2**999, 2**998),
        ("exactly:300:1000", math.comb(1000, 300), math.comb(999, 299)),
        ("adder:20", 2**41, 2**40),
        ("ip:40", 2**79 - 2**39, 2**78),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wide_counts_and_sums(name, solutions, with_first_on):
    result, target = hardplus.marginals(name), hardplus.load_target(name)
    assert result.log_z.value == pytest.approx(math.log(solutions), rel=1e-14)
    assert result.visible[0] == pytest.approx(with_first_on / solutions, abs=1e-12)
    drawn = hardplus.sample(target, 400, seed=0).states
    assert not target.log_weight(drawn).any()
    assert drawn[:, 0].mean() == pytest.approx(with_first_on / solutions, abs=0.1)


def test_a_knapsack_of_thirty_items():
    rng = np.random.default_rng(0)
    weights, worths = rng.integers(1, 1000, 30).tolist(), rng.integers(1, 9, 30).tolist()
    limit = Target.from_constraint(dict(enumerate(weights, start=1)), "<=", 7000, 30)
    target = Target.combine([limit, Target.from_polynomial(dict(enumerate(worths, start=1)), 30)])
    sums, best = np.where(np.arange(7001), -np.inf, 0), np.zeros(7001)
    for weight, worth in zip(weights, worths, strict=True):
        sums[weight:] = np.logaddexp(sums[weight:], sums[:-weight] + worth)
        best[weight:] = np.maximum(best[weight:], best[:-weight] + worth)
    assert hardplus.log_z(target).value == pytest.approx(special.logsumexp(sums), rel=1e-13)
    found = best_state(target, {}, 10)
    assert (target.log_weight(found.state), found.error_bound) == (best[-1], 0)


def test_an_optimum_is_declined_where_it_is_out_of_reach_and_refused_where_there_is_none():
    pairs = {(i, j): (i * j) % 7 - 3 for i in range(1, 61) for j in range(1, i)}
    assert best_state(Target.from_polynomial(pairs, 60), {}, 10) is None
    with pytest.raises(UnsatisfiableError):
        best_state(hardplus.load_target("exactly:1:40"), {0: 1, 1: 1}, 10)


def test_a_list_of_wide_rows():
    rows = np.random.default_rng(0).integers(0, 2, (50, 300))[[*range(50), 0, 0]]
    result, agreeing = hardplus.marginals(Target.from_rows(rows), given="x2=1"), rows[rows[:, 1] == 1]
    assert result.evidence_probability == pytest.approx(len(agreeing) / 52) == math.exp(result.log_z.value)
    np.testing.assert_allclose(result.visible, agreeing.mean(axis=0), atol=1e-12)


def test_huge_weights_cancel_without_loss():
    target = Target.from_polynomial({("a", "b"): 1e15, "a": -1e15, "b": 0.3})
    assert hardplus.log_z(target).value == pytest.approx(math.log(1 + 2 * math.exp(0.3)), abs=1e-13)


def test_the_commands_speak_in_the_source_s_variables(cli):
    given = ["--given", "product=6", "--given", "a=2"]
    result = cli("marginals", "multiplier:3", *given, "--json").json
    assert (result["variables"]["b"]["3"], result["evidence_probability"]) == (1, pytest.approx(1 / 64))
    assert "p(evidence)   0.015625" in cli("marginals", "multiplier:3", *given).out
    assert cli("mode", "multiplier:3", *given, "--json").json["values"] == {"a": 2, "b": 3, "product": 6}
    assert cli("sample", "multiplier:3", *given[:2], "-n", 50, "-o", "s.csv").code == 0
    with Path("s.csv").open() as file:
        assert {(row["a"], row["b"]) for row in csv.DictReader(file)} == {
            ("1", "6"),
            ("2", "3"),
            ("3", "2"),
            ("6", "1"),
        }
    assert cli("score", "multiplier:3", "s.csv", "--json").json["mean_log_likelihood"] == pytest.approx(-math.log(64))
    assert cli("logz", "-e", "a or b", "--json").json["log_z"] == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["logz", "multiplier:4", "--given", "product=17"], "no allowed state agrees with the evidence product=17"),
        (["logz", "-e", "a and not a"], "unsatisfiable"),
        (["logz", "parity:3", "--method", "ais"], "is for models"),
        (["sample", "parity:3", "-n", 1, "-o", "s.csv", "--method", "gibbs"], "compile it"),
        (["score", "parity:2", "rows.csv"], "row 2 has probability 0"),
        (["logz", "missing.cnf"], "no such file"),
        (["logz"], "MODEL|TARGET"),
    ],
)
def test_refusals_name_the_cause(cli, write, arguments, message):
    write("0,1\n1,1\n", "rows.csv")
    run = cli(*arguments)
    assert (run.code, message in run.err) == (2, True)


CHAIN = "MARKOV\n3\n2 2 2\n2\n2 0 1\n2 1 2\n\n4\n1 2 3 4\n\n4\n5 6 7 8\n"
JOINT = np.einsum("ab,bc->abc", [[1, 2], [3, 4]], [[5, 6], [7, 8]])


def test_a_file_that_is_also_a_model_stays_one_and_gives_all_its_variables(cli, write):
    write(CHAIN, "chain.uai")
    result = cli("marginals", "chain.uai", "--json").json
    assert (len(result["visible"]), len(result["hidden"]), result["warnings"]) == (2, 1, [])
    assert result["variables"]["x2"]["1"] == pytest.approx(JOINT[:, 1].sum() / JOINT.sum())
    assert "--format uai" in cli("logz", "chain.uai", "--given", "x2=1").err
    for options in ["--given", "x3=1"], ["--evidence", "x3=1"], ["--format", "uai", "--given", "x3=1"]:
        assert cli("logz", "chain.uai", *options, "--json").json["log_z"] == pytest.approx(
            math.log(JOINT[..., 1].sum())
        )
    write("1 2 1", "chain.uai.evid")
    assert "without the evidence in chain.uai.evid" in cli("logz", "chain.uai").err


def test_a_target_comes_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"p cnf 3 1\n1 2 0\n")))
    assert cli("logz", "-", "--json").json["log_z"] == pytest.approx(math.log(6))


@pytest.mark.parametrize(
    ("name", "log_z"),
    [
        ("cnf/uf100-01.cnf", math.log(314)),
        ("cnf/50-10-1-q.cachet.cnf", math.log(0.530157912686)),
        ("uai/Alchemy_11.uai", 1396.009445781),
        ("uai/Pedigree_11.uai", -39.640140014),
        ("uai/CSP_12.uai", 37.885749637),
    ],
)
def test_public_files_need_no_extra(corpus, name, log_z, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyganak", None)
    assert hardplus.log_z(corpus / name).value == pytest.approx(log_z, abs=1e-8)


def test_a_posterior_of_a_public_network(corpus):
    given = {"LowerBodyO2": "<5", "CO2Report": ">=7.5", "XrayReport": "Asy/Patchy"}
    result = hardplus.marginals(corpus / "bif" / "child.bif", given=given)
    assert result.evidence_probability == pytest.approx(0.021234823, abs=1e-9)
    assert result.variables["Disease"]["Fallot"] == pytest.approx(0.2557877, abs=1e-7)


def test_samples_of_categories_are_text_that_reads_back(cli):
    problem = "c in ('a,b', '=1+1'); x in range(-1, 2); c == 'a,b' or x < 0"
    cli("compile", "-e", problem, "-o", "m")
    assert cli("sample", "-e", problem, "-n", 99, "-o", "s.csv", "--seed", 0).code == 0
    assert set(Path("s.csv").read_text().split()) == {"c,x", '"a,b",-1', '"a,b",0', '"a,b",1', "'=1+1,-1"}
    assert cli("score", "m", "s.csv", "--json").json["mean_log_likelihood"] == pytest.approx(-math.log(4), abs=2e-3)
