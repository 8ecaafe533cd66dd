"""Cuts sub-cubes out of a target that is too large to tabulate. A model of the whole is a model of each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.cubes import Cubes, as_signs
from hardplus._core.network import Network
from hardplus._core.terms import Cases, Clauses, Comparison, CubeTerm, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._fitting.network import everywhere, from_model
from hardplus._model import as_rbm
from hardplus._targets.tables import tabulate_terms


class SubCubes:
    """The sum of some terms on the states that agree with `base` outside a few variables, which count from 0."""

    def __init__(self, terms: tuple[Term, ...], base: Bits) -> None:
        self._terms, self._base = terms, base
        self._scopes = [set(term.scope) for term in terms]

    def neighbourhoods(self, sizes: list[int]) -> Iterator[Ints]:
        """Yield sets of variables that interact strongly, in rising order."""
        visible, rng = len(self._base), np.random.default_rng(0)
        variables, strengths, widths = map(np.concatenate, zip(*map(_groups, self._terms), strict=True))
        groups = sparse.csr_array((strengths, variables, np.cumsum(np.append(0, widths))), (len(widths), visible))
        transposed = groups.T
        for attempt, size in enumerate(sizes):
            chosen, is_repeat = np.zeros(visible), size in sizes[:attempt]
            for step in range(size):
                pull = transposed @ (groups @ (chosen if step else np.ones(visible)))
                noise = rng.uniform(0.5, 1, visible) if is_repeat else 1.0
                chosen[np.argmax(np.where(chosen, -1, np.asarray(pull) * noise))] = 1
            yield np.flatnonzero(chosen)

    def tabulate(self, variables: Ints) -> Floats:
        numbers, wanted = np.zeros(len(self._base) + 1, dtype=np.int64), set((variables + 1).tolist())
        numbers[variables + 1] = np.arange(1, len(variables) + 1)
        is_fixed = np.array([wanted.isdisjoint(scope) for scope in self._scopes], dtype=bool)
        varying = (_restricted(self._terms[place], self._base, numbers) for place in np.flatnonzero(~is_fixed))
        table = tabulate_terms(varying, range(1, len(variables) + 1))
        return table + self._at_base[is_fixed].sum() if is_fixed.any() else table

    @cached_property
    def _at_base(self) -> Floats:
        signs = as_signs(self._base[None])
        return np.concatenate([term.evaluate(signs) for term in self._terms])


def _groups(term: Term) -> tuple[Ints, Floats, Ints]:
    """Return groups of variables that interact: all their members, how much each counts, and the groups' sizes."""
    if isinstance(term, ModelTerm):
        weights = sparse.csc_array(term.model.weights)
        return weights.indices.astype(np.int64), np.abs(weights.data), np.diff(weights.indptr).astype(np.int64)
    if not isinstance(term, CubeTerm):
        return np.array(term.scope, dtype=np.int64) - 1, np.ones(len(term.scope)), np.array([len(term.scope)])
    variables, widths = np.abs(term.cubes.literals) - 1, term.cubes.widths
    sizes = np.repeat(np.abs(getattr(term, "coefficients", np.ones(len(widths)))), widths)
    if isinstance(term, Comparison | Ridge):
        # The whole sum interacts, and its small coefficients are the ones that can make up for each other.
        return variables, 1 / (1.0 + sizes), np.array([len(variables)])
    return variables, np.sqrt(sizes) * np.repeat(widths > 1, widths), widths


def _restricted(term: Term, base: Bits, numbers: Ints) -> Term:
    """`numbers[v]` is the new number of variable v, or 0 if it is fixed."""
    if isinstance(term, ModelTerm):
        model, kept, fixed = term.model, np.flatnonzero(numbers) - 1, np.where(numbers[1:], 0.0, base)
        biases = model.visible_bias[kept], model.hidden_bias + fixed @ model.weights
        offset = model.offset + float(fixed @ model.visible_bias)
        part = as_rbm(Network(model.weights[kept], *biases, offset, model.activation, model.output_weights))
        if term.by_sign or model.activation.is_step:
            return replace(term, model=part)
        return Table(everywhere(from_model(part), float(model.activation.is_soft)), tuple(range(1, len(kept) + 1)))
    if isinstance(term, Table):
        face = tuple(slice(None) if numbers[variable] else int(base[variable - 1]) for variable in term.scope)
        scope = tuple(int(numbers[variable]) for variable in term.scope if numbers[variable])
        return Table(np.reshape(term.values.reshape((2,) * len(face))[face], -1), scope)

    assert isinstance(term, CubeTerm)
    literals, owners, count = term.cubes.literals, term.cubes.owners, len(term.cubes)
    renamed = np.sign(literals) * numbers[np.abs(literals)]
    fails = (renamed == 0) & (base[np.abs(literals) - 1] != (literals > 0))
    alive = np.bincount(owners[fails], minlength=count) == 0
    widths = np.bincount(owners[renamed != 0], minlength=count)
    varying, constant = alive & (widths > 0), alive & (widths == 0)
    cubes = Cubes(renamed[(renamed != 0) & varying[owners]], np.cumsum(np.append(0, widths[varying])))
    with_constant = Cubes(cubes.literals, np.append(cubes.starts, cubes.starts[-1]))

    if isinstance(term, Clauses):
        return Clauses(with_constant if constant.any() else cubes)
    if isinstance(term, Ridge):
        return Ridge(cubes, term.values[np.count_nonzero(constant) :])
    if isinstance(term, Cases):
        first = int(np.argmax(np.append(constant, True)))
        default = float(np.append(term.values, term.default)[first])
        return Cases(cubes, np.where(np.arange(count) < first, term.values, default)[varying], default)
    assert isinstance(term, Polynomial | Comparison)
    coefficients = np.append(term.coefficients[varying], term.coefficients[constant].sum())
    return type(term)(with_constant, coefficients)
