"""States a finished target again, in other encodings or with evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hardplus._core.arrays import read_only
from hardplus._core.cubes import Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Cases, Clauses, Term
from hardplus._support.assignments import Given
from hardplus._support.wording import listed
from hardplus._targets.choice import Use
from hardplus._targets.labels import Label, Labels, label_starts
from hardplus._targets.outline import Encodings, stated_for

if TYPE_CHECKING:
    from hardplus._targets.target import Target


class Recipe(NamedTuple):
    """How to make a target again in other encodings, and those that the user has asked for."""

    make: Callable[[Encodings], Target]
    stated: Encodings
    uses: Mapping[str, Counter[Use]]


def encoded(target: Target, encodings: Encodings) -> Target:
    """Return the target in these encodings. "auto" leaves a variable as it is."""
    variables = target._codebook.with_own_bits
    if unknown := [] if isinstance(encodings, str) else sorted(encodings.keys() - set(target._codebook.names)):
        raise InputError(f"an encoding is given for {listed(unknown)}, but the target has no such variable")
    asked = {each.name: code for each in variables if (code := stated_for(each.name, encodings)) != "auto"}
    changed = [each for each in variables if asked.get(each.name, each.encoding) != each.encoding]
    if (recipe := target._recipe) is None or not asked:
        for each in changed:
            raise InputError(f"{each.name} is stored as {each.encoding}; read its source again to encode it otherwise")
        return target
    stated = {each.name: stated_for(each.name, recipe.stated) for each in variables} | asked
    remade = recipe.make({each.name: each.encoding for each in variables} | asked) if changed else target
    return replace(remade, _recipe=recipe._replace(stated=stated))


def stated_terms(target: Target) -> tuple[tuple[Term, ...], Labels]:
    """Return the terms and their labels, without those that forbid invalid codes."""
    terms = target._graph.terms[: len(target._graph.terms) - target._code_terms]
    return terms, Labels.of(target._labels.texts, target._labels.rows[: label_starts(terms)[-1]])


def with_evidence(target: Target, given: Given, origin: str = "") -> Target:
    """Forbid the states that disagree with values of the source's variables, or of single bits."""
    graph, codebook = target._graph, target._codebook
    if not (bits := codebook.fixed_bits(given, "the evidence")):
        return target
    if graph.model_term is not None:
        raise InputError("evidence does not apply to a model as a target")
    others, free = [(-position - 1 if bit else position + 1,) for position, bit in bits.items()], graph.free
    if free is not None:
        values = read_only(np.concatenate([np.full(len(others), -np.inf), free.values]))
        free = Cases(Cubes.of([*others, *free.cubes]), values, free.default)
    (terms, labels), pairs = stated_terms(target), codebook.described(bits)
    rank = int(labels.rows[:, -1].max(initial=0)) + 1
    for pair in pairs.values():
        labels.append(Label(f"the evidence {pair}", rank=rank))
    return target._assembled(
        replace(graph, terms=(*terms, Clauses(Cubes.of(others))), free=free),
        f"{target.description}; evidence{origin}: {listed(list(dict.fromkeys(pairs.values())))}",
        codebook,
        target._objective,
        labels,
        warnings=target.warnings,
        _rows=target._rows,
        _holds_sample=target._holds_sample,
        _projection=target._projection,
        _recipe=target._recipe and target._recipe._replace(make=partial(_remade, target._recipe, given, origin)),
    )


def _remade(recipe: Recipe, given: Given, origin: str, encodings: Encodings) -> Target:
    return with_evidence(recipe.make(encodings), given, origin)
