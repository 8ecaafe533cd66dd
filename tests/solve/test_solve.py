"""`solve` as users call it: answers in their own terms, conflicts, time limits and Ctrl-C."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import constructed
from sources import posed

import hardplus
from hardplus import Target
from hardplus._solve import conflicts, exact
from hardplus._solve.problem import Incumbent, Problem
from hardplus._solve.race import Entrant, race
from hardplus._support.budget import Budget

ROTA = Path(__file__).parents[2] / "examples" / "rota.expr"


def pigeons(holes):
    places = np.arange(1, holes * (holes + 1) + 1).reshape(holes + 1, holes)
    return [*places.tolist(), *(pair for hole in (-places.T).tolist() for pair in itertools.combinations(hole, 2))]


def test_the_answer_is_the_best_in_the_sources_variables():
    for seed in range(60):
        target, given, truth = posed(seed)
        if not truth:
            with pytest.raises(hardplus.InputError, match="infeasible"):
                hardplus.solve(target, given=given)
            continue
        result = hardplus.solve(target, given=given)
        assert (result.feasible, result.optimal, result.method) == (True, True, "exact")
        best = pytest.approx(max(truth.values()), abs=1e-12)
        assert (result.objective, truth[tuple(result.values.values())]) == (best, best)


def test_a_model_is_solved_by_the_target_that_it_carries(cli):
    cli("compile", ROTA, "-o", "m")
    found = cli("solve", "m", "--json")
    assert found.json["values"] == {"mon": "Ben", "tue": "Ada", "wed": "Ben", "thu": "Cleo"}
    assert (found.code, found.json["objective"], found.json["optimal"], found.json["warnings"]) == (0, 7, True, [])
    assert cli("solve", "m", "--given", "mon=Cleo", "--json").json["objective"] == 6
    assert "thu = Cleo" in cli("solve", "m").out

    cli("compile", ROTA, "--bare", "-o", "bare")
    assert (refused := cli("solve", "bare")).code == 2
    assert "carries no target" in refused.err


def test_a_product_is_factored(cli):
    lines = cli("solve", "multiplier:8", "--given", "product=60491").out.splitlines()
    assert sorted(line.split()[-1] for line in lines if line.startswith(("a ", "b "))) == ["241", "251"]


def test_labels_and_costs_of_a_dimod_model_come_back():
    dimod = pytest.importorskip("dimod")
    bqm = dimod.BQM({0: 1.5, (1, 2): -1}, {(0, (1, 2)): 0.25}, 10, "SPIN")
    result = hardplus.solve(bqm, beta=3.0)
    assert (result.values, result.objective) == ({0: -1, (1, 2): 1}, 7.25)
    assert hardplus.solve(bqm, given={(1, 2): -1}).objective == 9.75


def test_a_knapsack_of_30_items_has_the_optimum_of_dynamic_programming():
    sizes, values = np.random.default_rng(0).integers(5, 61, (2, 30)).tolist()
    best = [0] * 401
    for size, value in zip(sizes, values, strict=True):
        best = [max(own, best[room - size] + value if room >= size else 0) for room, own in enumerate(best)]
    gain, load = (dict(enumerate(each, start=1)) for each in (values, sizes))
    result = hardplus.solve(Target.combine([Target.from_polynomial(gain), Target.from_constraint(load, "<=", 400)]))
    assert (result.objective, result.optimal, result.warnings) == (best[-1], True, ())


@pytest.mark.parametrize(("name", "optimum"), [("wcnf/54.wcsp.log.wcnf", 37), ("opb/normalized-mds_10_4_3.opb", 2)])
def test_published_optima(corpus, name, optimum, monkeypatch):
    monkeypatch.setattr(exact, "_SMALL", 0)
    result = hardplus.solve(corpus / name, method="exact")
    assert (result.objective, result.optimal) == (optimum, True)


def test_a_conflict_names_constraints_and_given_values(cli):
    failed = cli("solve", ROTA, "--given", "mon=Cleo,tue=Ada,thu=Cleo", "--json")
    assert (failed.code, failed.json["feasible"]) == (2, False)
    rule, *given = failed.json["conflict"]
    assert (rule.endswith("(line 7)"), given) == (True, ["the given mon=Cleo", "the given thu=Cleo"])
    assert "the given thu=Cleo" in failed.err


@pytest.mark.parametrize("solver", [conflicts._by_sat, conflicts._by_milp])
def test_a_conflict_allows_no_state_and_needs_all_its_parts(solver):
    rng, states = np.random.default_rng(0), np.array(list(itertools.product((0, 1), repeat=5)))
    for _ in range(4):
        clauses = [((rng.permutation(5)[:2] + 1) * rng.choice([-1, 1], 2)).tolist() for _ in range(30)]
        holds = np.array([(states[:, np.abs(each) - 1] == (np.array(each) > 0)).any(axis=1) for each in clauses])
        problem, found = Problem(Target.from_clauses(clauses, 5), {}), []
        solver(problem, conflicts._constraints_of(problem), found.append)
        assert not holds[found[-1]].all(axis=0).any()
        assert all(
            holds[list(fewer)].all(axis=0).any() for fewer in itertools.combinations(found[-1], len(found[-1]) - 1)
        )


def test_a_large_problem_has_its_conflict_found_in_a_child(monkeypatch):
    monkeypatch.setattr(conflicts, "_SMALL", 0)
    with pytest.raises(hardplus.InputError) as caught:
        hardplus.solve(Target.from_clauses([list(range(1, 61)), [7, 8], [-7], [9, 60], [-8]]), method="exact")
    assert caught.value.conflict == ("clause 2", "clause 3", "clause 5")


def test_a_solver_that_a_known_state_refutes_is_not_believed(monkeypatch):
    states = np.eye(40, dtype=np.uint8)
    events = [("HiGHS", "report", states[0]), ("anneal", "report", states[5]), ("HiGHS", "finished", None)]
    monkeypatch.setattr(exact, "race", lambda *_: (event for event in [*events, ("anneal", "finished", None)]))
    monkeypatch.setattr(exact, "_SMALL", 0)
    incumbent = Incumbent(Problem(Target.from_polynomial({bit: bit for bit in range(1, 41)}), {}))
    assert exact.search_exactly(incumbent, Budget(time_limit=10), None) is None
    assert incumbent.best.objective == 6
    assert "HiGHS claimed a proof" in incumbent.warnings[0]


def test_a_child_that_dies_is_reported():
    [event] = race([Entrant("doomed", sys.exit)], Budget(time_limit=200), 1)
    assert (event.kind, "ended with status 1" in event.value) == ("failed", True)


def test_a_time_limit_ends_a_hopeless_search(cli, write):
    lines = [f"p cnf 600 {len(pigeons(24))}", *(" ".join(map(str, [*clause, 0])) for clause in pigeons(24))]
    ended = cli("solve", write("\n".join(lines), "pigeons.cnf"), "--time-limit", 0.05, "--json")
    assert ended.code == 3
    assert [ended.json[key] for key in ("values", "objective", "feasible", "optimal")] == [None, None, False, False]


CTRL_C = """
import os, signal, hardplus._cli
from hardplus._solve.problem import Incumbent
offer = Incumbent.offer
def interrupted(*arguments):
    if arguments[0].best is not None:
        os.killpg(0, signal.SIGINT)
    return offer(*arguments)
Incumbent.offer = interrupted
hardplus._cli.main()
"""


@pytest.mark.parametrize("method", ["exact", "anneal"])
def test_ctrl_c_keeps_the_best_so_far_and_leaves_no_process(method, tmp_path):
    rng = np.random.default_rng(0)
    pairs = {pair: int(rng.integers(-9, 10)) for pair in itertools.combinations(range(1, 71), 2)}
    hardplus.save(constructed(Target.from_polynomial(pairs), activation="hardplus"), tmp_path / "m")
    command = [sys.executable, "-c", CTRL_C, "solve", "m", "--method", method, "--time-limit", "250", "--json"]
    job = subprocess.run(
        command,
        cwd=tmp_path,
        capture_output=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        check=True,
    )
    result = json.loads(job.stdout)
    assert (result["feasible"], result["optimal"]) == (True, False)
    assert "interrupted" in result["warnings"][0]
    assert not [link for link in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(link) == str(tmp_path)]
