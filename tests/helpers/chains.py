"""What the samplers' tests share: models, a plain block Gibbs sampler, and a chi-square test."""

import numpy as np
import oracle
from scipy import sparse, special, stats

import hardplus


def random_model(visible, hidden, scale=1.0, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale, (visible, hidden)) * (rng.random((visible, hidden)) < density)
    biases = rng.normal(0, min(scale, 1), visible), rng.normal(0, min(scale, 1), hidden)
    return hardplus.RBM(weights if density == 1 else sparse.csc_array(weights), *biases, offset=1.5)


def philox(counter, key):
    """Philox4x32-10 on four and two words, which may be arrays."""
    (a, b, c, d), (k, j) = [np.asarray(word, dtype=np.uint64) for word in counter], key
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high_c ^ b ^ np.uint64(k), low_c, high_a ^ d ^ np.uint64(j), low_a
        k, j = (k + 0x9E3779B9) % 2**32, (j + 0xBB67AE85) % 2**32
    return np.array([a, b, c, d])


def uniforms(key, chains, units, clock):
    """The number that each unit of each chain draws at one step."""
    chain, unit = np.meshgrid(chains, units, indexing="ij")
    rest, keys = (chain, chain * 0 + clock % 2**32, chain * 0 + clock // 2**32), (key % 2**32, key % 2**64 >> 32)
    word = np.choose(unit % 8 // 2, philox((unit // 8, *rest), keys))
    coarse = np.where(unit % 2, word // 2**16, word % 2**16)
    low, high, _, _ = philox((2**31 + unit, *rest), keys)
    return (coarse + (low + high % 2**21 * 2**32) / 2**53) / 2**16


def plain_gibbs(model, states, sweeps, key):
    """Block Gibbs in float64 by matrix products, on the package's random numbers."""
    weights, chains = oracle.matrix(model), np.arange(len(states))
    visible_units = np.arange(model.visible)
    hidden_units = -(-model.visible // 64) * 64 + np.arange(model.hidden)
    for sweep in range(sweeps):
        hidden = uniforms(key, chains, hidden_units, 2 * sweep) < special.expit(states @ weights + model.hidden_bias)
        inputs = hidden @ weights.T + model.visible_bias
        states = uniforms(key, chains, visible_units, 2 * sweep + 1) < special.expit(inputs)
    return states.astype(np.uint8)


def probabilities(model, given=None):
    """The probability of each visible state, first variable most significant. `given` maps positions to bits."""
    logs = np.array(
        [
            float(oracle.log_weight(model, state)) if all(state[i] == b for i, b in (given or {}).items()) else -np.inf
            for state in oracle.states(model.visible)
        ]
    )
    return special.softmax(logs)


def chi_square(states, chances):
    """Return the p-value. States that are expected fewer than five times count as one."""
    numbers = states.astype(int) @ 2 ** np.arange(states.shape[1])[::-1]
    seen, expected = np.bincount(numbers, minlength=len(chances)), chances * len(states)
    rare = expected < 5
    common = stats.chisquare(seen[~rare], expected[~rare] * seen[~rare].sum() / expected[~rare].sum()).pvalue
    return min(common, stats.binomtest(int(seen[rare].sum()), len(states), min(1.0, chances[rare].sum())).pvalue)
