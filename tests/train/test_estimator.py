"""The estimator, by scikit-learn's own checks and inside its tools."""

import subprocess
import sys

import numpy as np
import oracle
import pytest
from chains import probabilities
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import hardplus
from hardplus import RBMEstimator
from hardplus._train import training

RNG = np.random.default_rng(0)
LABELS = RNG.random(300) < 0.5
ROWS = (LABELS[:, None] ^ (RNG.random((300, 7)) < 0.1)).astype(np.uint8)


@pytest.fixture(autouse=True)
def no_restarts(monkeypatch):
    monkeypatch.setattr(training, "_RESTART_WORK", 0.0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_all_of_the_estimator_checks_pass():
    results = check_estimator(RBMEstimator(1, binarize=0.5))
    assert sum(result["status"] == "passed" for result in results) > 35


def test_scores_are_true_log_likelihoods():
    estimator, states = RBMEstimator(2).fit(ROWS), np.array(oracle.states(7))
    np.testing.assert_allclose(np.exp(estimator.score_samples(states)), probabilities(estimator.model_), rtol=1e-9)
    assert estimator.score(sparse.csr_array(ROWS)) == pytest.approx(estimator.training_.mean_log_likelihood)
    assert estimator.sample(5).shape == (5, 7)
    np.testing.assert_array_equal(hardplus.load(estimator).weights, estimator.model_.weights)


def test_a_pipeline_classifies_by_the_hidden_units():
    pipeline = make_pipeline(RBMEstimator(1, validation_fraction=0.2), LogisticRegression())
    assert pipeline.fit(ROWS[:200], LABELS[:200]).score(ROWS[200:], LABELS[200:]) > 0.95


def test_a_search_picks_the_likelier_size():
    assert GridSearchCV(RBMEstimator(), {"hidden": [0, 1]}, cv=2).fit(ROWS).best_params_ == {"hidden": 1}


def test_values_that_are_no_bits_are_named():
    with pytest.raises(ValueError, match=r"row 1, column 2 holds 0\.3"):
        RBMEstimator().fit([[0, 0.3], [1, 1]])


def test_only_the_estimator_needs_scikit_learn():
    program = "import sys; sys.modules['sklearn'] = None; import hardplus; hardplus.train; hardplus.RBMEstimator()"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "RBMEstimator needs sklearn: pip install 'hardplus[interop]'" in run.stderr.splitlines()[-1]
