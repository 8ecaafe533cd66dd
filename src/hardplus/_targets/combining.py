"""Adds up targets, whose variables are matched by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from hardplus._core.errors import InputError
from hardplus._core.variables import Variable
from hardplus._support.names import Variables
from hardplus._support.wording import counted
from hardplus._targets.choice import Use, best_encoding
from hardplus._targets.codebook import Codebook, bit_names, is_encoded, is_plain_name, shown
from hardplus._targets.draft import Draft
from hardplus._targets.labels import Label
from hardplus._targets.objective import joint_objective
from hardplus._targets.outline import Encodings, stated_for
from hardplus._targets.restating import Recipe, encoded, stated_terms

if TYPE_CHECKING:
    from hardplus._targets.target import Target


def combined(parts: Sequence[Target], names: Iterable[str] | None, encodings: Encodings = "auto") -> Target:
    """Return the sum of targets, with each variable encoded alike in all of them."""
    names = None if names is None else list(Variables(None, names).numbers)
    shared = _shared_variables(parts)
    stated, uses = {}, {name: Counter[Use]() for name in shared}
    for part in parts:
        for each in part._codebook.with_own_bits:
            recipe = part._recipe
            if (encoding := stated_for(each.name, recipe.stated) if recipe else each.encoding) != "auto":
                stated[each.name] = encoding
            uses[each.name] += recipe.uses.get(each.name, Counter()) if recipe else Counter()
    asked = {name: encoding for name in shared if (encoding := stated_for(name, encodings)) != "auto"}
    chosen = {name: best_encoding(each.size, uses[name]) for name, each in shared.items()} | stated | asked
    # An adder's integer keeps its bits, and a variable of the same name takes those.
    lent = {
        each.name: [part.names[unit] for unit in each.units]
        for part in parts
        for each in part._codebook.coded.values()
        if each.name in shared and each.units and is_plain_name(part.names[each.units[0]])
    }
    chosen |= dict.fromkeys(lent, "binary")
    alike = [encoded(part, {each.name: chosen[each.name] for each in part._codebook.with_own_bits}) for part in parts]
    bits = {name: bit_names(name, each.values, chosen[name]) for name, each in shared.items()}
    aliases = {own: other for name, others in lent.items() for own, other in zip(bits[name], others, strict=True)}
    target = _sum(alike, names and [bit for name in names for bit in lent.get(name) or bits.get(name, [name])], aliases)
    return replace(target, _recipe=Recipe(partial(combined, parts, names), stated, uses)) if shared else target


def _shared_variables(parts: Sequence[Target]) -> dict[str, Variable]:
    """Return the variables whose bits are their own, or that have none, after checking that the parts agree on them."""
    shared = {each.name: each for part in parts for each in part._codebook.with_own_bits}
    shared |= {each.name: each for part in parts for each in part._codebook.coded.values() if each.size == 1}
    for part in parts if shared else ():
        for each in part.variables:
            if each.values != (values := shared.get(each.name, each).values):
                raise InputError(
                    f"{each.name} has the values {shown(values)} in one target, and {shown(each.values)} in another; "
                    "declare it alike in each, as with variables={...}"
                )
    return shared


def _sum(parts: Sequence[Target], names: Iterable[str] | None, aliases: Mapping[str, str]) -> Target:
    from hardplus._targets.target import Target

    bits = [[aliases.get(name, name) for name in part.names] for part in parts]
    mentioned = dict.fromkeys(chain.from_iterable(bits))
    draft, objectives = Draft(None, mentioned if names is None else names), []
    bit_labels: dict[str, Hashable] = dict(zip(draft.variables.numbers, draft.variables.numbers, strict=True))
    coded: dict[str, Variable] = {}
    for place, part in enumerate(parts, start=1):
        numbers = np.array([0, *draft.variables.literals(bits[place - 1])])
        draft.charge(part._graph.rounding)
        terms, labels = stated_terms(part)
        draft.include(terms, [_of_part(label, place, len(parts)) for label in labels.take()], numbers.__getitem__)
        objectives.append(part._objective.renumbered(numbers.__getitem__))
        labelled = zip(part.names, part._codebook.given_labels or (), strict=False)
        bit_labels.update(pair for pair in labelled if pair[0] in bit_labels)
        for each in part._codebook.coded.values():
            coded.setdefault(each.name, replace(each, units=tuple(int(numbers[unit + 1]) - 1 for unit in each.units)))
    graph, _, labels = draft.finish()
    codebook = _joint_codebook(tuple(bit_labels), tuple(bit_labels.values()), coded.values())
    has_codes = bool(codebook.with_own_bits)
    variables = Variables(None, codebook.names) if has_codes else draft.variables
    return Target._assembled(
        graph,
        f"combination, {variables}, the sum of {counted(len(parts), 'target')}{codebook.summary() * has_codes}",
        codebook,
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
        elif is_encoded(variable) and not is_plain_name(names[variable.units[0]]):
            raise InputError(f"{variable.name} names a variable in one target and a bit in another; rename it")
    order = dict.fromkeys([*(owners.get(unit, unit) for unit in range(len(names))), *kept])
    coded = {place: entry for place, entry in enumerate(order) if isinstance(entry, Variable)}
    return Codebook(len(names), names or None, None if labels == names else labels, coded)
