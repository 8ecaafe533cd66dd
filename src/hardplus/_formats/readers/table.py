"""The formats and the names of targets. This module imports no numerics, so that `--help` can list them."""

from collections.abc import Mapping
from typing import NamedTuple


class Options(NamedTuple):
    """What a format leaves to the user."""

    beta: float = 1.0
    pla_output: int | str | None = None
    encoding: str | Mapping[str, str] = "auto"


class TargetFormat(NamedTuple):
    name: str
    # The "module:function" under `hardplus._formats` that makes a Target of a Source and the Options.
    reader: str
    suffixes: tuple[str, ...]
    summary: str
    # How a binary file of this format begins.
    magic: bytes | None = None
    # What the start of a line of text matches in this format alone.
    pattern: str | None = None


_ROWS = (
    TargetFormat(
        "cnf",
        "readers.dimacs:read_cnf",
        (".cnf", ".dimacs", ".xcnf"),
        "a DIMACS formula, also weighted or projected",
        pattern=r"p\s+(p|wp|pw)?cnf\b",
    ),
    TargetFormat(
        "wcnf",
        "readers.dimacs:read_wcnf",
        (".wcnf",),
        "MaxSAT: hard clauses, and soft ones with costs",
        pattern=r"p\s+wcnf\b|h(\s+-?[1-9][0-9]*)+\s+0$",
    ),
    TargetFormat(
        "opb",
        "readers.opb:read_opb",
        (".opb", ".pb"),
        "pseudo-Boolean constraints, with an objective",
        pattern=r"\*\s*#variable|(min|max)\s*:.*x[0-9]|.*[^=!]=[-+\s]*[0-9]+\s*;$",
    ),
    TargetFormat(
        "pla", "readers.pla:read_pla", (".pla",), "Espresso's Boolean functions", pattern=r"\.(i|o|mv)\s+[0-9]"
    ),
    TargetFormat(
        "lp",
        "readers.programs:read_lp",
        (".lp",),
        "an integer program in CPLEX's LP format",
        pattern=r"(subject to|such that|s\.t\.|binaries|generals)$|(min|max)imi[sz]e$",
    ),
    TargetFormat("mps", "readers.programs:read_mps", (".mps",), "an integer program in MPS", pattern=r"(?-i:ROWS)$"),
    TargetFormat(
        "qubo", "readers.edge_lists:read_qubo", (".qubo",), "qbsolv's QUBO, to minimise", pattern=r"p\s+qubo\b"
    ),
    TargetFormat("biqmac", "readers.edge_lists:read_biqmac", (".sparse",), "BiqMac's symmetric Q, to minimise x'Qx"),
    TargetFormat("maxcut", "readers.edge_lists:read_maxcut", (".mc",), "a graph as in Gset, for its greatest cut"),
    TargetFormat(
        "uai", "readers.uai:read_uai", (".uai",), "a Markov or Bayesian network", pattern=r"(markov|bayes)(\s+[0-9#]|$)"
    ),
    TargetFormat("lg", "readers.uai:read_lg", (".lg",), "the same, with logarithms"),
    TargetFormat(
        "bif",
        "readers.bif:read_bif",
        (".bif",),
        "a Bayesian network with named values",
        pattern=r"(network|variable)\s[^{]*\{|type\s+discrete\b",
    ),
    TargetFormat(
        "npy", "readers.rows:read_npy_file", (".npy",), "2^n log-weights, or rows of bits", magic=b"\x93NUMPY"
    ),
    TargetFormat("csv", "readers.rows:read_sheet", (".csv", ".tsv"), "rows of bits as text, with or without values"),
    TargetFormat("psi", "readers.amplitudes:read_amplitudes", (), "a wave function: 2^n amplitudes, one a line"),
    TargetFormat("expr", "targets:read_expression_file", (".expr",), "an expression, as after -e"),
    TargetFormat(
        "bqm", "readers.dimod_files:read_dimod", (".bqm", ".qm", ".cqm"), "a dimod BQM, QM or CQM", magic=b"DIMOD"
    ),
    TargetFormat("model", "targets:read_model_file", (), "a model file of any format, for its log-weight g"),
)
FORMATS = {row.name: row for row in _ROWS}
ALIASES = {
    "amplitudes": "psi",
    "qbsolv": "qubo",
    "max-cut": "maxcut",
    "gset": "maxcut",
    "dimacs": "cnf",
    "tsv": "csv",
    "txt": "csv",
    "data": "csv",
    "qm": "bqm",
    "cqm": "bqm",
}

# Each name, with its arguments, is a function of the module `readers.named`.
NAMES = {
    "symmetric": "t0,t1,...,tn",
    "parity": "N",
    "majority": "N",
    "exactly": "K:N",
    "ip": "N",
    "adder": "K",
    "multiplier": "K",
}
USAGES = ", ".join(f"{name}:{arguments}" for name, arguments in NAMES.items())
