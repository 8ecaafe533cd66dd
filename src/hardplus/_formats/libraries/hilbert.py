"""The Hilbert space of a NetKet state. No file names it, but a saved `MCState` holds the states of its chains."""

import math
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.libraries.arrays import has_keys
from hardplus._formats.libraries.codec import Choices
from hardplus._formats.libraries.sums import sums, total
from hardplus._model import RBM
from hardplus._support.arguments import as_floats
from hardplus._support.wording import counted, listed

_SITES = {"spin": (-1, 1), "qubit": (0, 1)}
_CHAINS = "\N{GREEK SMALL LETTER SIGMA}"
# Fewer chains may share a total Sz by chance, and one or two states are what any ordered magnet shows.
_LEAST_CHAINS, _LEAST_STATES = 8, 3
# The states of another total Sz keep a probability of about e to the minus this, which float64 cannot see beside 1.
_SUPPRESSION = 40


class Space(NamedTuple):
    # A key of _SITES.
    sites: str
    # The number of ones in every state, where the total Sz is fixed.
    ones: int | None
    warnings: tuple[str, ...]


def space_of(tree: Any, visible: int, choices: Choices) -> Space:
    """Take what the user says, then what the chains show, and warn of whatever is only assumed."""
    chains = _chains(tree, visible)
    possible = [name for name, values in _SITES.items() if np.isin(chains, values).all()]
    if not possible or choices.hilbert not in (None, *possible):
        found = listed([f"{value:g}" for value in np.unique(chains)])
        advice = f"so its sites are no {choices.hilbert}s" if possible else "but only Spin(1/2) and Qubit are read"
        raise InputError(f"NetKet's chains hold the values {found}, {advice}")
    sites = choices.hilbert or possible[0]
    if choices.total_sz is not None:
        return Space(sites, _ones(choices.total_sz, visible), ())
    if choices.hilbert is None and len(possible) > 1:
        assumption = (
            "NetKet's Hilbert space is not saved with its parameters, and was taken to be free spins of +-1. If it "
            f"is Qubit, {_advice('hilbert', 'qubit')}; if its total Sz is fixed, {_advice('total_sz', 0)}"
        )
        return Space(sites, None, (assumption,))

    counts = np.unique((chains == 1).sum(axis=1)).tolist()
    if len(counts) != 1:
        return Space(sites, None, ())
    total_sz = counts[0] - visible / 2
    seen = f"in NetKet's {counted(len(chains), 'chain')} the total Sz is always {total_sz:g}"
    if choices.hilbert is None and len(chains) >= _LEAST_CHAINS and len(np.unique(chains, axis=0)) >= _LEAST_STATES:
        kept = f"{seen}, so the model was kept to those states. If it is not fixed, {_advice('hilbert', sites)}"
        return Space(sites, counts[0], (kept,))
    free = f"{seen}, but the model is over all states. If it is fixed, {_advice('total_sz', total_sz)}"
    return Space(sites, None, (free,))


def restricted(model: RBM, ones: int) -> tuple[RBM, float]:
    """Subtract penalty * (sum(x) - ones)^2 from g. Also return a bound on the change where that is zero.

    The square has a term -x_i S for each bit, where S sums the later bits. Up to something linear that is
    (1 - x_i) (S + 1): one hidden unit, whose input x_i pushes from well above zero to well below.
    """
    weights, size = model.dense_weights(), model.visible
    # A flip gains no more than the steepest slope of g, and there are `size` bits to flip.
    slope = (np.abs(model.visible_bias) + np.abs(weights).sum(axis=1)).max()
    # A power of two, so that its multiples are exact.
    penalty = 2.0 ** np.ceil(np.log2(slope + math.log(size) + _SUPPRESSION))
    bits = np.arange(size)
    units = (np.tri(size, k=-1) - np.diag(size + 1 - bits))[:, :-1]
    linear = 2 * ones - 1 - 2 * bits + 2 * (bits < size - 1)
    added = penalty * np.append(linear, -(ones**2) - 2 * (size - 1))
    terms = np.concatenate([model.visible_bias, [model.offset], added])
    biases, rounding = sums(np.tile(np.arange(size + 1), 2), terms, size + 1)
    hidden_bias = np.append(model.hidden_bias, np.full(size - 1, 2 * penalty))
    result = RBM(np.hstack([weights, 2 * penalty * units]), biases[:-1], hidden_bias, biases[-1])
    return result, total([rounding, size * math.exp(-_SUPPRESSION)])


def _chains(tree: Any, visible: int) -> Floats:
    """Shape (chains, visible). Saved variables have none, and neither has a state with an exact sampler."""
    sampler = tree["sampler_state"] if has_keys(tree, "sampler_state") else None
    if sampler is None or not has_keys(sampler, _CHAINS):
        return np.zeros((0, visible))
    chains = as_floats(sampler[_CHAINS], "the sampler's state")
    if chains.shape[-1:] != (visible,):
        raise InputError(f"the sampler's state has shape {chains.shape}, but the kernel has {visible} sites")
    return chains.reshape(-1, visible)


def _ones(total_sz: float, visible: int) -> int:
    if (ones := total_sz + visible / 2) not in range(visible + 1):
        raise InputError(
            f"the total Sz of {visible} sites goes from {-visible / 2:g} in steps of 1, and is never {total_sz}"
        )
    return int(ones)


def _advice(name: str, value: str | float) -> str:
    in_python, typed = (f'"{value}"', value) if isinstance(value, str) else (f"{value:g}",) * 2
    return f"load it with {name}={in_python} or convert it with --{name.replace('_', '-')} {typed}"
