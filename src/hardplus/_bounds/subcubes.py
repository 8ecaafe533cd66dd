"""Cuts sub-cubes out of a target that is too large to tabulate. A model of the whole is a model of each."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints, numbered_states
from hardplus._core.cubes import Cubes, as_signs
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import (
    Cases,
    Clauses,
    Comparison,
    CubeTerm,
    Equation,
    Inequality,
    ModelTerm,
    Polynomial,
    Ridge,
    Table,
    Term,
)
from hardplus._targets.tables import tabulate_terms


def neighbourhoods(target: FactorGraph, size: int, count: int) -> Iterator[Ints]:
    """Yield sets of variables that interact strongly, numbered from 0, in rising order."""
    groups = sparse.vstack([_groups(term, target.visible) for term in target.terms], format="csr")
    rng = np.random.default_rng(0)
    for attempt in range(count):
        pull = groups.T @ (groups @ np.ones(target.visible))
        chosen = np.zeros(target.visible)
        for _ in range(size):
            noise = rng.uniform(0.5, 1, target.visible) if attempt else 1.0
            chosen[np.argmax(np.where(chosen, -1, np.asarray(pull) * noise))] = 1
            pull = groups.T @ (groups @ chosen)
        yield np.flatnonzero(chosen)


def _groups(term: Term, visible: int) -> "sparse.csr_array[np.float64]":
    """Return a row for each group of variables that interact, with how much each of them counts in it."""
    if isinstance(term, ModelTerm):
        return abs(sparse.csr_array(term.model.weights.T))
    if isinstance(term, Table):
        variables, starts = np.array(term.scope, dtype=np.int64), np.array([0, len(term.scope)])
        strengths = np.ones(len(variables))
    else:
        assert isinstance(term, CubeTerm)
        variables, starts = np.abs(term.cubes.literals), term.cubes.starts
        widths = np.diff(starts)
        sizes = np.repeat(np.abs(getattr(term, "coefficients", np.ones(len(widths)))), widths)
        if isinstance(term, Equation | Inequality | Ridge):
            # The whole sum interacts, and its small coefficients are the ones that can make up for each other.
            strengths, starts = 1 / (1.0 + sizes), np.array([0, len(variables)])
        else:
            strengths = np.sqrt(sizes) * np.repeat(widths > 1, widths)
    return sparse.csr_array((strengths, variables - 1, starts), shape=(len(starts) - 1, visible))


def tabulate_around(terms: tuple[Term, ...], base: Bits, variables: Ints) -> Floats:
    """Return the sum of the terms for each state that agrees with `base` outside these variables."""
    numbers = np.zeros(len(base) + 1, dtype=np.int64)
    numbers[variables + 1] = np.arange(1, len(variables) + 1)
    return tabulate_terms([_restricted(term, base, numbers) for term in terms], range(1, len(variables) + 1))


def _restricted(term: Term, base: Bits, numbers: Ints) -> Term:
    """`numbers[v]` is the new number of variable v, or 0 if it is fixed."""
    if isinstance(term, ModelTerm):
        kept = np.flatnonzero(numbers) - 1
        states = np.tile(base, (1 << len(kept), 1))
        states[:, kept] = numbered_states(0, len(states), len(kept))
        return Table(term.evaluate(as_signs(states)), tuple(range(1, len(kept) + 1)))
    if isinstance(term, Table):
        face = tuple(slice(None) if numbers[variable] else int(base[variable - 1]) for variable in term.scope)
        scope = tuple(int(numbers[variable]) for variable in term.scope if numbers[variable])
        return Table(np.reshape(term.values.reshape((2,) * len(face))[face], -1), scope)

    assert isinstance(term, CubeTerm)
    literals, count = term.cubes.literals, len(term.cubes)
    owners = np.repeat(np.arange(count), np.diff(term.cubes.starts))
    renamed = np.sign(literals) * numbers[np.abs(literals)]
    fails = (renamed == 0) & (base[np.abs(literals) - 1] != (literals > 0))
    alive = np.bincount(owners[fails], minlength=count) == 0
    widths = np.bincount(owners[renamed != 0], minlength=count)
    varying, constant = alive & (widths > 0), alive & (widths == 0)
    cubes = Cubes(renamed[(renamed != 0) & varying[owners]], np.cumsum([0, *widths[varying]]))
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
