"""The target: the function, constraints or distribution that a model is to represent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import read_only
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, ModelTerm, Table
from hardplus._model import RBM
from hardplus._support.arguments import as_floats, as_rows, check_choice, check_unmasked
from hardplus._support.display import Displayed
from hardplus._support.names import GivenLiteral, Numbering, default_names, matched
from hardplus._support.wording import cost_convention, counted, variables
from hardplus._targets.cases import Cover, DistinctRows, pattern_cube
from hardplus._targets.draft import RELATIONS, Draft
from hardplus._targets.expressions.lowering import read_expression
from hardplus._targets.numbers import Exact, as_exact, as_meant

Number = float | Fraction | Decimal
# A product of literals, or one literal, and its coefficient.
Coefficients = Mapping[tuple[int, ...] | int, Number] | Mapping[tuple[str, ...] | str, Number]
Names = Iterable[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Target(Displayed):
    """An immutable function that gives each state a log-weight f(x), or forbids it.

    Build one with `hardplus.load_target` or a `from_` method. There, a literal is a variable's name, with "~"
    before it for 1 - x, or its number from 1, with a minus as in DIMACS. `names` fixes the variables and their order;
    without it, named variables come in order of first appearance.

    Attributes:
        description: what the source was understood to say.
        warnings: where that may not be what its author meant.
    """

    _graph: FactorGraph
    description: str
    # None stands for x1 ... xn.
    _names: tuple[str, ...] | None = None
    # If the target is the frequencies in a sample, the number of its rows.
    _rows: int | None = None
    warnings: tuple[str, ...] = ()

    @property
    def visible(self) -> int:
        """The number of variables."""
        return self._graph.visible

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each variable."""
        return self._names or default_names(self.visible)

    def __repr__(self) -> str:
        return f"Target(visible={self.visible}, description={self.description!r})"

    def _facts(self) -> dict[str, object]:
        return {"visible": self.visible, "description": self.description, "warnings": self.warnings}

    def _in_order_of(self, names: tuple[str, ...]) -> "Target":
        """Return the same function of a model's visible units, which have these names."""
        numbers, warnings = matched(names, self.names)
        if numbers is None:
            return replace(self, warnings=self.warnings + warnings)
        return replace(self, _graph=self._graph.renumbered(np.array([0, *numbers]).__getitem__), _names=names)

    @classmethod
    def _of(
        cls, draft: Draft, visible: int, description: str, names: Sequence[str] | None = None, free: Cases | None = None
    ) -> "Target":
        graph = FactorGraph(visible, *draft.finish(), free)
        return cls(graph, description, tuple(names) if names else None, draft.sample_size, tuple(draft.warnings))

    @classmethod
    def from_table(cls, values: ArrayLike, *, names: Names = None) -> "Target":
        """Take 2^n log-weights, shape (2^n,) or (2,) * n, where -inf forbids a state.

        The first variable is the most significant bit. A table of dtype bool is a truth table.
        """
        table = as_floats(values, "the table", allow_forbidden=True)
        visible = max(table.size - 1, 0).bit_length()
        if table.shape not in ((1 << visible,), (2,) * visible):
            raise InputError(f"a table has shape (2^n,) or (2,) * n, but this one has {table.shape}")
        kind = "table of log-weights"
        if np.asarray(values).dtype == bool:
            kind = "truth table"
            table = read_only(np.where(table, 0.0, -np.inf))
        draft, labels = Draft(), Numbering(visible, names).names
        draft.add_term(Table(table.reshape(-1), tuple(range(1, visible + 1))))
        forbidden = f"{np.count_nonzero(np.isinf(table))} of {table.size} states forbidden"
        return cls._of(draft, visible, f"{kind}, {variables(visible, labels)}, {forbidden}", labels)

    @classmethod
    def from_clauses(
        cls,
        clauses: Iterable[Iterable[GivenLiteral]],
        visible: int | None = None,
        *,
        weights: ArrayLike | None = None,
        names: Names = None,
    ) -> "Target":
        """Take a formula such as `[[1, -2], [2, 3]]` or `[["a", "~b"]]`: uniform over the states that satisfy it.

        With `weights`, one for each clause, f is minus the weight of those falsified, and inf makes a clause hard.
        """
        draft, numbering = Draft(), Numbering(visible, names)
        falsified = [[-literal for literal in numbering.literals(clause)] for clause in clauses]
        contents = counted(len(falsified), "clause")
        if weights is None:
            draft.forbid(falsified)
            return cls._numbered(draft, numbering, "CNF", contents)
        if np.shape(weights) != (len(falsified),):
            raise InputError(f"expected one weight for each of the {contents}")
        check_unmasked(weights, "the list of weights")
        hard = np.asarray(weights) == np.inf
        costs = as_floats(np.where(hard, False, weights), "the list of weights")
        draft.forbid(falsified[index] for index in np.flatnonzero(hard))
        draft.add(zip(falsified, map(Fraction, (-costs).tolist()), strict=True))
        return cls._numbered(draft, numbering, "weighted CNF", f"{contents}; {cost_convention('falsified weight', 1)}")

    @classmethod
    def from_polynomial(
        cls, coefficients: Coefficients, visible: int | None = None, *, names: Names = None
    ) -> "Target":
        """Take a log-weight such as `{(1, 2): 2.0, (-3,): 0.5}` or `{("a", "b"): 2.0, "~c": 0.5}`."""
        draft, numbering = Draft(), Numbering(visible, names)
        draft.add(_summands(coefficients, numbering, as_exact))
        contents = f"{counted(len(coefficients), 'term')}; higher is likelier"
        return cls._numbered(draft, numbering, "polynomial log-weight", contents)

    @classmethod
    def from_constraint(
        cls,
        coefficients: Coefficients,
        relation: str,
        bound: Number,
        visible: int | None = None,
        *,
        names: Names = None,
    ) -> "Target":
        """Allow the states where a polynomial, given as in `from_polynomial`, is <=, >=, ==, !=, < or > a bound.

        A float means its shortest decimal, so 0.1 + 0.2 <= 0.3 holds. Only one of 15 digits or more may stand for a
        small fraction, such as 1/3. A `Fraction` or a `Decimal` is taken as it is.
        """
        check_choice(relation, "relation", RELATIONS)
        draft, numbering = Draft(), Numbering(visible, names)
        left = _summands(coefficients, numbering, as_meant)
        draft.require([*left, ((), -as_meant(bound, "the bound"))], relation)
        return cls._numbered(
            draft, numbering, "constraint", f"a sum of {counted(len(left), 'term')} {relation} {bound}"
        )

    @classmethod
    def from_rows(cls, rows: ArrayLike, log_weights: ArrayLike | None = None, *, names: Names = None) -> "Target":
        """Take rows of bits or spins, shape (rows, n), and forbid every other state.

        f is the log of each row's relative frequency, or else `log_weights`, shape (rows,).
        """
        draft, bits = Draft(), as_rows(rows)
        distinct, numbering = DistinctRows(bits), Numbering(bits.shape[1], names)
        if log_weights is None:
            distinct.add_frequencies(draft)
            return cls._numbered(draft, numbering, "sample", f"{distinct}; f = ln of each row's relative frequency")
        values = as_floats(log_weights, "log_weights", allow_forbidden=True)
        if values.shape != (len(bits),):
            raise InputError(f"log_weights has shape {values.shape}, but there are {len(bits)} rows")
        for first, second in distinct.disagreements(values.tolist()):
            raise InputError(f"rows {first + 1} and {second + 1} are the same state, with different log-weights")
        distinct.add_values(draft, values[distinct.firsts], 0.0)
        return cls._numbered(draft, numbering, "rows with log-weights", str(distinct))

    @classmethod
    def from_cubes(cls, on: Iterable[str], free: Iterable[str] = (), *, names: Names = None) -> "Target":
        """Take a Boolean function as cubes such as `["1-0", "011"]`. Those in `free` are don't-cares, and prevail."""
        if isinstance(on, str) or isinstance(free, str):
            raise InputError("expected a list of cubes such as ['1-0', '011']")
        ons, frees = list(on), list(free)
        for pattern in (patterns := ons + frees):
            if not isinstance(pattern, str) or set(pattern) - set("01-") or len(pattern) != len(patterns[0]):
                raise InputError(f"cubes are strings of 0, 1 and -, all of one length, but one is {pattern!r}")
        draft, numbering = Draft(), Numbering(len(patterns[0]) if patterns else None, names)
        cover = Cover([("free", list(map(pattern_cube, frees))), ("on", list(map(pattern_cube, ons)))], "off")
        draft.add_term(cover.as_function())
        contents = f"{counted(len(ons), 'cube')} on and {len(frees)} free"
        return cls._numbered(draft, numbering, "Boolean function", contents, cover.free_states())

    @classmethod
    def from_model(cls, model: RBM, *, by_sign: bool = False) -> "Target":
        """Take a model's log-weight g, or with `by_sign` the Boolean function that is true where g > 0."""
        if not isinstance(model, RBM):
            raise InputError(f"expected an RBM, not {type(model).__name__}")
        meaning = "the states where g > 0 in" if by_sign else "the log-weight of"
        description = f"{meaning} a {model.activation} model, {model.visible} variables, {model.hidden} hidden units"
        return cls(FactorGraph(model.visible, (ModelTerm(model, by_sign),)), description, model.names)

    @classmethod
    def from_expression(cls, text: str, *, names: Names = None) -> "Target":
        """Take Python syntax over named bits. A number is a log-weight and a truth value a constraint.

        Semicolons join several, as in "2*a*b - c; a + b + c <= 2". Nothing is executed.
        """
        numbering = Numbering(None, names)
        draft, meaning = read_expression(text, numbering.numbers, closed=numbering.is_closed)
        return cls._numbered(draft, numbering, "expression", meaning)

    @classmethod
    def combine(cls, targets: Iterable["Target"], *, names: Names = None) -> "Target":
        """Add up the log-weights of targets, and forbid what any of them forbids. Variables are matched by name."""
        parts = list(targets)
        if not all(isinstance(part, Target) and part._graph.free is None for part in parts):
            raise InputError("only Targets can be combined, and only those without don't-cares")
        mentioned = dict.fromkeys(chain.from_iterable(part.names for part in parts))
        draft, numbering = Draft(), Numbering(None, mentioned if names is None else names)
        for part in parts:
            numbers = numbering.literals(part.names)
            draft.charge(part._graph.rounding)
            draft.warnings += part.warnings
            for term in part._graph.terms:
                draft.add_renumbered(term, numbers)
        return cls._numbered(draft, numbering, "combination", f"the sum of {counted(len(parts), 'target')}")

    @classmethod
    def _numbered(
        cls, draft: Draft, numbering: Numbering, kind: str, contents: str, free: Cases | None = None
    ) -> "Target":
        visible, names = numbering.visible, numbering.names
        return cls._of(draft, visible, f"{kind}, {variables(visible, names)}, {contents}", names, free)


def _summands(
    coefficients: Coefficients, numbering: Numbering, read: Callable[[object, str], Exact]
) -> list[tuple[list[int], Exact]]:
    if not isinstance(coefficients, Mapping):
        raise InputError(f"expected a mapping from products to coefficients, not {type(coefficients).__name__}")
    return [
        (numbering.literals([key] if isinstance(key, str | int | np.integer) else key), read(value, "a coefficient"))
        for key, value in coefficients.items()
    ]
