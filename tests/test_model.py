"""The model and target types."""

import dataclasses

import numpy as np
import oracle
import pytest
from problems import ACTIVATIONS, random_model
from scipy import sparse

import hardplus
from hardplus import RBM, InputError, Target


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("scale", [1e-8, 1, 1e3, 1e12, 1e300])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.bsr_array])
def test_log_weight_is_accurate_at_any_scale(activation, scale, storage):
    model = random_model(np.random.default_rng(0), 4, 3, scale, activation)
    model = dataclasses.replace(model, weights=storage(model.weights))
    states = oracle.states(4)
    np.testing.assert_allclose(model.log_weight(states), oracle.log_weights(model), rtol=1e-14)
    assert model.free_energy(states[5]) == -model.log_weight(states)[5]


def test_large_weights_cancel_without_loss():
    model = RBM([[1e17], [0.25]], [-1e17, 0.0], [0.125])
    assert model.log_weight([1, 1]) == 0.375


def test_a_model_is_frozen_and_owns_its_arrays():
    weights = np.ones((2, 1))
    model = RBM(weights, [0, 0], [0])
    weights[0, 0] = 5
    assert model.max_weight == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.offset = 1.0
    for array in (model.weights, model.visible_bias, RBM(sparse.csc_array(weights), [0, 0], [0]).weights.data):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 2


def test_a_target_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Target.from_table([0.0, 1.0]).visible = 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": np.ones((2, 3))}, "visible_bias has shape"),
        ({"weights": np.ones(3)}, "must be a matrix"),
        ({"weights": [[1, 2], [3]]}, "rectangular"),
        ({"weights": np.ones((3, 2), dtype=complex)}, "real numbers"),
        ({"hidden_bias": [0, np.nan]}, r"hidden_bias holds nan at index \[1\]"),
        ({"hidden_bias": [0, 2**53 + 1]}, "cannot store exactly"),
        ({"hidden_bias": [0.5, 2**53 + 1]}, "cannot store exactly"),
        ({"weights": sparse.csc_array(([1.0], [3], [0, 1, 1]), shape=(3, 2))}, "no valid sparse matrix"),
        ({"weights": sparse.csc_array(([], [], [0, 10**8, 0]), shape=(3, 2))}, "no valid sparse matrix"),
        ({"offset": np.inf}, "offset holds inf"),
        ({"offset": [1, 2]}, "one number"),
        ({"activation": "relu"}, "activation must be"),
        ({"activation": "threshold"}, "output_weights"),
        ({"names": ["a", "b"]}, "2 names for 3"),
        ({"names": ["a", "b", "a"]}, "'a' is given to 2"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        RBM(**{"weights": np.ones((3, 2)), "visible_bias": np.ones(3), "hidden_bias": np.ones(2)} | change)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Target.from_table(np.zeros(6)), "shape"),
        (lambda: Target.from_table(np.zeros((4, 4))), "shape"),
        (lambda: Target.from_table([]), "shape"),
        (lambda: Target.from_table([0, np.inf]), "holds inf"),
        (lambda: Target.from_clauses([[1, 3]], 2), "3 is no literal"),
        (lambda: Target.from_clauses([[0]], 2), "0 is no literal"),
        (lambda: Target.from_polynomial({(1,): np.nan}, 2), "is nan"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_every_public_name_resolves():
    assert all(getattr(hardplus, name).__name__ == name for name in hardplus.__all__)


@pytest.mark.parametrize(
    ("names", "count"),
    [(["a", "_aux1", "_aux2"], 2), (["_aux1", "b", "_aux1_"], 1), (["a", "b", "_aux2"], 0), (["_aux1", "b", "c"], 0)],
)
def test_the_last_names_tell_which_units_are_auxiliary(names, count):
    assert RBM(np.zeros((3, 1)), np.zeros(3), [0], names=names).auxiliary == count
