"""Block Gibbs draws what plain float64 arithmetic would, whatever shortcuts it takes."""

import gc
import weakref

import numpy as np
import pytest
from chains import chi_square, philox, plain_gibbs, probabilities, random_model
from scipy import sparse, special

import hardplus
from hardplus._sampling.block import BlockPath
from hardplus._sampling.chains import stream_key
from hardplus._sampling.paths import BLOCK_CHAINS, Streams


def random_states(chains, visible):
    return np.random.default_rng(1).integers(0, 2, (chains, visible), dtype=np.uint8)


def cancelling(size):
    """Each hidden input is a small difference of numbers near `size`, which float32 would lose."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(40, 70))
    weights[0], weights[1] = size + weights[0], -size
    return hardplus.RBM(weights, np.r_[1e3 * size, 1e3 * size, np.zeros(38)], rng.normal(size=70))


def masked():
    model = random_model(30, 20)
    weights, visible_bias = model.weights.copy(), model.visible_bias.copy()
    weights[3, 4], visible_bias[7], visible_bias[8] = -1e30, -1e300, 1e30
    return hardplus.RBM(weights, visible_bias, model.hidden_bias)


MODELS = {
    "mild": lambda: random_model(200, 130, 0.2),
    "too large for the cache": lambda: random_model(330, 200, 0.1),
    "one word each": lambda: random_model(64, 64, 0.5),
    "tiny": lambda: random_model(1, 1),
    "no hidden units": lambda: random_model(70, 0),
    "no visible units": lambda: random_model(0, 3),
    "sparse": lambda: random_model(400, 300, 2, density=0.01),
    "stored sparse": lambda: random_model(50, 30, density=0.5),
    "thousands": lambda: random_model(90, 70, 3000),
    "cancelling millions": lambda: cancelling(3e6),
    "beyond float32": lambda: random_model(20, 10, 1e60),
    "masks": masked,
    "compiled": lambda: hardplus.compile("multiplier:3").model,
}


def test_the_reference_generator_gives_the_published_answers():
    assert philox([0] * 4, [0] * 2).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    counter, key = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]
    assert philox(counter, key).tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("name", MODELS)
def test_every_bit_is_that_of_float64(name):
    model = MODELS[name]()
    states = random_states(300, model.visible)
    expected = plain_gibbs(model, states, 6, stream_key(5, states))
    assert np.array_equal(hardplus.gibbs(model, states, sweeps=6, seed=5), expected)


def test_a_trained_model_gives_the_bits_of_float64(corpus):
    model, states = hardplus.load(corpus / "rbm/cd25_500.npz"), random_states(40, 784)
    assert np.array_equal(
        hardplus.gibbs(model, states, 30, seed=0), plain_gibbs(model, states, 30, stream_key(0, states))
    )


def test_chances_below_one_in_65536_keep_their_size():
    model = hardplus.RBM(np.zeros((1000, 0)), np.repeat([-12.5, 12.5], 500), [])
    states = hardplus.gibbs(model, np.zeros((30_000, 1000), dtype=np.uint8), seed=0)
    expected = 500 * 30_000 * special.expit(-12.5)
    for count in (np.count_nonzero(states[:, :500]), np.count_nonzero(states[:, 500:] == 0)):
        assert abs(count - expected) < 4 * np.sqrt(expected)


def test_many_chains_from_one_state_reach_the_distribution():
    model = random_model(5, 4)
    assert chi_square(hardplus.gibbs(model, np.zeros((30_000, 5)), 40, seed=0), probabilities(model)) > 1e-3


def test_threads_and_storage_do_not_change_the_samples():
    model, states = random_model(300, 200, 0.3), random_states(101, 300)
    other = hardplus.RBM(sparse.csc_array(model.weights), model.visible_bias, model.hidden_bias)
    one = hardplus.gibbs(model, states, 50, threads=1, seed=0)
    assert np.array_equal(one, hardplus.gibbs(model, states, 50, threads=3, seed=0))
    assert np.array_equal(one, hardplus.gibbs(other, states, 50, threads=2, seed=0))


def test_an_integer_seed_repeats_the_run_and_not_the_noise():
    """scikit-learn/scikit-learn#4227: with zero weights, a state is nothing but the last sweep's noise."""
    model, zeros = hardplus.RBM(np.zeros((64, 8)), np.zeros(64), np.zeros(8)), np.zeros((1, 64))

    def loop():
        states = [zeros]
        for _ in range(20):
            states.append(hardplus.gibbs(model, states[-1], sweeps=1, seed=0))
        return np.vstack(states)

    assert len(np.unique(loop(), axis=0)) == 21
    assert np.array_equal(loop(), loop())
    assert len({hardplus.gibbs(model, zeros, sweeps, seed=0).tobytes() for sweeps in range(20)}) == 20
    assert len({hardplus.gibbs(model, zeros, seed=seed).tobytes() for seed in range(20)}) == 20
    rng = np.random.default_rng(0)
    assert len({hardplus.gibbs(model, zeros, seed=rng).tobytes() for _ in range(20)}) == 20


def test_chains_and_units_are_uncorrelated():
    model = hardplus.RBM(np.zeros((400, 1)), np.zeros(400), [0])
    spins = 2.0 * hardplus.gibbs(model, np.zeros((400, 400)), seed=0) - 1
    for products in (spins @ spins.T, spins.T @ spins):
        scores = products[np.triu_indices(400, 1)] / 20
        assert abs(scores.std() - 1) < 0.01
        assert np.abs(scores).max() < 5.5


def test_shapes_are_kept_and_the_input_is_left_alone():
    model, states = random_model(6, 3), random_states(4, 6)
    before = states.copy()
    result = hardplus.gibbs(model, states, 3)
    assert (result.dtype, result.shape) == (np.uint8, (4, 6))
    assert np.array_equal(states, before)
    assert np.array_equal(hardplus.gibbs(model, states, 0), before)
    assert hardplus.gibbs(model, [0, 1, 0, 1, 1, 0]).shape == (6,)
    assert hardplus.gibbs(model, np.zeros((0, 6))).shape == (0, 6)


def test_a_model_is_not_kept_alive():
    model = random_model(6, 3)
    hardplus.gibbs(model, np.zeros(6))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"states": np.zeros((2, 5))}, "5 columns"),
        ({"states": np.full((2, 6), 0.5)}, "0 or 1"),
        ({"sweeps": -1}, "sweeps"),
        ({"sweeps": 1.5}, "sweeps"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
        ({"device": "tpu"}, "device"),
        ({"model": hardplus.RBM(np.zeros((6, 1)), np.zeros(6), [0], activation="hardplus")}, "softplus"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(hardplus.InputError, match=cause):
        hardplus.gibbs(**{"model": random_model(6, 3), "states": np.zeros((2, 6))} | options)


def test_chains_that_move_in_blocks_keep_their_own_betas_and_potentials():
    model, chains = random_model(330, 200, 0.1), BLOCK_CHAINS + 3
    path, states = BlockPath(model, np.zeros(530), annealed=True), random_states(chains, 530)
    betas, last = np.random.default_rng(0).random((3, chains)), states[-2:-1].copy()
    potentials = path.advance(states, betas, 4, Streams(7))
    assert np.array_equal(potentials[:, -2:-1], path.advance(last, betas[:, -2:-1], 4, Streams(7, chains - 2)))
    assert potentials[0] == pytest.approx(path.exact_potential(states, potentials[0]), abs=0.01)
