"""Makes targets of targets: their sum, one with evidence, one in other encodings, or one that fits a model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

import numpy as np

from hardplus._core.arrays import read_only
from hardplus._core.cubes import Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Cases, Clauses, Term
from hardplus._core.variables import ENCODINGS, Variable
from hardplus._support.assignments import Given
from hardplus._support.names import Variables, default_names, matched
from hardplus._support.wording import counted, listed
from hardplus._targets.choice import Use, best_encoding
from hardplus._targets.codebook import MAX_LISTED_VALUES, Codebook, bit_names, is_encoded, is_plain_name, shown
from hardplus._targets.draft import Draft
from hardplus._targets.labels import Label, Labels, label_starts
from hardplus._targets.objective import joint_objective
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
    variables = _with_own_bits(target._codebook)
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


def for_model(target: Target, names: tuple[str, ...], codebook: Codebook | None) -> Target:
    """Return the same function of a model's visible units. Unless the user chose, the encodings are the model's."""
    if (recipe := target._recipe) is not None:
        known = {normalize("NFC", name) for name in names}
        free = (each for each in _with_own_bits(target._codebook) if stated_for(each.name, recipe.stated) == "auto")
        target = encoded(target, {each.name: _encoding_among(known, each) or "auto" for each in free})
    _check_codes(target._codebook, names)
    numbers, warnings = matched(names, target.names)
    if numbers is None and names != target.names and _with_own_bits(target._codebook):
        warnings += (f"the model's visible units have no names, so they were taken to be {listed(target.names)}",)
    if numbers is not None:
        renumbering = np.array([0, *numbers]).__getitem__
        target = replace(
            target,
            _graph=target._graph.renumbered(renumbering),
            _codebook=target._codebook.reordered([number - 1 for number in numbers], names),
            _objective=target._objective.renumbered(renumbering),
            _recipe=None,
        )
    if codebook is not None:
        _check_variables(target._codebook, codebook)
    return replace(target, warnings=target.warnings + warnings)


def _with_own_bits(codebook: Codebook) -> list[Variable]:
    """Return the variables whose bits are named for their code, unlike those of a spin or of an adder's integers."""
    names = codebook.bit_names
    return [each for each in codebook.coded.values() if is_encoded(each) and not is_plain_name(names[each.units[0]])]


def _encoding_among(names: set[str], variable: Variable) -> str | None:
    """Return the encoding in which all of a variable's bits have names among these."""
    for encoding in ENCODINGS if variable.size <= MAX_LISTED_VALUES else ["binary"]:
        if names.issuperset(bit_names(normalize("NFC", variable.name), variable.values, encoding)):
            return encoding
    return None


def _check_codes(codebook: Codebook, names: tuple[str, ...]) -> None:
    """Refuse a model that has names, but not those of a variable's code. Positions would match another code."""
    variables = _with_own_bits(codebook)
    known = {normalize("NFC", name) for name in names} if variables and names != default_names(len(names)) else None
    for each in variables if known else ():
        own = [codebook.bit_names[unit] for unit in each.units]
        if known and not known.issuperset(normalize("NFC", name) for name in own):
            theirs = _encoding_among(known, each)
            found = f"the model encodes it as {theirs}" if theirs else f"the model has {listed(names)}"
            raise InputError(
                f"the target's {each.name} has the values {shown(each.values)}, encoded as {each.encoding} in the bits "
                f"{listed(own)}, but {found}"
            )


def _check_variables(ours: Codebook, model: Codebook) -> None:
    """Refuse a model that reads its bits as other variables than the target does."""
    tables = [{each.name: each for each in codebook.coded.values()} for codebook in (ours, model)]
    # A spin or an adder's integer is only a way to read bits, so the other side need not know of it.
    needed = {each.name for each in _with_own_bits(model) if ours.bit_names != model.bit_names}
    for name, either in (tables[0] | tables[1]).items():
        left, right = (table.get(name) for table in tables)
        if _codes_of(left) != _codes_of(right) if left and right else either.size == 1 or name in needed:
            kinds = (f"the values {shown(each.values)}" if each else "no such variable" for each in (left, right))
            raise InputError("the variable {} differs: the target has {}, and the model {}".format(name, *kinds))


def _codes_of(variable: Variable) -> object:
    if variable.encoding == "one-hot":
        return set(zip(variable.values, variable.units, strict=True))
    return variable.values, variable.encoding, variable.units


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


def combined(parts: Sequence[Target], names: Iterable[str] | None, encodings: Encodings = "auto") -> Target:
    """Return the sum of targets, with each variable encoded alike in all of them."""
    names = None if names is None else list(Variables(None, names).numbers)
    shared = _shared_variables(parts)
    stated, uses = {}, {name: Counter[Use]() for name in shared}
    for part in parts:
        for each in _with_own_bits(part._codebook):
            recipe = part._recipe
            if (encoding := stated_for(each.name, recipe.stated) if recipe else each.encoding) != "auto":
                stated[each.name] = encoding
            uses[each.name] += recipe.uses.get(each.name, Counter()) if recipe else Counter()
    asked = {name: encoding for name in shared if (encoding := stated_for(name, encodings)) != "auto"}
    chosen = {name: best_encoding(each.size, uses[name]) for name, each in shared.items()} | stated | asked
    alike = [encoded(part, {v.name: chosen[v.name] for v in _with_own_bits(part._codebook)}) for part in parts]
    bits = {name: bit_names(name, each.values, chosen[name]) for name, each in shared.items()}
    target = _sum(alike, names and [bit for name in names for bit in bits.get(name, [name])])
    return replace(target, _recipe=Recipe(partial(combined, parts, names), stated, uses)) if shared else target


def _shared_variables(parts: Sequence[Target]) -> dict[str, Variable]:
    """Return the variables whose bits are their own, or that have none, after checking that the parts agree on them."""
    shared = {each.name: each for part in parts for each in _with_own_bits(part._codebook)}
    shared |= {each.name: each for part in parts for each in part._codebook.coded.values() if each.size == 1}
    for part in parts if shared else ():
        for each in part.variables:
            if each.values != (values := shared.get(each.name, each).values):
                raise InputError(
                    f"{each.name} has the values {shown(values)} in one target, and {shown(each.values)} in another; "
                    "declare it alike in each, as with variables={...}"
                )
    return shared


def _sum(parts: Sequence[Target], names: Iterable[str] | None) -> Target:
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
    codebook = _joint_codebook(tuple(bit_labels), tuple(bit_labels.values()), coded.values())
    has_codes = bool(_with_own_bits(codebook))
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
    order = dict.fromkeys([*(owners.get(unit, unit) for unit in range(len(names))), *kept])
    coded = {place: entry for place, entry in enumerate(order) if isinstance(entry, Variable)}
    return Codebook(len(names), names or None, None if labels == names else labels, coded)
