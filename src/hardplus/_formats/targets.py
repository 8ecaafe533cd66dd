"""Finds the reader for a target."""

import os
import re
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple, Protocol

from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._formats.evidence import Evidence, evidence_beside, given_evidence
from hardplus._formats.models import is_model_suffix, read_model
from hardplus._formats.options import Options
from hardplus._formats.readers.dimacs import read_cnf, read_wcnf
from hardplus._formats.readers.dimod_files import is_dimod_file, read_dimod_file
from hardplus._formats.readers.dimod_models import energy_target, from_dimod, is_dimod_object
from hardplus._formats.readers.named import USAGES, named_target
from hardplus._formats.readers.opb import read_opb
from hardplus._formats.readers.pla import read_pla
from hardplus._formats.readers.rows import read_array, read_table
from hardplus._formats.readers.uai import read_lg, read_uai
from hardplus._formats.source import PathLike, Source, blaming, is_npy, read_source, suffix_of
from hardplus._model import RBM
from hardplus._support.arguments import check_choice, positive
from hardplus._targets.target import Target

MAX_TARGET_BYTES = 1 << 28
_LINES_SNIFFED = 200


class _DimodModel(Protocol):
    def energies(self, samples_like: Any, /) -> Any: ...


TargetLike = Target | RBM | PathLike | _DimodModel


class _Format(NamedTuple):
    read: Callable[[Source, Options], Target]
    suffixes: tuple[str, ...] = ()
    # A pattern that the start of a line matches in this format alone.
    telltale: str | None = None
    # Whether the reader applies beta, or refuses it, itself.
    has_costs: bool = False


FORMATS = {
    "cnf": _Format(read_cnf, (".cnf", ".dimacs", ".xcnf"), r"p\s+(p|wp|pw)?cnf\b"),
    "wcnf": _Format(read_wcnf, (".wcnf",), r"p\s+wcnf\b|h(\s+-?[1-9][0-9]*)+\s+0$", has_costs=True),
    "opb": _Format(
        read_opb, (".opb", ".pb"), r"\*\s*#variable|(min|max)\s*:.*x[0-9]|.*[^=!]=[-+\s]*[0-9]+\s*;$", has_costs=True
    ),
    "pla": _Format(read_pla, (".pla",), r"\.(i|o|mv)\s+[0-9]"),
    "uai": _Format(read_uai, (".uai",), r"(markov|bayes)(\s+[0-9#]|$)"),
    "lg": _Format(read_lg, (".lg",)),
    "npy": _Format(read_array, (".npy",)),
    "csv": _Format(read_table, (".csv", ".tsv"), has_costs=True),
    "expr": _Format(lambda source, _: Target.from_expression(source.text), (".expr",)),
    "bqm": _Format(
        lambda source, options: energy_target(read_dimod_file(source.data), options.beta),
        (".bqm", ".qm", ".cqm"),
        has_costs=True,
    ),
    "model": _Format(lambda source, _: Target.from_model(read_model(source))),
}
_ALIASES = {"dimacs": "cnf", "tsv": "csv", "txt": "csv", "data": "csv", "qm": "bqm", "cqm": "bqm"}


def load_target(
    source: TargetLike,
    *,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
) -> Target:
    """Read a target from a name such as "parity:8", a file, standard input ("-"), a model or a dimod model.

    Args:
        source: a string may be a name; any other path is always a file.
        format: "cnf", "wcnf", "opb", "pla", "uai", "lg", "npy", "csv", "expr", "bqm" or "model". By default
            the extension decides, or else the content.
        beta: costs and energies give f = -beta * cost. A source that states log-weights refuses it.
        pla_output: one output of a PLA, by its index from 0 or its name, instead of the whole relation.
        evidence: forbids the states that disagree: `{"a": 1}`, "a=1,b=0" or a UAI evidence file. A .uai file takes
            the .evid file beside it, unless this is "none".
    """
    if format is not None:
        format = str(format).lower().lstrip(".")
        check_choice(format := _ALIASES.get(format, format), "format", FORMATS)
    options = Options(0.0 if beta == 0 else positive(beta, "beta, unless it is 0,"), pla_output)
    if is_dimod_object(source):
        return given_evidence(_checked(energy_target(from_dimod(source), options.beta), "bqm", options), evidence)
    if not isinstance(source, str | os.PathLike):
        return given_evidence(_checked(_from_object(source), None, options), evidence)
    if isinstance(source, str) and source != "-":
        if (target := named_target(source)) is not None:
            return given_evidence(_checked(target, None, options), evidence)
        if not os.path.lexists(source):
            has_operator = any(operator in source for operator in "+*=<>^&|")
            advice = ". An expression goes after -e, or into Target.from_expression" if has_operator else ""
            raise InputError(f"no such file, and no target has that name ({USAGES}){advice}", source)

    file = read_source(source, None if _named_by(suffix_of(source)) == "model" else MAX_TARGET_BYTES)
    with blaming(file.name):
        format = format or _by_suffix(file) or _by_content(file) or "csv"
        target = _checked(_read(file, format, options), format, options)
    if format in ("uai", "lg") and evidence is None and source != "-":
        evidence = evidence_beside(source)
    return given_evidence(target, evidence)


def _from_object(source: object) -> Target:
    if isinstance(source, Target | RBM):
        return source if isinstance(source, Target) else Target.from_model(source)
    raise InputError(f"expected a target, a model or a path, not {type(source).__name__}")


def _read(file: Source, format: str, options: Options) -> Target:
    try:
        return FORMATS[format].read(file, options)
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
    named = next((name for name, entry in FORMATS.items() if suffix in entry.suffixes), None)
    return named or ("model" if is_model_suffix(suffix) else None)


def _by_content(file: Source) -> str | None:
    if is_npy(file.data):
        return "npy"
    if is_dimod_file(file.data):
        return "bqm"
    if not file.is_text:
        return "model"
    statements = (line[:10_000] for _, line in file.lines() if not re.match(r"c\s|c$|#|\*(?!\s*#var)", line))
    for line in islice(statements, _LINES_SNIFFED):
        for name, entry in FORMATS.items():
            if entry.telltale and re.match(entry.telltale, line, re.IGNORECASE):
                return name
    return None


def _checked(target: Target, format: str | None, options: Options) -> Target:
    """Refuse an option that the user expects to change the target, if it would not."""
    if options.pla_output is not None and format != "pla":
        raise InputError("pla_output applies to PLA files only")
    if options.beta != 1 and not (format and FORMATS[format].has_costs) and _has_log_weights(target._graph):
        options.refuse_beta()
    return target


def _has_log_weights(graph: FactorGraph) -> bool:
    return graph.has_values or graph.model_term is not None
