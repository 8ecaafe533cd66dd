"""Matches a target with a model: bit by bit, and never across different codes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

from hardplus._core.errors import InputError
from hardplus._core.variables import ENCODINGS, Variable
from hardplus._support.names import default_names, matched
from hardplus._support.wording import listed
from hardplus._targets.codebook import MAX_LISTED_VALUES, Codebook, bit_names, shown
from hardplus._targets.outline import stated_for
from hardplus._targets.restating import encoded

if TYPE_CHECKING:
    from hardplus._targets.target import Target


def for_model(target: Target, names: tuple[str, ...], codebook: Codebook | None) -> Target:
    """Return the same function of a model's visible units. Unless the user chose, the encodings are the model's."""
    if (recipe := target._recipe) is not None:
        known = {normalize("NFC", name) for name in names}
        free = (each for each in target._codebook.with_own_bits if stated_for(each.name, recipe.stated) == "auto")
        target = encoded(target, {each.name: _encoding_among(known, each) or "auto" for each in free})
    _check_codes(target._codebook, names)
    # A UAI file's bits share some names with a model that has none.
    is_unnamed = target._codebook.with_own_bits and names == default_names(target.visible)
    numbers, warnings = (None, ()) if is_unnamed else matched(names, target.names)
    if numbers is None and names != target.names and target._codebook.with_own_bits:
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


def _encoding_among(names: set[str], variable: Variable) -> str | None:
    """Return the encoding in which all of a variable's bits have names among these."""
    for encoding in ENCODINGS if variable.size <= MAX_LISTED_VALUES else ["binary"]:
        if names.issuperset(bit_names(normalize("NFC", variable.name), variable.values, encoding)):
            return encoding
    return None


def _check_codes(codebook: Codebook, names: tuple[str, ...]) -> None:
    """Refuse a model that has names, but not those of a variable's code. Positions would match another code."""
    if not codebook.with_own_bits or names == default_names(len(names)):
        return
    known = {normalize("NFC", name) for name in names}
    for each in codebook.with_own_bits:
        own = [codebook.bit_names[unit] for unit in each.units]
        if not known.issuperset(normalize("NFC", name) for name in own):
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
    needed = {each.name for each in (*ours.with_own_bits, *model.with_own_bits) if ours.bit_names != model.bit_names}
    for name, either in (tables[0] | tables[1]).items():
        left, right = (table.get(name) for table in tables)
        if _codes_of(left) != _codes_of(right) if left and right else either.size == 1 or name in needed:
            kinds = (f"the values {shown(each.values)}" if each else "no such variable" for each in (left, right))
            raise InputError("the variable {} differs: the target has {}, and the model {}".format(name, *kinds))


def _codes_of(variable: Variable) -> object:
    if variable.encoding == "one-hot":
        return set(zip(variable.values, variable.units, strict=True))
    return variable.values, variable.encoding, variable.units
