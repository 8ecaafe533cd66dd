"""NetKet's RBM: ln psi = visible_bias . s + sum of ln cosh(bias + s . kernel), over spins or qubits.

Since 2 cosh is a sum over one hidden spin, this is a model with hidden spins, less ln 2 for each hidden unit.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, dense, has_keys, stored
from hardplus._formats.libraries.pairwise import Pairwise, scaled, sums, total
from hardplus._formats.source import Source
from hardplus._model import RBM
from hardplus._support.arguments import as_floats, require
from hardplus._support.wording import counted, listed

_MEANINGS = {
    "psi": "exp(g) is NetKet's psi. NetKet samples psi squared, which is exp(2g)",
    "psi-squared": "exp(g) is NetKet's psi squared, the distribution that NetKet samples",
}
_SITE_NOTES = {"spin": "its sites are Spin(1/2), and spin +1 is bit 1", "qubit": "its sites are Qubit, of 0 and 1"}
_ADVICE = 'For that, give netket="psi-squared" in Python, or convert with --netket psi-squared'
# ln 2 as two floats, whose sum is off by less than _LN2_ERROR.
_LN2_PARTS, _LN2_ERROR = (0.6931471805599453, 2.3190468138462996e-17), 1e-33
# A constant below this is left over from rounding, as when the model came from NetKet, and is reported as such.
_NEGLIGIBLE = 1e-12
# The extension type under which Flax packs an array.
_ARRAY = 1
_DTYPES = ("int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128")
_SITES = {"spin": (-1, 1), "qubit": (0, 1)}
_CHAINS = "\N{GREEK SMALL LETTER SIGMA}"
# Fewer chains may share a total Sz by chance, and one or two states are what any ordered magnet shows.
_LEAST_CHAINS, _LEAST_STATES = 8, 3
# The states of another total Sz keep a probability of about e to the minus this, which float64 cannot see beside 1.
_SUPPRESSION = 40


def _parameters(tree: Any) -> Any:
    """Unwrap a saved variational state, or its variables."""
    for key in ("variables", "params"):
        tree = tree[key] if has_keys(tree, key) else tree
    return tree


def _read(tree: Any, choices: Choices) -> Reading:
    kernel, hidden_bias, visible_bias = _arrays(_parameters(tree))
    visible, hidden = kernel.shape
    space = _space_of(tree, visible, choices)
    graph = Pairwise.of(RBM(kernel, visible_bias, hidden_bias))
    graph = graph.plus([-part for part in _LN2_PARTS] * hidden, hidden * _LN2_ERROR)
    model, error = graph.in_bits(_first_spin(space.sites, visible)).model(np.arange(visible))
    if choices.netket == "psi-squared":
        model, error = _squared(model), 2 * error
    if space.ones is not None:
        model, rounding = _restricted(model, space.ones)
        error = total([error, rounding])
    notes = (_SITE_NOTES[space.sites],)
    if choices.netket is None:
        return Reading(model, error, notes, (f"{_MEANINGS['psi']}. {_ADVICE}", *space.warnings))
    return Reading(model, error, (_MEANINGS[choices.netket], *notes), space.warnings)


def _first_spin(sites: str, visible: int) -> int:
    """Qubits are bits already, which leaves only the hidden units as spins."""
    return visible if sites == "qubit" else 0


def _arrays(parameters: Any) -> tuple[Floats, Floats, Floats]:
    layer = parameters["Dense"] if has_keys(parameters, "Dense") else None
    if layer is None or not has_keys(layer, "kernel"):
        raise InputError("params/Dense/kernel is missing, so these are not the parameters of netket.models.RBM")
    if other := (set(parameters) - {"Dense", "visible_bias"}) | (set(layer) - {"kernel", "bias"}):
        raise InputError(f"netket.models.RBM has no parameter {min(map(repr, other))}")
    kernel = _real(layer["kernel"], "kernel")
    if kernel.ndim != 2 or not kernel.size:
        raise InputError(f"the kernel must be a matrix, visible x hidden, but has shape {kernel.shape}")
    biases = []
    for holder, name, size in (layer, "bias", kernel.shape[1]), (parameters, "visible_bias", len(kernel)):
        biases.append(_real(holder[name], name) if name in holder else np.zeros(size))
        if biases[-1].shape != (size,):
            raise InputError(f"{name} has shape {biases[-1].shape}, but a kernel of shape {kernel.shape} needs {size}")
    return kernel, biases[0], biases[1]


def _real(values: Any, name: str) -> Floats:
    if getattr(getattr(values, "dtype", None), "kind", None) != "c":
        return as_floats(values, name)
    if np.any(np.imag(values)):
        raise InputError(f"{name} is complex, and then neither psi nor its square is a real RBM")
    return as_floats(np.real(values), name)


def _squared(model: RBM) -> RBM:
    """Double g: each hidden unit twice."""
    units = np.tile(np.arange(model.hidden), 2)
    visible_bias, offset = scaled(model.visible_bias, 1)[0], scaled(np.array([model.offset]), 1)[0]
    return RBM(model.weights[:, units], visible_bias, model.hidden_bias[units], offset)


def _root(model: RBM) -> tuple[RBM, float]:
    """Halve g less its offset, which takes one of each pair of equal hidden units."""
    weights, seen, units = dense(model), Counter[bytes](), []
    for unit in range(model.hidden):
        key = (np.append(weights[:, unit], model.hidden_bias[unit]) + 0.0).tobytes()
        seen[key] += 1
        units += [unit] * (seen[key] % 2)
    if 2 * len(units) != model.hidden:
        raise InputError(
            "the square of NetKet's psi has each hidden unit twice, and this model has not. Write it as psi, or "
            "compile half of the target's log-weights (--beta 0.5, for costs) and write that as psi"
        )
    halves, error = scaled(model.visible_bias, -1)
    return RBM(weights[:, units], halves, model.hidden_bias[units]), error


def _build(model: RBM, choices: Choices) -> Built:
    is_squared = choices.netket == "psi-squared"
    psi, halving = _root(model) if is_squared else (replace(model, offset=0.0), 0.0)
    if not (psi.visible and psi.hidden):
        raise InputError("NetKet's RBM needs at least one visible and one hidden unit")
    kernel = np.zeros_like(dense(psi), dtype=model.dtype)
    sites = choices.hilbert or "spin"
    spins = Pairwise.of(psi).in_spins(model.dtype, _first_spin(sites, psi.visible))
    spins = spins.plus(_LN2_PARTS * psi.hidden, psi.hidden * _LN2_ERROR)
    kernel[spins.edges[:, 0], spins.edges[:, 1] - psi.visible] = spins.couplings
    visible_bias, bias = (stored(model, part) for part in np.split(spins.fields, [psi.visible]))
    tree = {"params": {"Dense": {"bias": bias, "kernel": kernel}, "visible_bias": visible_bias}}

    once = spins._replace(error=total([spins.error, halving]))
    whole = once.plus([model.offset, once.constant], once.error) if is_squared else once.plus([model.offset])
    if abs(whole.constant) < _NEGLIGIBLE:
        whole = whole._replace(constant=0.0, error=total([whole.error, abs(whole.constant)]))
    meaning = _MEANINGS[choices.netket or "psi"]
    note = f"build it as netket.models.RBM(alpha={_alpha(psi.visible, psi.hidden)}); {_SITE_NOTES[sites]}"
    return Built(tree, whole.constant, whole.error, (meaning, note))


def _alpha(visible: int, hidden: int) -> float:
    """NetKet takes int(alpha * visible) units, which for 15 / 11 gives 14."""
    ratio = hidden / visible
    return ratio if int(ratio * visible) == hidden else math.nextafter(ratio, math.inf)


def _decode(source: Source, _: Choices) -> Any:
    msgpack = require("msgpack", "interop", "A NetKet file")

    def array(code: int, data: bytes) -> Any:
        """Leave out what is of no use here, such as a random generator's key."""
        shape, dtype, content = msgpack.unpackb(data) if code == _ARRAY else ((), None, b"")
        return np.frombuffer(content, dtype).reshape(shape) if dtype in _DTYPES else None

    try:
        return msgpack.unpackb(source.data, ext_hook=array, strict_map_key=False)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise InputError(f"damaged NetKet file: {str(error) or type(error).__name__}") from error


def _encode(tree: Mapping[str, Any]) -> bytes:
    msgpack = require("msgpack", "interop", "A NetKet file")

    def array(values: Floats) -> Any:
        return msgpack.ExtType(_ARRAY, msgpack.packb((values.shape, values.dtype.name, values.tobytes())))

    return bytes(msgpack.packb(tree, default=array))


def _is_file(data: bytes) -> bool:
    """A small map, whose first key is short text."""
    return len(data) > 1 and 0x81 <= data[0] <= 0x8F and 0xA1 <= data[1] <= 0xBF and b"\xa6kernel" in data


CODEC = Codec(_read, _build, _decode, _encode, _is_file, lambda tree: has_keys(_parameters(tree), "Dense"))


class _Space(NamedTuple):
    # A key of _SITES.
    sites: str
    # The number of ones in every state, where the total Sz is fixed.
    ones: int | None
    warnings: tuple[str, ...]


def _space_of(tree: Any, visible: int, choices: Choices) -> _Space:
    """Take what the user says, then what the chains show, and warn of whatever is only assumed."""
    chains = _chains(tree, visible)
    possible = [name for name, values in _SITES.items() if np.isin(chains, values).all()]
    if not possible or choices.hilbert not in (None, *possible):
        found = listed([f"{value:g}" for value in np.unique(chains)])
        advice = f"so its sites are no {choices.hilbert}s" if possible else "but only Spin(1/2) and Qubit are read"
        raise InputError(f"NetKet's chains hold the values {found}, {advice}")
    sites = choices.hilbert or possible[0]
    if choices.total_sz is not None:
        return _Space(sites, _ones(choices.total_sz, visible), ())
    if choices.hilbert is None and len(possible) > 1:
        assumption = (
            "NetKet's Hilbert space is not saved with its parameters, and was taken to be free spins of +-1. If it "
            f"is Qubit, {_advice('hilbert', 'qubit')}; if its total Sz is fixed, {_advice('total_sz', 0)}"
        )
        return _Space(sites, None, (assumption,))

    counts = np.unique((chains == 1).sum(axis=1)).tolist()
    if len(counts) != 1:
        return _Space(sites, None, ())
    total_sz = counts[0] - visible / 2
    seen = f"in NetKet's {counted(len(chains), 'chain')} the total Sz is always {total_sz:g}"
    if choices.hilbert is None and len(chains) >= _LEAST_CHAINS and len(np.unique(chains, axis=0)) >= _LEAST_STATES:
        kept = f"{seen}, so the model was kept to those states. If it is not fixed, {_advice('hilbert', sites)}"
        return _Space(sites, counts[0], (kept,))
    free = f"{seen}, but the model is over all states. If it is fixed, {_advice('total_sz', total_sz)}"
    return _Space(sites, None, (free,))


def _restricted(model: RBM, ones: int) -> tuple[RBM, float]:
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
