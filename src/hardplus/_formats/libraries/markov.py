"""A pairwise Markov network over both layers, in the UAI format. Its value is the text of the file."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hardplus._core.errors import InputError, LimitError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading
from hardplus._formats.libraries.pairwise import (
    Pairwise,
    side_note,
    sums,
    total,
    units_of,
    visible_side,
    with_known_hidden,
)
from hardplus._formats.readers.uai import Factor, read_network
from hardplus._formats.source import Source
from hardplus._model import RBM
from hardplus._support.names import default_names

# Within this, e^w is a normal float64. Solvers read anything beyond as infinity or as zero.
_MAX_EXPONENT = 708
_OFFSET_STEP, _MAX_OFFSET = 512.0, 2.0**22
# The C library's exp is within one ulp, and the shortest decimal within half of one more.
_POTENTIAL_ERROR = 2.0**-51
# For each size of scope, the coefficients of the polynomial as signed sums of the table's logarithms.
_EXPANSIONS: dict[int, dict[tuple[int, ...], tuple[int, ...]]] = {
    0: {(): (1,)},
    1: {(): (1, 0), (0,): (-1, 1)},
    2: {(): (1, 0, 0, 0), (0,): (-1, 0, 1, 0), (1,): (-1, 1, 0, 0), (0, 1): (1, -1, -1, 1)},
}


def _read(source: Any, choices: Choices) -> Reading:
    if not isinstance(source, Source):
        raise InputError(f"a UAI network is read from a file, not from a {type(source).__name__}")
    _, sizes, factors, warnings = read_network(source, holds_logs=source.suffix == ".lg")
    size = len(sizes)
    for number in (number for number, states in enumerate(sizes) if states != 2):
        raise InputError(f"variable {number} is not binary, so this is no RBM; `hardplus compile` takes it as a target")
    # Coefficient 0 is the constant, the next are the variables', and each pair has one of its own.
    edges: list[list[int]] = []
    groups, terms, errors = [], [], []
    for number, (scope, logs, error) in enumerate(factors):
        if len(scope) > 2 or np.isinf(logs).any():
            fault = f"has {len(scope)} variables" if len(scope) > 2 else "holds a zero"
            raise InputError(f"factor {number} {fault}, so this is no RBM; `hardplus compile` takes it as a target")
        errors.append(error)
        if len(scope) == 2:
            edges.append([scope[0] - 1, scope[1] - 1])
        for places, signs in _EXPANSIONS[len(scope)].items():
            group = size + len(edges) if len(places) == 2 else scope[places[0]] if places else 0
            signed = [sign * log for sign, log in zip(signs, logs.tolist(), strict=True) if sign and log]
            terms += signed
            groups += [group] * len(signed)
    values, rounding = sums(np.array(groups, dtype=np.int64), np.array(terms), 1 + size + len(edges))
    pairs = np.array(edges, dtype=np.int64).reshape(-1, 2)
    graph = Pairwise(float(values[0]), values[1 : 1 + size], pairs, values[1 + size :], total([*errors, rounding]))
    visible = visible_side(with_known_hidden(graph, _first_hidden(factors, size)), range(size), choices.visible)
    return Reading(
        *graph.model(visible), (side_note(range(size), visible),), warnings, units_of(default_names(size), visible)
    )


def _first_hidden(factors: Sequence[Factor], size: int) -> int:
    """Return the variable that `_build` marked with a second factor of its own, or else the end."""
    if len(factors) <= size:
        return size
    scope, logs, _ = factors[-1]
    is_mark = len(scope) == 1 and scope[0] > 1 and not logs.any() and factors[scope[0] - 1].scope == scope
    return scope[0] - 1 if is_mark else size


def _build(model: RBM, _: Choices) -> Built:
    graph = Pairwise.of(model)
    largest = np.abs(np.concatenate([graph.fields, graph.couplings])).max(initial=0)
    if largest > _MAX_EXPONENT or abs(model.offset) > _MAX_OFFSET:
        raise LimitError(
            f"a UAI file holds e^w, and for w = {largest if largest > _MAX_EXPONENT else model.offset:g} solvers "
            "would read that as infinity or zero; bqm and ising hold any weights"
        )
    # A large offset is shared among several constant factors. fmod is exact.
    rest = math.fmod(model.offset, _OFFSET_STEP)
    steps = [math.copysign(_OFFSET_STEP, model.offset)] * round(abs(model.offset - rest) / _OFFSET_STEP)
    anchor = [0] if len(graph.fields) else []
    factors = [([variable], [0.0, bias]) for variable, bias in enumerate(graph.fields.tolist())]
    factors += ((pair, [0, 0, 0, w]) for pair, w in zip(graph.edges.tolist(), graph.couplings.tolist(), strict=True))
    factors += ((anchor, [part] * (1 << len(anchor))) for part in [rest, *steps] if part)
    # No edge shows the side of a hidden unit without weights, so a last factor of ones marks the first hidden unit.
    if model.visible and len(np.unique(graph.edges[:, 1])) < model.hidden:
        factors.append(([model.visible], [0.0, 0.0]))

    lines = ["MARKOV", str(len(graph.fields)), " ".join("2" * len(graph.fields)), str(len(factors))]
    lines += (" ".join(map(str, [len(scope), *scope])) for scope, _ in factors)
    lines += (f"\n{len(logs)}\n{' '.join(map(_potential, logs))}" for _, logs in factors)
    error = _POTENTIAL_ERROR * sum(any(logs) for _, logs in factors)
    return Built("\n".join(lines) + "\n", error=error, notes=("the visible variables come first",))


def _potential(log: float) -> str:
    """Write no exponent, which some readers do not know."""
    return np.format_float_positional(math.exp(log), trim="-") if log else "1"


def _is_uai(data: bytes) -> bool:
    return re.match(rb"\s*(MARKOV|BAYES)\s", data) is not None


CODEC = Codec(_read, _build, lambda source, _: source, str.encode, _is_uai)
