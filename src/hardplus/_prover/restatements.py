"""Finds a short target that says the same as a model: a function of the number of ones, or a polynomial."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hardplus._checker.bounds import Proof
from hardplus._checker.chains import Chain, Restated
from hardplus._checker.decomposition import Decomposition, Itself, Step
from hardplus._checker.levels import Parabola, Series
from hardplus._checker.one_hot import OneHot
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Inequality, Polynomial, Ridge, Term
from hardplus._model import RBM
from hardplus._prover.expansions import as_polynomial, common_slopes, expanded, expansions_of
from hardplus._prover.matchings import matchings
from hardplus._support.numerics import split_fully
from hardplus._targets.groups import only_group

# The checker takes these units in exact arithmetic.
_MAX_SLICED_UNITS, _MAX_SLICED_WEIGHTS = 20_000, 1 << 21
_MAX_EXPANDED_WEIGHTS = 1 << 19
# Coefficients are rounded to multiples of this, since the least noise would ruin their gcd.
_LATTICE = 2.0**-16
_METHOD = "the model's structure"


class Restatement(NamedTuple):
    """A target near a model's g, and how to bound any model against it, if that can be done."""

    target: FactorGraph
    proof_for: Callable[[RBM], Proof | None]


def by_levels(model: RBM) -> Proof | None:
    """Return a proof against a target that is one function of the number of ones, if the model looks symmetric."""
    if model.hidden > _MAX_SLICED_UNITS or model.visible * (1 + model.hidden) > _MAX_SLICED_WEIGHTS:
        return None
    weights, slopes = model.dense_weights(), common_slopes(model, np.arange(model.visible) + 1, range(model.hidden))
    uneven = np.count_nonzero(weights != slopes, axis=0)
    is_sliced = uneven <= (uneven.max(initial=0) <= 1)
    # Otherwise only the units that see nothing but the count are sliced, and the rest may be a symmetric polynomial.
    if not is_sliced.all() and (not slopes[is_sliced].any() or np.count_nonzero(weights) > _MAX_EXPANDED_WEIGHTS):
        return None
    expansions, series = expansions_of(model, np.flatnonzero(~is_sliced)), {}
    for rows, coefficients in expanded(model, expansions).reduced():
        if len(rows) == math.comb(model.visible, rows.shape[1]):
            series[rows.shape[1]] = float((coefficients.min() + coefficients.max()) / 2)
    rule = Series([series.get(degree, 0.0) for degree in range(max(series, default=0) + 1)], slopes[is_sliced])
    return Decomposition([Step(rule, {0: [0]}, np.flatnonzero(is_sliced).tolist())], expansions, _METHOD)


def by_code(model: RBM, target: FactorGraph) -> Proof | None:
    """Return a proof that takes all the units for a code, if the target is one group."""
    if (group := only_group(target.terms)) is None:
        return None
    literals = np.array(group.literals)
    biases = model.visible_bias[np.abs(literals) - 1]
    rule = OneHot(literals, math.fsum([model.offset, *biases[literals < 0]]), biases * np.sign(literals))
    factors = {place: np.arange(term.factors) for place, term in enumerate(target.terms) if term.factors}
    return Decomposition([Step(rule, factors, range(model.hidden))], [], _METHOD)


def as_ridge(model: RBM) -> Restatement | None:
    return None if by_levels(model) is None else Restatement(_ridge(_at_each_level(model)), by_levels)


def as_short_polynomial(model: RBM, *, parts: int = 2) -> Restatement | None:
    """`parts` is as in `as_polynomial`."""
    if not _is_expandable(model):
        return None
    polynomial = as_polynomial(model, expansions_of(model, np.arange(model.hidden)), parts=parts)
    steps = [Step(Itself(), {0: np.arange(polynomial.factors)})] if polynomial.factors else []
    return Restatement(FactorGraph(model.visible, (polynomial,)), lambda any_model: _expanding(any_model, steps))


def as_signed_counts(model: RBM) -> tuple[FactorGraph, Proof] | None:
    """Restate a code. Each unit's weights have one size, so it is a function of how many of some literals hold."""
    if model.activation.is_step or not 0 < model.hidden <= model.visible.bit_length():
        return None
    affine = Cubes.of([(), *((variable,) for variable in range(1, model.visible + 1))])
    terms: list[Term] = [Polynomial(affine, np.append(model.offset, model.visible_bias))]
    steps = [Step(Itself(), {0: np.arange(len(affine))})]
    for unit in range(model.hidden):
        variables, weights = model.connections(unit)
        if len(sizes := np.unique(np.abs(weights))) != 1:
            return None
        inputs = model.hidden_bias[unit] + sizes * (np.arange(len(weights) + 1) - np.count_nonzero(weights < 0))
        terms.append(
            Ridge(Cubes.singles(np.where(weights > 0, variables + 1, -variables - 1)), model.activation(inputs))
        )
        steps.append(Step(Parabola(0, 0, 0, lists_levels=True), {unit + 1: [0]}, [unit]))
    return FactorGraph(model.visible, tuple(terms)), Decomposition(steps, [], _METHOD)


def comparisons(model: RBM, source: RBM, *, thorough: bool = True) -> Iterator[Proof]:
    """Yield proofs of how far a model is from a source, the cheaper first."""
    yield from matchings(model, source)
    for restate in (as_ridge, as_short_polynomial) if thorough else (as_ridge,):
        if (found := restate(source)) and (theirs := found.proof_for(source)) and (ours := found.proof_for(model)):
            yield Restated(found.target, theirs, ours)


def sign_comparisons(model: RBM, source: RBM) -> Iterator[Proof]:
    """Yield proofs of a model's margin about the states where a source is positive."""
    signs: list[tuple[FactorGraph, Proof]] = []
    if (theirs := by_levels(source)) is not None:
        signs.append((_ridge(np.where(_at_each_level(source) > 0, 0.0, -np.inf)), theirs))
        if (ours := by_levels(model)) is not None:
            yield Restated(*signs[0], ours)
    scale = scale_between(model, source)
    for target, theirs in (*signs, *_as_inequality(source)):
        for link in comparisons(model, times(source, scale)):
            yield Restated(target, theirs, Chain(source, link, theirs, scale))


def scale_between(model: RBM, source: RBM) -> float:
    """Guess the power of two by which a hardplus source was multiplied on its way to the model."""
    is_multiple = model.hidden == source.hidden and source.activation == "hardplus"
    if is_multiple and 0 < source.max_weight < model.max_weight < 2.0**500 * min(source.max_weight, 1):
        return 2.0 ** round(math.log2(model.max_weight / source.max_weight))
    return 1.0


def times(model: RBM, scale: float) -> RBM:
    if scale == 1:
        return model
    numbers = model.weights, model.visible_bias, model.hidden_bias, model.offset
    return RBM(*(each * scale for each in numbers), activation=model.activation, names=model.names)  # type: ignore[arg-type]


def _as_inequality(model: RBM) -> Iterator[tuple[FactorGraph, Proof]]:
    """A polynomial, less its constant, is a whole multiple of its coefficients' gcd. So it keeps away from zero."""
    if not _is_expandable(model):
        return
    polynomial = as_polynomial(model, expansions_of(model, np.arange(model.hidden)), parts=1)
    varying = polynomial.part(np.flatnonzero(polynomial.cubes.widths))
    constant = float(polynomial.coefficients[polynomial.cubes.widths == 0].sum())
    multiples = [round(coefficient / _LATTICE) for coefficient in varying.coefficients.tolist()]
    common = math.gcd(*multiples)
    step = common * _LATTICE or 1 + 2 * abs(constant)
    level, above = divmod(constant, step)
    steps = [*(multiple // (common or 1) for multiple in multiples), int(level)]
    if sum(map(abs, steps)) < 1 << 63:
        inequality = Inequality(Cubes.of([*varying.cubes, ()]), np.array(steps))
        if proof := _expanding(model, [Step(Parabola(above, step, 0.0, lists_levels=False), {0: [0]})]):
            yield FactorGraph(model.visible, (inequality,)), proof


def _expanding(model: RBM, steps: list[Step]) -> Proof | None:
    return (
        Decomposition(steps, expansions_of(model, np.arange(model.hidden)), _METHOD) if _is_expandable(model) else None
    )


def _is_expandable(model: RBM) -> bool:
    return int(np.count_nonzero(model.weight_entries)) + model.hidden + model.visible <= _MAX_EXPANDED_WEIGHTS


def _at_each_level(model: RBM) -> Floats:
    """Return g where the first k variables are 1, for each k."""
    parts = split_fully(model.dense_weights(), model.hidden_bias, model.visible_bias, np.array(model.offset), rest=0.0)
    inputs, affine = np.zeros((model.visible + 1, model.hidden)), np.zeros(model.visible + 1)
    for weights, hidden_bias, visible_bias, offset in zip(*parts, strict=True):
        inputs += np.vstack([hidden_bias, weights]).cumsum(axis=0)
        affine += np.append(offset, visible_bias).cumsum()
    outputs = model.activation(inputs) * (1 if model.output_weights is None else model.output_weights)
    return np.array([math.fsum([first, *rest]) for first, rest in zip(affine, outputs.tolist(), strict=True)])


def _ridge(values: Floats) -> FactorGraph:
    return FactorGraph(len(values) - 1, (Ridge(Cubes.singles(range(1, len(values))), values),))
