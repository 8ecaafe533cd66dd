"""The worked examples run, and find what docs/tutorial.md says that they find."""

import runpy
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder, and returns its globals and what it printed."""
    monkeypatch.chdir(tmp_path)
    return lambda name: (runpy.run_path(str(EXAMPLES / name), run_name="__main__"), capsys.readouterr().out)


@pytest.mark.search
def test_the_annealer_finds_the_cheapest_plan_within_the_devices_limits(example):
    found, _ = example("dwave_constraints.py")
    compiled, answer = found["compiled"], found["answer"]
    plans = found["dimod"].ExactCQMSolver().sample_cqm(found["problem"]).record
    assert (compiled.verdict, answer.best.objective) == ("proved", plans.energy[plans.is_feasible].min())
    assert compiled.max_degree <= 15
    assert max(compiled.max_coupling, compiled.max_field) <= 31
    assert answer.feasible > answer.rows / 2


def test_the_likelihood_is_that_of_scikit_learns_own_free_energy(example):
    found, _ = example("sklearn_likelihood.py")
    estimator, scores, test = found["estimator"], found["scores"], found["test"]
    hidden = np.arange(2**16)[:, None] >> np.arange(16) & 1
    inputs = hidden @ estimator.components_ + estimator.intercept_visible_
    log_z = logsumexp(hidden @ estimator.intercept_hidden_ + np.logaddexp(0, inputs).sum(axis=1))
    assert scores[16].mean_log_likelihood == pytest.approx(-estimator._free_energy(test).mean() - log_z, abs=1e-9)
    assert scores[0].mean_log_likelihood < scores[16].mean_log_likelihood < estimator.score_samples(test).mean()


def test_a_true_sampler_passes_the_known_answer_and_a_stuck_one_fails(example):
    found, printed = example("check_a_sampler.py")
    assert (found["model"].visible, found["compiled"].verdict) == (1000, "proved")
    assert found["passed"] == {"exact": True, "block_gibbs": False}
    assert "probability 0.787" in printed


def test_parity_grows_linearly_and_inner_product_exponentially(example):
    found, _ = example("parity_and_inner_product.py")
    assert all(parity < 1.5 * bits for bits, parity, _ in found["rows"])
    assert found["rows"][-1][2] > 10**9
    assert all(larger > 1.5 * smaller for smaller, larger in pairwise(found["built"]))


def test_the_timetable_keeps_its_rules_and_no_other_earns_more(example):
    found, printed = example("timetable.py")
    points = eval(
        f"lambda {', '.join(found['variables'])}: "
        f"{' + '.join(found['wishes'])} if ({') and ('.join(found['rules'])}) else -99"
    )
    best = max(points(*values) for values in product(*found["variables"].values()))
    assert (found["compiled"].verdict, found["plan"].objective, points(**found["plan"].values)) == (
        "proved",
        best,
        best,
    )
    assert "physics != chemistry; the given physics=9:00" in printed
