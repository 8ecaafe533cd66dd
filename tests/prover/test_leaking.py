"""A model that is right on the allowed states, but leaves the forbidden ones too likely."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

import hardplus
from hardplus import RBM, Target
from hardplus._checker.verdict import Statement
from hardplus._core.claim import Claim
from hardplus._source.leaking import refute_by_weighing


def penalised(clauses, visible, penalty, activation="softplus"):
    """A model of the formula whose g is minus the penalty for each broken clause."""
    soft = Target.from_clauses(clauses, visible, weights=[penalty] * len(clauses))
    return hardplus.compile(soft, eps=1e-6, activation=activation, bare=True).model


def formula(rng, visible, count):
    rows = ((rng.choice(visible, 3, replace=False) + 1) * rng.choice([-1, 1], 3) for _ in range(count))
    return [row.tolist() for row in rows if row.max() > 0]


@pytest.mark.parametrize(("penalty", "verdict"), [(4, "refuted"), (25, "unknown")])
def test_weak_penalties_are_refuted_beyond_24_variables(penalty, verdict):
    clauses = formula(np.random.default_rng(0), 36, 160)
    result = hardplus.verify(penalised(clauses, 36, penalty), Target.from_clauses(clauses, 36))
    assert (result.verdict, "exact log Z" in result.reason) == (verdict, verdict == "refuted")


@pytest.mark.parametrize("seed", range(12))
def test_the_least_error_is_no_more_than_the_true_one(seed):
    rng, states = np.random.default_rng(seed), np.array(list(product((0, 1), repeat=8)))
    clauses = formula(rng, 8, 24)
    target, model = Target.from_clauses(clauses, 8), penalised(clauses, 8, 1 + seed, ["softplus", "hardplus"][seed % 2])
    bias = model.visible_bias + rng.normal(size=8) * 1e-4
    model = RBM(model.weights, bias, model.hidden_bias, model.offset, activation=model.activation)
    g, is_allowed = model.log_weight(states), target.log_weight(states) == 0
    true = max(np.abs(g[is_allowed]).max(), softmax(g)[~is_allowed].sum())
    verdict = refute_by_weighing(Statement(model, target._graph, Claim("eps", 1e-3)), target, None)
    assert true < 2e-3 if verdict is None else 1e-3 < verdict.least_error <= true


def test_an_empty_model_of_a_public_formula_is_refuted_with_a_figure(corpus):
    result = hardplus.verify(RBM(np.zeros((100, 0)), np.zeros(100), []), corpus / "cnf/uf100-01.cnf")
    assert (result.verdict, result.least_error > 0.1) == ("refuted", True)
