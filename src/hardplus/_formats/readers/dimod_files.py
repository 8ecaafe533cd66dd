"""The files that dimod's `to_file` writes. Its own loader is not needed, and hands unchecked indices to C++."""

import json
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.errors import InputError
from hardplus._formats.readers.dimod_models import Biases, Constraint, EnergyModel, energy_target
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Source, unzip
from hardplus._support.names import MAX_VARIABLES
from hardplus._targets.target import Target

_BQM, _QM, _CQM = b"DIMODBQM", b"DIMODQM", b"DIMODCQM"
_VARTYPES = ("BINARY", "SPIN", "INTEGER", "REAL")
_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("float32", "float64", "int32", "int64", "uint8", "uint32", "uint64")
}


def read_dimod(source: Source, options: Options) -> Target:
    return energy_target(read_dimod_file(source.data), options.beta, options.encoding)


def read_dimod_file(data: bytes) -> EnergyModel:
    readers = {_BQM: _read_bqm, _QM: _read_qm, _CQM: _read_cqm}
    if (read := next((read for mark, read in readers.items() if data.startswith(mark)), None)) is None:
        raise InputError("expected a file from the to_file method of a dimod BQM, QM or CQM")
    try:
        return read(_Bytes(data))
    except InputError:
        raise
    except (ValueError, OverflowError, LookupError, TypeError, RecursionError) as error:  # a header can hold any JSON
        raise InputError(f"damaged dimod file: {error!r}") from error


class _Bytes:
    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def take(self, size: int) -> bytes:
        _check(0 <= size <= len(self.rest), "it ends early; is it truncated?")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)

    def section(self, mark: bytes, length_bytes: int = 4) -> "_Bytes":
        _check(self.take(len(mark)) == mark, f"expected the section {mark!r}")
        return _Bytes(self.take(int.from_bytes(self.take(length_bytes), "little")))

    def json(self) -> Any:
        return json.loads(bytes(self.rest))

    def array(self, count: int, *types: str) -> NDArray[Any]:
        layout = np.dtype([(f"f{index}", _TYPES[name]) for index, name in enumerate(types)])
        return np.frombuffer(self.take(count * layout.itemsize), dtype=layout)


def _read_bqm(file: _Bytes) -> EnergyModel:
    version = bytes(file.rest[8:10])
    if version not in (b"\1\0", b"\2\0"):
        raise InputError(f"only versions 1.0 and 2.0 of dimod's BQM file are read, not {'.'.join(map(str, version))}")
    header = file.section(_BQM + version).json()
    (size, pairs), real = header["shape"], header["dtype"]
    _check(size <= MAX_VARIABLES, f"it has more than the limit of {MAX_VARIABLES:,} variables")
    [(offset,)] = file.array(1, real).tolist()
    linear, neighbours = file.array(size, header["ntype"], real), file.array(2 * pairs, header["itype"], real)
    starts = np.array([*linear["f0"].tolist(), 2 * pairs], dtype=np.int64)
    degrees = starts[1:] - starts[:-1]
    _check(np.all((degrees >= 0) & (degrees <= size)) and degrees.sum() == 2 * pairs, "its counts disagree")
    # Each interaction is stored from both of its ends.
    halves = zip(np.repeat(np.arange(size), degrees).tolist(), neighbours.tolist(), strict=True)
    lower: list[tuple[list[int], str]] = []
    upper: list[tuple[list[int], str]] = []
    for variable, (other, bias) in halves:
        (lower if other < variable else upper).append((sorted((variable, other)), repr(bias)))
    _check(sorted(lower) == sorted(upper), "the two copies of an interaction disagree")

    labels = header["variables"]
    if version != b"\1\0":
        labels = file.section(b"VARS").json() if labels else list(range(size))
    _check(not file.rest, "more data follows the model")
    biases = [([], offset), *(([index], bias) for index, bias in enumerate(linear["f1"].tolist()))]
    biases += ((pair, float(bias)) for pair, bias in lower)
    return EnergyModel("BQM", _labels(labels, size), [header["vartype"]] * size, biases)


def _read_qm(file: _Bytes) -> EnergyModel:
    if bytes(file.rest[7:9]) != b"\1\0":
        raise InputError("only version 1.0 of dimod's QM file is read")
    header = file.section(_QM + b"\1\0").json()
    (size, pairs), real, index = header["shape"], header["dtype"], header["itype"]
    vartypes, bounds = _read_vartypes(file, size, real)
    [(offset,)] = file.section(b"OFFS").array(1, real).tolist()
    linear = file.section(b"LINB").array(size, real)["f0"].tolist()
    biases = [([], offset), *(([variable], bias) for variable, bias in enumerate(linear))]
    for variable in range(size):
        section = file.section(b"NEIG")
        [(degree,)] = section.array(1, "int64").tolist()
        neighbours = section.array(degree, index, real).tolist()
        _check(all(0 <= other <= variable for other, _ in neighbours), "it names a variable that it does not have")
        biases += (([other, variable], bias) for other, bias in neighbours)
    _check(len(biases) == 1 + size + pairs, "its counts disagree")
    labels = file.section(b"VARS").json() if header["variables"] else list(range(size))
    _check(not file.rest, "more data follows the model")
    return EnergyModel("QM", _labels(labels, size), vartypes, biases, (), bounds)


def _read_vartypes(file: _Bytes, size: int, real: str) -> tuple[list[str], list[tuple[float, float]]]:
    """Return each variable's type, and its two bounds."""
    section = file.section(b"VTYP")
    records = section.array(size, "uint8", real, real).tolist()
    _check(not bytes(section.rest).strip(b" "), "it has more variables than its header declares")
    return [_VARTYPES[code] for code, _, _ in records], [(least, greatest) for _, least, greatest in records]


def _read_cqm(file: _Bytes) -> EnergyModel:
    if bytes(file.rest[8:10]) != b"\2\0":
        raise InputError("only version 2.0 of dimod's CQM file is read; load and save it with dimod 0.12")
    header = file.section(_CQM + b"\2\0").json()
    members, size = unzip(bytes(file.rest), "dimod"), header["num_variables"]
    vartypes, bounds = _read_vartypes(_Bytes(members["varinfo"]), size, "float64")
    labels = json.loads(members["variable_labels.json"]) if "variable_labels.json" in members else list(range(size))

    constraints = []
    for folder in (name.removesuffix("lhs") for name in members if name.endswith("/lhs")):
        is_soft = f"{folder}weight" in members or f"{folder}penalty" in members
        constraints.append(
            Constraint(
                _restored(json.loads(folder.removeprefix("constraints/")[:-1])),
                _read_expression(_Bytes(members[f"{folder}lhs"]), size),
                members[f"{folder}sense"].decode(),
                np.frombuffer(members[f"{folder}rhs"], "<f8").item(),
                np.frombuffer(members[f"{folder}weight"], "<f8").item() if is_soft else math.inf,
                members[f"{folder}penalty"].decode() if is_soft else None,
            )
        )
    counts = len(constraints), sum(constraint.penalty is not None for constraint in constraints)
    _check(counts == (header["num_constraints"], header["num_weighted_constraints"]), "its counts disagree")
    objective = _read_expression(_Bytes(members["objective"]), size)
    return EnergyModel("CQM", _labels(labels, size), vartypes, objective, constraints, bounds)


def _read_expression(file: _Bytes, size: int) -> Biases:
    header = file.section(b"DIMODEXPR\2\0").json()
    (count, pairs), real, index = header["shape"], header["dtype"], header["itype"]
    variables = file.section(b"INDX").array(count, index)["f0"].tolist()
    _check(all(0 <= variable < size for variable in variables), "it names a variable that it does not have")
    [(offset,)] = file.section(b"OFFS").array(1, real).tolist()
    linear = file.section(b"LINB").array(count, real)["f0"].tolist()
    quadratic = file.section(b"QUAD", 8).array(pairs, index, index, real).tolist()
    _check(all(min(u, v) >= 0 for u, v, _ in quadratic), "it names a variable that it does not have")
    return [
        ([], offset),
        *(([variable], bias) for variable, bias in zip(variables, linear, strict=True)),
        *(([variables[u], variables[v]], bias) for u, v, bias in quadratic),
    ]


def _labels(labels: Any, size: int) -> list[Hashable]:
    _check(isinstance(labels, list) and len(labels) == size, "its labels are not as many as its variables")
    return list(map(_restored, labels))


def _restored(label: Any) -> Any:
    _check(not isinstance(label, dict), "a label is a mapping")
    return tuple(map(_restored, label)) if isinstance(label, list) else label


def _check(holds: object, cause: str) -> None:
    if not holds:
        raise InputError(f"damaged dimod file: {cause}")
