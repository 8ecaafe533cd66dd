"""Loads a target: finds its reader, checks the options, and applies any evidence."""

from __future__ import annotations

import os
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Choices, Reading
from hardplus._formats.models import announced, is_model_suffix, read, read_model
from hardplus._formats.readers.amplitudes import holds_amplitudes
from hardplus._formats.readers.dimod_models import dimod_target, is_dimod_object
from hardplus._formats.readers.edge_lists import edge_list_format
from hardplus._formats.readers.rows import array_target
from hardplus._formats.readers.table import ALIASES, FORMATS, NAMES, USAGES, Options
from hardplus._formats.readers.uai import evidence_beside, read_evidence
from hardplus._formats.reads import is_sample_set
from hardplus._formats.sheets.headings import heading_key
from hardplus._formats.sheets.records import read_records
from hardplus._formats.sheets.sheet import Sheet
from hardplus._formats.source import STANDARD_INPUT, PathLike, Source, blaming, read_npy, read_source, suffix_of
from hardplus._model import RBM
from hardplus._support.arguments import as_beta, check_choice
from hardplus._targets.outline import Encodings, as_encodings
from hardplus._targets.restating import encoded, with_evidence
from hardplus._targets.target import Target

MAX_TARGET_BYTES = 1 << 28
_MAX_EVIDENCE_BYTES = 1 << 26
_LINES_SNIFFED = 200


class _DimodModel(Protocol):
    def energies(self, samples_like: Any, /) -> Any: ...


TargetLike = Target | RBM | PathLike | NDArray[Any] | _DimodModel
Evidence = PathLike | Mapping[Any, Any] | None


def load_target(
    source: TargetLike,
    *,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Target:
    """Read a target from a name such as "parity:8", a file, standard input ("-"), an array, a model or a dimod model.

    >>> import hardplus
    >>> hardplus.load_target("parity:3", evidence="x1=1").description
    'an odd number of ones among 3 variables; evidence: x1=1'

    Args:
        source: a string may be a name; any other path is always a file. A NumPy array is read as a .npy file is: as
            rows of bits if it has two dimensions and is not 2 x 2, and otherwise as a table of 2^n log-weights.
        format: the format of the target's file, not of a model: "cnf", "wcnf", "opb", "pla", "lp", "mps", "qubo",
            "biqmac", "maxcut", "uai", "lg", "bif", "npy", "csv", "psi", "expr", "bqm" or "model". By default the
            extension decides, or else the content.
        beta: costs and energies give f = -beta * cost. A source that states log-weights refuses it.
        pla_output: one output of a PLA, by its index from 0 or its name, instead of the whole relation.
        evidence: forbids the states that disagree: `{"a": 1}`, "a=1,b=0" or a UAI evidence file. A .uai file takes
            the .evid file beside it, unless this is "none".
        encoding: how integers and categories become bits: "binary", "one-hot", "domain-wall", or "auto" to choose for
            each variable. A mapping gives one for each of some variables.
    """
    format = _as_format(format)
    options = Options(as_beta(beta), pla_output, encoding := as_encodings(encoding))
    if isinstance(file := opened_once(source), Source):
        with blaming(file.name):
            format = format or _format_of(file)
            target = _read(file, format, options)
            _check_heeded(options, target, format, has_costs=target._objective.beta == options.beta)
        if format in ("uai", "lg") and evidence is None and file.name != STANDARD_INPUT:
            evidence = evidence_beside(file.name)
    else:
        target = _from_object(source, options)
        _check_heeded(options, target, None, has_costs=is_dimod_object(source))
    return _with_evidence(encoded(target, encoding), evidence)


def model_or_target(source: TargetLike) -> Iterator[Reading | Target]:
    """Yield a source as a model, if it reads as one, and then as a target. A file is opened only once."""
    file: Any = source
    if isinstance(source, str | os.PathLike) and (os.path.lexists(source) or not _is_name(source)):
        file = _opened(source, is_likely_model=True)
    try:
        row, reading = read(file, None, Choices())
    except InputError:
        if not (isinstance(source, str | os.PathLike | Target | np.ndarray) or is_dimod_object(source)):
            raise
    else:
        if row.name == "uai" and (beside := evidence_beside(file.name)) and beside.read_bytes().split() != [b"0"]:
            ignored = f"this was read as a model, without the evidence in {beside.name}; --format uai applies that"
            reading = reading._replace(warnings=(*reading.warnings, ignored))
        yield announced(reading)
    if (
        isinstance(file, Source)
        and len(file.data) > MAX_TARGET_BYTES
        and (_by_suffix(file) or _by_content(file)) != "model"
    ):
        raise InputError(f"it holds more than the limit of {MAX_TARGET_BYTES:,} bytes", file.name)
    yield load_target(file)


def opened_once(source: object) -> Any:
    """Return the content of a file, which may be a pipe, and anything else as it is."""
    return _opened(source) if isinstance(source, str | os.PathLike) and not _is_name(source) else source


def samples_or_target(source: object, format: str | None, names: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Return "samples" or "target" for what `opened_once` gave, and any doubt. `names` are those of the variables."""
    if isinstance(source, Source):
        with blaming(source.name):
            if format is None and source.suffix == ".json":
                return "samples", ()
            match _as_format(format) or _format_of(source):
                case "npy":
                    return samples_or_target(read_npy(source.data), None, names)
                case "csv":
                    return _by_value_columns(source, names)
            return "target", ()
    if isinstance(source, np.ndarray):
        if source.shape == (2, 2) and np.isin(source, (-1, 0, 1)).all():
            return "target", ("a 2 x 2 array was read as a table. If it is two rows, give --as samples",)
        return "samples" if source.ndim == 2 and source.shape != (2, 2) else "target", ()
    is_target = isinstance(source, Target | RBM | str) or (is_dimod_object(source) and not is_sample_set(source))
    return "target" if is_target else "samples", ()


def _by_value_columns(source: Source, names: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    if source.text.lstrip().startswith("{"):
        return "samples", ()
    try:
        sheet = Sheet(source)
        kinds = {heading_key(sheet.labels[at]) for at in sheet.value_columns() if sheet.labels[at] not in names}
    except InputError:
        records = read_records(source)
        kinds = set() if records is None else {records.kind} - {"sample"}
    if not kinds or "count" in kinds:
        return "samples", ()
    doubt = "rows with energies and no counts were read as a target. If they are a device's reads, give --as samples"
    return "target", (doubt,) * ("energy" in kinds)


def read_expression_file(source: Source, _: Options) -> Target:
    return Target.from_expression(source.text)


def read_model_file(source: Source, _: Options) -> Target:
    return Target.from_model(read_model(source))


def _as_format(format: str | None) -> str | None:
    if format is not None:
        format = str(format).lower().lstrip(".")
        check_choice(format := ALIASES.get(format, format), "format", FORMATS)
    return format


def _format_of(file: Source) -> str:
    format = _by_suffix(file) or _by_content(file) or edge_list_format(file) or "csv"
    return "psi" if format == "csv" and holds_amplitudes(file) else format


def _is_name(source: PathLike) -> bool:
    return isinstance(source, str) and ":" in source and source.partition(":")[0].lower() in NAMES


def _from_object(source: object, options: Options) -> Target:
    if is_dimod_object(source):
        return dimod_target(source, options.beta, options.encoding)
    match source:
        case Target():
            return source
        case RBM():
            return Target.from_model(source)
        case np.ndarray():
            return array_target(source)
        case str():
            name, _, arguments = source.partition(":")
            with blaming(source if len(source) <= 40 else f"{name}:..."):
                return _call(f"readers.named:{name.lower()}", arguments)
    raise InputError(f"expected a target, a model, a NumPy array or a path, not {type(source).__name__}")


def _call(function: str, *arguments: object) -> Target:
    target: Target = pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)
    return target


def _opened(path: PathLike, *, is_likely_model: bool = False) -> Source:
    if isinstance(path, str) and path != "-" and not os.path.lexists(path):
        has_operator = any(operator in path for operator in "+*=<>^&|")
        advice = ". An expression goes after -e, or into Target.from_expression" if has_operator else ""
        raise InputError(f"no such file, and no target has that name ({USAGES}){advice}", path)
    kinds = (None, "model", "uai", "lg", "bqm") if is_likely_model else ("model",)
    return read_source(path, None if _named_by(suffix_of(path)) in kinds else MAX_TARGET_BYTES)


def _read(file: Source, format: str, options: Options) -> Target:
    try:
        return _call(FORMATS[format].reader, file, options)
    except InputError as error:
        if (likely := _by_content(file)) in (None, "model", format):
            raise
        cause = f"{error.cause}; it was read as {format}, but looks like --format {likely}"
        raise InputError(cause, error.file, error.line) from error


def _by_suffix(file: Source) -> str | None:
    if file.suffix in (".xlsx", ".xls", ".ods", ".numbers") and not file.is_text:
        raise InputError("a workbook is not read: save the sheet as CSV")
    return _named_by(file.suffix)


def _named_by(suffix: str) -> str | None:
    named = next((row.name for row in FORMATS.values() if suffix in row.suffixes), None)
    return named or ("model" if is_model_suffix(suffix) else None)


def _by_content(file: Source) -> str | None:
    for row in FORMATS.values():
        if row.magic and file.data.startswith(row.magic):
            return row.name
    if not file.is_text:
        return "model"
    statements = (line[:10_000] for _, line in file.lines() if not re.match(r"c\s|c$|#|\*(?!\s*#var)", line))
    for line in islice(statements, _LINES_SNIFFED):
        for row in FORMATS.values():
            if row.pattern and re.match(row.pattern, line, re.IGNORECASE):
                return row.name
    return None


def _check_heeded(options: Options, target: Target, format: str | None, *, has_costs: bool) -> None:
    """Refuse an option that the user expects to change the target, if it has not."""
    if options.pla_output is not None and format != "pla":
        raise InputError("pla_output applies to PLA files only")
    if options.beta != 1 and not has_costs and (target._graph.has_values or target._graph.model_term is not None):
        raise InputError("beta scales costs and energies, but this target states its log-weights outright")


def _with_evidence(target: Target, evidence: Evidence) -> Target:
    """Forbid the states that disagree with a mapping, with text such as "a=1,b=0", or with a UAI evidence file."""
    if evidence is None or (isinstance(evidence, str) and evidence.lower() == "none"):
        return target
    if isinstance(evidence, Mapping) or (
        isinstance(evidence, str) and "=" in evidence and not os.path.lexists(evidence)
    ):
        return with_evidence(target, evidence)
    file = read_source(evidence, _MAX_EVIDENCE_BYTES)
    with blaming(file.name):
        given = read_evidence(file, target.variables)
    return with_evidence(target, given, f" from {Path(file.name).name}")
