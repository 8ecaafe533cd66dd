"""A target as three flat arrays and a little JSON, for the model file. Nothing that is read back is believed.

`integers` and `floats` hold the terms one after another. `text` is UTF-8 JSON with the variables, the labels and the
objective's exact numbers. The terms that forbid invalid codes are not stored, but rebuilt from the variables.
"""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hardplus._core.arrays import Floats, Ints, read_only
from hardplus._core.cubes import Cubes
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._core.variables import ENCODINGS, Variable, width_of
from hardplus._model import ACTIVATIONS, RBM, is_sparse_better
from hardplus._targets.codebook import MAX_LISTED_VALUES, MAX_VALUES, Codebook, as_values, bit_names, is_plain_name
from hardplus._targets.labels import Label, Labels, label_starts
from hardplus._targets.numbers import Value
from hardplus._targets.objective import Objective, Part
from hardplus._targets.restating import stated_terms
from hardplus._targets.target import Target

ARRAYS = ("integers", "floats", "text")
# A term is stored with its place here, so new kinds go at the end.
_KINDS = (Polynomial, Clauses, Equation, Inequality, Ridge, Cases, Table, ModelTerm)
_MAX_DIGITS = 1 << 16


def can_pack(target: Target) -> bool:
    """A sample's rows are never stored."""
    return not target._holds_sample


def pack(target: Target) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the JSON and the `ARRAYS`. The names of the bits are left to the model."""
    if not can_pack(target):
        raise InputError("the rows of a sample are never stored")
    graph, objective, writer = target._graph, target._objective, _Writer()
    stated, labels = stated_terms(target)
    places = {id(term): place for place, term in enumerate(stated)}
    own = [part.term for part in objective.parts if id(part.term) not in places]
    places |= {id(term): place for place, term in enumerate(own, start=len(stated))}
    for term in (*stated, *own, *filter(None, [graph.free])):
        writer.term(term)
    writer.integers(labels.rows.reshape(-1))
    text = {
        "variables": _packed_codebook(target._codebook),
        "labels": list(map(_as_json, labels.texts)),
        "parts": [
            [places[id(term)], None if exact is None else list(map(_as_text, exact))] for term, exact in objective.parts
        ],
    }
    header = {
        "visible": graph.visible,
        "description": target.description,
        "warnings": list(target.warnings),
        "rounding": graph.rounding,
        "terms": [len(stated), len(own), int(graph.free is not None)],
        "objective": [objective.name, float(objective.beta), objective.is_maximised],
    }
    return header, writer.arrays() | {"text": np.frombuffer(json.dumps(text).encode(), dtype=np.uint8)}


def unpack(header: Any, arrays: Mapping[str, NDArray[Any]], names: Sequence[str]) -> Target:
    """Undo `pack`, or raise InputError. `names` are those of the model's visible units; the target's come first."""
    with _reading():
        return _unpacked(header, arrays, names)


@contextmanager
def _reading() -> Iterator[None]:
    """JSON can hold anything in any place."""
    try:
        yield
    except (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error.cause if isinstance(error, InputError) else repr(error)[:200]
        raise InputError(f"the target that it carries is damaged: {cause}") from error


def _unpacked(header: Any, arrays: Mapping[str, NDArray[Any]], names: Sequence[str]) -> Target:
    visible, rounding, (stated, own, has_free) = header["visible"], header["rounding"], header["terms"]
    _check(type(visible) is int and 0 <= visible <= len(names), "it has more variables than the model")
    _check(min(stated, own) >= 0 and has_free in (0, 1), "its counts are negative")
    reader = _Reader(arrays["integers"], arrays["floats"])
    terms = [reader.term(visible) for _ in range(stated + own + has_free)]
    free = terms.pop() if has_free else None
    if not isinstance(free, Cases | None):
        raise InputError("its don't-cares are no list of cases")
    _check(type(rounding) in (int, float) and 0 <= rounding < np.inf, "its rounding is no bound")
    graph = FactorGraph(visible, tuple(terms[:stated]), float(rounding), free)
    _check(len(terms) == 1 or not any(isinstance(term, ModelTerm) for term in terms), "a model is not its only term")

    text, rows = json.loads(arrays["text"].tobytes()), reader.integers().reshape(-1, len(Label._fields))
    _check(reader.is_done, "more numbers follow it")
    have_texts = np.all((rows[:, 0] >= 0) & (rows[:, 0] < len(text["labels"])))
    _check(len(rows) == label_starts(graph.terms)[-1] and have_texts, "its labels do not fit its terms")
    labels = Labels.of(map(_as_label, text["labels"]), rows)
    name, beta, is_maximised = header["objective"]
    description, warnings = header["description"], header["warnings"]
    _check(isinstance(warnings, list) and {type(each) for each in (name, description, *warnings)} == {str}, "bad text")
    _check(type(beta) in (int, float) and np.isfinite(float(beta)) and type(is_maximised) is bool, "bad objective")
    objective = Objective(name, beta, is_maximised, tuple(_part(terms, *each) for each in text["parts"]))
    codebook = _codebook(text["variables"], tuple(names[:visible]))
    _check(not codebook.forbidding() or graph.model_term is None, "a model is not its only term")
    return Target._assembled(graph, description, codebook, objective, labels, warnings=tuple(warnings))


def pack_variables(codebook: Codebook) -> dict[str, Any]:
    """Return the variables alone, as JSON. They hold no rows, so they may be stored where the target is not."""
    return {"visible": codebook.visible, **_packed_codebook(codebook)}


def unpack_variables(packed: Any, names: Sequence[str]) -> Codebook:
    with _reading():
        _check(0 <= packed["visible"] <= len(names), "it has more variables than the model")
        return _codebook(packed, tuple(names[: packed["visible"]]))


def _packed_codebook(codebook: Codebook) -> dict[str, Any]:
    coded = []
    for place, variable in codebook.coded.items():
        values = variable.values
        spelled = {"range": [values.start, values.stop, values.step]} if isinstance(values, range) else list(values)
        coded.append([place, variable.name, _as_json(variable.label), spelled, variable.encoding, variable.units])
    return {"coded": coded, "labels": codebook.given_labels and list(map(_as_json, codebook.given_labels))}


def _codebook(packed: Any, names: tuple[str, ...]) -> Codebook:
    """Each variable must be the very one that the names of its bits state."""
    coded = {place: _variable(names, *rest) for place, *rest in packed["coded"]}
    units = [unit for variable in coded.values() for unit in variable.units]
    _check(len(set(units)) == len(units), "two variables share a bit")
    count = len(names) - len(units) + len(coded)
    _check(all(type(place) is int and 0 <= place < count for place in coded), "its variables are out of order")
    labels = packed["labels"] and tuple(map(_as_label, packed["labels"]))
    _check(labels is None or len(labels) == len(names), "its labels do not fit its variables")
    codebook = Codebook(len(names), names, labels, coded)
    if coded or labels:
        _check(len(set(codebook.names)) == len(set(codebook.labels)) == count, "two variables have one name")
    return codebook


def _variable(names: tuple[str, ...], name: Any, label: Any, spelled: Any, encoding: Any, units: Any) -> Variable:
    _check(isinstance(name, str) and encoding in ENCODINGS, "a variable has no name, or no known encoding")
    _check(all(type(unit) is int and 0 <= unit < len(names) for unit in units), f"{name} has a bit that is not there")
    values = range(*spelled["range"]) if isinstance(spelled, dict) else as_values(name, spelled)
    variable = Variable(name, _as_label(label), values, encoding, tuple(units))
    is_in_order = (
        values.step > 0 if isinstance(spelled, dict) and isinstance(values, range) else list(values) == spelled
    )
    _check(values and is_in_order, f"{name} has bad values")
    _check(len(units) == width_of(variable.size, encoding), f"the bits of {name} do not fit its values")
    _check(encoding == "binary" or variable.size <= MAX_LISTED_VALUES, f"{name} has too many values")
    # The integers of an adder are read off bits that have other names.
    own = [names[unit] for unit in units]
    is_view = encoding == "binary" and values == range(1 << len(units)) and all(map(is_plain_name, own))
    _check(is_view or variable.size <= MAX_VALUES, f"{name} has too many values")
    _check(is_view or own == bit_names(name, values, encoding), f"the bits of {name} are named for another code")
    return variable


def _part(terms: Sequence[Term], place: int, texts: list[str | None] | None) -> Part:
    _check(place >= 0, "bad objective")
    term = terms[place]
    _check(isinstance(term, Polynomial | Ridge | Table | Cases | ModelTerm), "its objective has a term without values")
    if texts is None:
        return Part(term)
    floats = term.values if isinstance(term, Ridge | Table | Cases) else term.numbers
    fits = not isinstance(term, ModelTerm) and [text is None for text in texts] == np.isinf(floats).tolist()
    _check(fits, "the numbers of its objective do not fit its terms")
    return Part(term, list(map(_as_number, texts)))


def _as_text(number: Value) -> str | None:
    """In hexadecimal, which Python converts at any length."""
    return None if number is None else f"{number.numerator:x}/{number.denominator:x}".removesuffix("/1")


def _as_number(text: str | None) -> Value:
    if text is None:
        return None
    _check(len(text) <= _MAX_DIGITS, "a number of its objective is too long")
    above, _, below = text.partition("/")
    return Fraction(int(above, 16), int(below, 16)) if below else int(above, 16)


def _as_json(label: object) -> Any:
    if isinstance(label, tuple):
        return list(map(_as_json, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _as_label(stored: Any) -> Hashable:
    _check(isinstance(stored, list | str | int | float), "a label is neither text, a number nor a tuple")
    return tuple(map(_as_label, stored)) if isinstance(stored, list) else stored


def _check(holds: object, cause: str) -> None:
    if not holds:
        raise InputError(cause)


class _Writer:
    """Each run of numbers is stored after its length."""

    def __init__(self) -> None:
        self._integers: list[Any] = []
        self._floats: list[Any] = [np.zeros(0)]

    def integers(self, numbers: Sequence[int] | NDArray[Any]) -> None:
        self._integers += [[len(numbers)], np.asarray(numbers, dtype=np.int64)]

    def floats(self, numbers: Sequence[float] | Floats) -> None:
        self._integers.append([len(numbers)])
        self._floats.append(numbers)

    def term(self, term: Term) -> None:
        self._integers.append([_KINDS.index(type(term))])
        if isinstance(term, ModelTerm):
            model, entries = term.model, sparse.coo_array(term.model.weights)
            for numbers in [ACTIVATIONS.index(model.activation), term.by_sign], entries.row, entries.col:
                self.integers(numbers)
            outputs = np.zeros(0) if model.output_weights is None else model.output_weights
            for floats in entries.data, model.visible_bias, model.hidden_bias, [model.offset], outputs:
                self.floats(floats)
            return
        for value in (getattr(term, each.name) for each in fields(term)):  # type: ignore[arg-type]
            if isinstance(value, Cubes):
                self.integers(value.literals)
                self.integers(value.widths)
            elif isinstance(value, tuple) or isinstance(term, Equation | Inequality):
                self.integers(value)
            else:
                self.floats(np.atleast_1d(value))

    def arrays(self) -> dict[str, NDArray[Any]]:
        integers = np.concatenate(self._integers, dtype=np.int64)
        narrow = integers.astype(np.int32)
        return {"integers": narrow if np.all(narrow == integers) else integers, "floats": np.concatenate(self._floats)}


class _Reader:
    def __init__(self, integers: NDArray[Any], floats: NDArray[Any]) -> None:
        _check(integers.dtype.kind == "i" and floats.dtype == np.float64, "its arrays have the wrong types")
        _check(integers.ndim == floats.ndim == 1, "its arrays are not flat")
        self._integers, self._floats = read_only(integers.astype(np.int64)), read_only(floats.copy())

    @property
    def is_done(self) -> bool:
        return not len(self._integers) and not len(self._floats)

    def _count(self, most: int) -> int:
        _check(len(self._integers) and 0 <= self._integers[0] <= most, "its numbers end early, or a count is wrong")
        count, self._integers = int(self._integers[0]), self._integers[1:]
        return count

    def integers(self) -> Ints:
        count = self._count(len(self._integers) - 1)
        taken, self._integers = self._integers[:count], self._integers[count:]
        return taken

    def floats(self) -> Floats:
        count = self._count(len(self._floats))
        taken, self._floats = self._floats[:count], self._floats[count:]
        return taken

    def term(self, visible: int) -> Term:
        term = self._term(_KINDS[self._count(len(_KINDS) - 1)], visible)
        _check(term.is_well_formed(visible), f"one of its terms is no valid {type(term).__name__}")
        return term

    def _term(self, kind: type[Any], visible: int) -> Term:
        if kind is ModelTerm:
            return self._model(visible)
        if kind is Table:
            values, variables = self.floats(), self.integers()
            _check(len(variables) < 64 and np.all((variables > 0) & (variables <= visible)), "a table's scope is bad")
            return Table(values, tuple(variables.tolist()))
        cubes = Cubes(self.integers(), read_only(np.append(0, np.cumsum(self.integers()))))
        if kind is Clauses:
            return Clauses(cubes)
        if kind is Cases:
            return Cases(cubes, self.floats(), self.floats().item())
        term: Term = kind(cubes, self.integers() if kind in (Equation, Inequality) else self.floats())
        return term

    def _model(self, visible: int) -> ModelTerm:
        (activation, by_sign), rows, columns = self.integers().tolist(), self.integers(), self.integers()
        entries, visible_bias, hidden_bias, offset, outputs = (self.floats() for _ in range(5))
        weights = sparse.coo_array((entries, (rows, columns)), shape=(visible, len(hidden_bias)))
        model = RBM(
            weights if is_sparse_better(visible, len(hidden_bias), len(entries)) else weights.toarray(),
            visible_bias,
            hidden_bias,
            offset,
            activation=ACTIVATIONS[activation],
            output_weights=outputs if ACTIVATIONS[activation] == "threshold" else None,
        )
        return ModelTerm(model, bool(by_sign))
