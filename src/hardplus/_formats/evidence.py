"""Evidence: values that some of a target's variables are known to have."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from hardplus._core.arrays import read_only
from hardplus._core.cubes import Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Cases, Clauses
from hardplus._formats.numerals import MAX_COUNT, read_count
from hardplus._formats.readers.uai import Words
from hardplus._formats.source import COMPRESSED, PathLike, Source, blaming, read_source
from hardplus._support.assignments import read_given
from hardplus._support.wording import listed
from hardplus._targets.target import Target

Evidence = PathLike | Mapping[str, int] | None

_MAX_BYTES = 1 << 26


def evidence_beside(path: PathLike) -> Path | None:
    """Return the .evid file of a .uai file, if it has one."""
    model = Path(path)
    plain = model.with_suffix("") if model.suffix.lower() in COMPRESSED else model
    for base in model, plain, plain.with_suffix(""):
        for suffix in ".evid", ".EVID", ".evid.gz":
            if os.path.isfile(candidate := f"{base}{suffix}"):  # noqa: PTH113 - Path.is_file raises on long names
                return Path(candidate)
    return None


def given_evidence(target: Target, evidence: Evidence) -> Target:
    """Forbid the states that disagree with a mapping, with text such as "a=1,b=0", or with a UAI evidence file."""
    if evidence is None or (isinstance(evidence, str) and evidence.lower() == "none"):
        return target
    origin = ""
    if isinstance(evidence, Mapping) or (
        isinstance(evidence, str) and "=" in evidence and not os.path.lexists(evidence)
    ):
        bits = read_given(evidence, target.names, "the evidence", "variable")
        literals = [position + 1 if bit else -position - 1 for position, bit in bits.items()]
    else:
        source = read_source(evidence, _MAX_BYTES)
        with blaming(source.name):
            literals = _read_file(source, target.visible)
        origin = f" from {Path(source.name).name}"
    return _forbidding_others(target, literals, origin) if literals else target


def _read_file(source: Source, visible: int) -> list[int]:
    words = Words(source)
    cells = [(read_count(word, "a whole number", words.line, MAX_COUNT), words.line) for word in words]
    # The form of 2010 begins with the number of cases, on a line of its own.
    if cells and len(cells) % 2 == 0 and cells[0][0] == 1 and cells[0][1] < cells[1][1]:
        cells = cells[1:]
    if not cells or len(cells) != 1 + 2 * cells[0][0]:
        cause = "expected one case: a count, and then as many pairs of a variable and its value"
        raise InputError(cause, line=cells[0][1] if cells else 1)
    literals: dict[int, None] = {}
    for (variable, line), (value, _) in zip(cells[1::2], cells[2::2], strict=True):
        if variable >= visible:
            raise InputError(f"there is no variable {variable}: the {visible} are numbered from 0", line=line)
        if value > 1:
            raise InputError(f"variable {variable} is binary, so it cannot be {value}", line=line)
        if -(literal := variable + 1 if value else -variable - 1) in literals:
            raise InputError(f"variable {variable} is given both values", line=line)
        literals[literal] = None
    return list(literals)


def _forbidding_others(target: Target, literals: list[int], origin: str) -> Target:
    if (graph := target._graph).model_term is not None:
        raise InputError("evidence does not apply to a model as a target")
    others, free = [(-literal,) for literal in literals], graph.free
    if free is not None:
        values = read_only(np.concatenate([np.full(len(others), -np.inf), free.values]))
        free = Cases(Cubes.of([*others, *free.cubes]), values, free.default)
    names = target.names
    shown = listed([f"{names[abs(literal) - 1]}={int(literal > 0)}" for literal in literals])
    description = f"{target.description}; evidence{origin}: {shown}"
    graph = replace(graph, terms=(*graph.terms, Clauses(Cubes.of(others))), free=free)
    return replace(target, _graph=graph, description=description)
