"""Makes targets of targets: their sum, or one with evidence."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from hardplus._core.arrays import read_only
from hardplus._core.cubes import Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Cases, Clauses, Term
from hardplus._core.variables import Variable
from hardplus._support.assignments import Given
from hardplus._support.wording import counted, listed
from hardplus._targets.codebook import Codebook
from hardplus._targets.draft import Draft
from hardplus._targets.labels import Label, Labels, label_starts
from hardplus._targets.objective import joint_objective

if TYPE_CHECKING:
    from hardplus._targets.target import Target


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
    )


def combined(parts: Sequence[Target], names: Iterable[str] | None) -> Target:
    from hardplus._targets.target import Target

    mentioned = dict.fromkeys(chain.from_iterable(part.names for part in parts))
    draft, objectives = Draft(None, mentioned if names is None else names), []
    bit_labels: dict[str, Hashable] = dict(zip(draft.variables.numbers, draft.variables.numbers, strict=True))
    coded: dict[str, Variable] = {}
    for place, part in enumerate(parts, start=1):
        numbers = np.array([0, *draft.variables.literals(part.names)])
        draft.charge(part._graph.rounding)
        terms, labels = stated_terms(part)
        draft.include(terms, [_of_part(label, place, len(parts)) for label in labels.take()], numbers.__getitem__)
        objectives.append(part._objective.renumbered(numbers.__getitem__))
        bit_labels.update(zip(part.names, part._codebook.given_labels or (), strict=False))
        for each in part._codebook.coded.values():
            coded.setdefault(each.name, replace(each, units=tuple(int(numbers[unit + 1]) - 1 for unit in each.units)))
    graph, _, labels = draft.finish()
    return Target._assembled(
        graph,
        f"combination, {draft.variables}, the sum of {counted(len(parts), 'target')}",
        _joint_codebook(tuple(bit_labels), tuple(bit_labels.values()), coded.values()),
        joint_objective(objectives),
        labels,
        warnings=tuple(warning for part in parts for warning in part.warnings),
        _holds_sample=any(part._holds_sample for part in parts),
    )


def _of_part(label: Label, place: int, parts: int) -> Label:
    """Tell apart the labels that the user did not choose."""
    if parts > 1 and (label.number or label.text == "the target"):
        return label._replace(text=f"part {place}, {label.text}" if label.number else f"part {place}")
    return label


def _joint_codebook(names: tuple[str, ...], labels: tuple[object, ...], variables: Iterable[Variable]) -> Codebook:
    """Put the variables in the order of their bits. An integer that is read off shared bits yields where it clashes."""
    owners: dict[int, Variable] = {}
    kept, positions = [], {name: unit for unit, name in enumerate(names)}
    for variable in variables:
        is_name_free = variable.name not in positions or variable.units == (positions[variable.name],)
        if is_name_free and not owners.keys() & set(variable.units):
            kept.append(variable)
            owners |= dict.fromkeys(variable.units, variable)
    order = dict.fromkeys([*(owners.get(unit, unit) for unit in range(len(names))), *kept])
    coded = {place: entry for place, entry in enumerate(order) if isinstance(entry, Variable)}
    return Codebook(len(names), names or None, None if labels == names else labels, coded)
