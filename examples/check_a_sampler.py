"""Tests samplers against an RBM of 1,000 bits whose answer is known.

The target is a magnet with two phases, and depends only on the number of ones. So that number's distribution follows
from the binomial coefficients, with no sampling and no trust in the model beyond its proven error.
"""

import math

import numpy as np
from scipy.special import expit, gammaln, softmax

import hardplus

BITS, SAMPLES, FALSE_ALARMS = 1000, 500, 0.001

ones = np.arange(BITS + 1)
magnetisation = 2 * ones / BITS - 1
log_weights = 0.6 * BITS * magnetisation**2 + magnetisation
compiled = hardplus.compile("symmetric:" + ",".join(map(str, log_weights)), eps=1e-6, method="construct")
model = compiled.model
print(f"{model.visible} visible and {model.hidden} hidden units, {compiled.verdict}")

truth = softmax(log_weights - gammaln(ones + 1) - gammaln(BITS - ones + 1))
print(f"the phase of mostly ones has probability {truth[ones > BITS / 2].sum():.3f}")


def block_gibbs(model, count, sweeps=20):
    """The sampler under test. Put yours here: it returns independent rows of bits."""
    rng, weights = np.random.default_rng(0), model.dense_weights()
    visible = rng.random((count, model.visible)) < 0.5
    for _ in range(sweeps):
        hidden = rng.random((count, model.hidden)) < expit(visible @ weights + model.hidden_bias)
        visible = rng.random(visible.shape) < expit(hidden @ weights.T + model.visible_bias)
    return visible


def exact(model, count):
    return hardplus.sample(model, count, method="exact", seed=0).states


# By the Dvoretzky-Kiefer-Wolfowitz inequality, a true sampler's cumulative frequencies stray further than the first
# term only in FALSE_ALARMS of all runs. The second term is more than the model's error can move a probability.
allowance = math.sqrt(math.log(2 / FALSE_ALARMS) / (2 * SAMPLES)) + 3 * compiled.error_bound
passed = {}
for sampler in (exact, block_gibbs):
    counts = np.bincount(sampler(model, SAMPLES).sum(axis=1, dtype=int), minlength=BITS + 1)
    gap = np.abs(np.cumsum(counts / SAMPLES - truth)).max()
    passed[sampler.__name__] = gap <= allowance
    outcome = "passes" if gap <= allowance else "FAILS"
    print(f"{sampler.__name__:<12} {outcome}: off by {gap:.3f}, and chance explains {allowance:.3f}")
