"""The target: the function, constraints or distribution that a model is to represent."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import ModelTerm
from hardplus._core.variables import Variable
from hardplus._model import RBM
from hardplus._support.arguments import as_states
from hardplus._support.display import Displayed
from hardplus._support.names import GivenLiteral
from hardplus._targets import builders
from hardplus._targets.builders import Coefficients, Declared, Names, Number
from hardplus._targets.codebook import Codebook, is_encoded
from hardplus._targets.combining import combined
from hardplus._targets.draft import Draft
from hardplus._targets.expressions import add_expression
from hardplus._targets.labels import Label, Labels, first_broken, label_places, label_starts
from hardplus._targets.matching import for_model
from hardplus._targets.objective import Objective, log_weight_of
from hardplus._targets.outline import Encodings, Outline
from hardplus._targets.quadratic import Quadratic, quadratic_outline
from hardplus._targets.restating import Recipe
from hardplus._targets.tables import listed_states

# A target that is made of a bare graph works these out for itself.
_UNSTATED_CODEBOOK, _UNSTATED_OBJECTIVE, _UNSTATED_LABELS = Codebook(0), Objective(), Labels()


@dataclass(frozen=True, eq=False, repr=False)
class Target(Displayed):
    """An immutable function that gives each state a log-weight f(x), or forbids it.

    Build one with `hardplus.load_target` or a `from_` method. There, a literal is a variable's name, with "~"
    before it for 1 - x, or its number from 1, with a minus as in DIMACS. `names` fixes the variables and their order;
    without it, named variables come in order of first appearance.

    Variables are bits, unless `variables` gives them values, as in `{"x": range(5), "c": ["red", "green"]}`. Those
    come first. In a product an integer's name stands for its value, and "c=red" is a literal.

    >>> import hardplus
    >>> target = hardplus.Target.from_expression("rain or not wet")
    >>> target.visible, target.names
    (2, ('rain', 'wet'))

    Attributes:
        description: what the source was understood to say.
        warnings: where that may not be what its author meant.
    """

    _graph: FactorGraph
    description: str
    _codebook: Codebook = _UNSTATED_CODEBOOK
    _objective: Objective = _UNSTATED_OBJECTIVE
    # One for each clause, and for each other term.
    _labels: Labels = _UNSTATED_LABELS
    # So many of the last terms forbid invalid codes.
    _code_terms: int = 0
    # If the target is the frequencies in a sample, the number of its rows.
    _rows: int | None = None
    # Whether it is that, or has such a part.
    _holds_sample: bool = False
    warnings: tuple[str, ...] = ()
    # If the source asks for a projection that could not be made: the bits that it shows, and the warning about it.
    _projection: tuple[tuple[int, ...], str] | None = None
    # None if there is no encoding to choose, or if the target was read back from a model file.
    _recipe: Recipe | None = None

    def __post_init__(self) -> None:
        if self._codebook is _UNSTATED_CODEBOOK:
            object.__setattr__(self, "_codebook", Codebook(self.visible))
        if self._objective is _UNSTATED_OBJECTIVE:
            object.__setattr__(self, "_objective", log_weight_of(self._graph.terms))
        if self._labels is _UNSTATED_LABELS:
            numbers = range(1, label_starts(self._graph.terms)[-1] + 1)
            object.__setattr__(self, "_labels", Labels(Label("constraint", number) for number in numbers))

    @property
    def visible(self) -> int:
        """The number of bits, which is that of a model's visible units."""
        return self._graph.visible

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each bit."""
        return self._codebook.bit_names

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The source's variables, each with its values and the bits that hold it."""
        return self._codebook.variables

    def log_weight(self, states: ArrayLike) -> Floats:
        """Return f for bits of shape (rows, visible) as shape (rows,), or for one state as a scalar. -inf forbids.

        >>> import hardplus
        >>> hardplus.Target.from_expression("2*a - b; a or b").log_weight([[0, 0], [1, 1]]).tolist()
        [-inf, 1.0]
        """
        bits = as_states(states, self.visible)
        values = self._graph.evaluate(np.atleast_2d(bits))
        return values if bits.ndim == 2 else values[0]

    def __repr__(self) -> str:
        return f"Target(visible={self.visible}, description={self.description!r})"

    def _facts(self) -> dict[str, object]:
        return {"visible": self.visible, "description": self.description, "warnings": self.warnings}

    def _first_broken(self, states: Bits) -> list[Hashable | None]:
        """Return for each row the label of the first constraint that it breaks, or None. Invalid codes come first."""
        return first_broken(self._graph.terms, self._labels, states)

    def _labels_of(self, factors: Iterable[tuple[int, ...]]) -> list[Hashable]:
        """Return the label of each factor of the graph. Several factors may make up one constraint."""
        return [label.shown for label in self._labels.take(label_places(self._graph.terms, factors))]

    def _in_order_of(self, names: tuple[str, ...], codebook: Codebook | None = None) -> Target:
        """Return the same function of a model's visible units, which have these names and perhaps this codebook."""
        return for_model(self, names, codebook)

    @classmethod
    def _of(cls, source: Draft | Outline, description: str, encodings: Encodings = "auto") -> Target:
        """Finish a draft, or encode an outline. Every reader ends here."""
        draft = source.encoded(encodings) if isinstance(source, Outline) else source
        names, labels = tuple(draft.variables.numbers) or None, tuple(draft.bit_labels or ())
        codebook = Codebook(draft.variables.visible, names, None if labels in ((), names) else labels, draft.coded)
        graph, objective, constraints = draft.finish()
        recipe = None
        if isinstance(source, Outline) and any(map(is_encoded, draft.coded.values())):
            recipe = Recipe(partial(cls._of, source, description), encodings, source.uses)
        return cls._assembled(
            graph,
            description + codebook.summary() * bool(recipe),
            codebook,
            objective,
            constraints,
            warnings=tuple(draft.warnings),
            _rows=draft.sample_size,
            _holds_sample=draft.sample_size is not None,
            _recipe=recipe,
        )

    @classmethod
    def _assembled(
        cls, graph: FactorGraph, description: str, codebook: Codebook, objective: Objective, labels: Labels, **rest: Any
    ) -> Target:
        """Add the terms that forbid invalid codes. No target gets a codebook in any other way."""
        forbidding, labels = codebook.forbidding(), Labels.of(labels.texts, labels.rows)
        # A list of valid states needs no more, and the compiler does better with the list alone.
        if forbidding and (listed := listed_states(graph)) is not None and codebook.decode(listed[0])[1].all():
            forbidding = []
        for variable, term in forbidding:
            for _ in range(term.factors):
                labels.append(Label(f"the code of {variable.name}", rank=-1))
        graph = replace(graph, terms=(*graph.terms, *(term for _, term in forbidding)))
        return cls(graph, description, codebook, objective, labels, len(forbidding), **rest)

    @classmethod
    def from_table(cls, values: ArrayLike, *, names: Names = None, variables: Declared = None) -> Target:
        """Take 2^n log-weights, shape (2^n,) or (2,) * n, where -inf forbids a state.

        The first variable is the most significant bit. A table of dtype bool is a truth table. With `variables`,
        each axis runs over one variable's values.

        >>> import hardplus
        >>> hardplus.Target.from_table([False, True, True, False]).description
        'truth table, 2 variables, 2 of 4 states forbidden'
        """
        return cls._of(*builders.table(values, names, variables))

    @classmethod
    def from_function(
        cls,
        f: Callable[[tuple[Any, ...]], Number | bool | None],
        n: int | None = None,
        *,
        names: Names = None,
        variables: Declared = None,
    ) -> Target:
        """Call `f` on each tuple of `n` bits, for n up to 20. With `names`, n may be left out.

        With `variables`, it is called on each tuple of their values.

        `f` returns a log-weight, or -inf or None to forbid the state. Or else it returns True for an allowed state
        and False for a forbidden one. The whole numbers 0 and 1 are log-weights, so wrap `a ^ b` in `bool`.

        >>> import hardplus
        >>> hardplus.Target.from_function(lambda x: sum(x) == 2, 4).description
        'Boolean function, 4 variables, 10 of 16 states forbidden'
        >>> hardplus.Target.from_function(lambda x: None if all(x) else 0.5 * x[0], names=["a", "b"]).description
        'function giving log-weights, 2 variables (a, b), 1 of 4 states forbidden'
        """
        return cls._of(*builders.function(f, n, names, variables))

    @classmethod
    def from_clauses(
        cls,
        clauses: Iterable[Iterable[GivenLiteral]],
        visible: int | None = None,
        *,
        weights: ArrayLike | None = None,
        names: Names = None,
        variables: Declared = None,
    ) -> Target:
        """Take a formula such as `[[1, -2], [2, 3]]`: uniform over the states that satisfy it.

        With `weights`, one for each clause, f is minus the weight of those falsified, and inf makes a clause hard.

        >>> import hardplus
        >>> hardplus.Target.from_clauses([["a", "~b"], ["b", "c"]]).description
        'CNF, 3 variables (a, b, c), 2 clauses'
        """
        return cls._of(*builders.clauses(clauses, visible, weights, names, variables))

    @classmethod
    def from_polynomial(
        cls, coefficients: Coefficients, visible: int | None = None, *, names: Names = None, variables: Declared = None
    ) -> Target:
        """Take a log-weight as a mapping from products of literals, such as `(1, -2)`, to their coefficients.

        >>> import hardplus
        >>> hardplus.Target.from_polynomial({("a", "b"): 2.0, "~c": 0.5}).description
        'polynomial log-weight, 3 variables (a, b, c), 2 terms; higher is likelier'
        """
        return cls._of(*builders.polynomial(coefficients, visible, names, variables))

    @classmethod
    def from_qubo(cls, Q: Quadratic, offset: Number = 0, *, beta: float = 1.0, names: Names = None) -> Target:  # noqa: N803
        """Take an energy over bits, so that f = -beta * energy: x'Qx for a square matrix, dense or sparse.

        Or else Q maps pairs of labels to coefficients, as in dimod. Either way (i, j) and (j, i) both count.

        >>> import hardplus
        >>> hardplus.Target.from_qubo({("a", "a"): -1, ("a", "b"): 3}).log_weight([[1, 0], [1, 1]]).tolist()
        [1.0, -2.0]
        """
        return cls._of(*quadratic_outline(None, Q, offset, beta, names, in_spins=False))

    @classmethod
    def from_ising(
        cls,
        h: Mapping[Any, Number] | ArrayLike,
        J: Quadratic,  # noqa: N803
        offset: Number = 0,
        *,
        beta: float = 1.0,
        names: Names = None,
    ) -> Target:
        """Take the energy h . s + s'Js over spins, with dimod's sign, so that f = -beta * energy. Spin +1 is bit 1.

        h is a vector or maps labels to numbers, and J is like the Q of `from_qubo`.

        >>> import hardplus
        >>> hardplus.Target.from_ising({"a": 0.5}, {("a", "b"): -1}).log_weight([[0, 0], [1, 0]]).tolist()
        [1.5, -1.5]
        """
        return cls._of(*quadratic_outline(h, J, offset, beta, names, in_spins=True))

    @classmethod
    def from_constraint(
        cls,
        coefficients: Coefficients,
        relation: str,
        bound: Number,
        visible: int | None = None,
        *,
        names: Names = None,
        variables: Declared = None,
    ) -> Target:
        """Allow the states where a polynomial, given as in `from_polynomial`, is <=, >=, ==, !=, < or > a bound.

        A float means its shortest decimal, so 0.1 + 0.2 <= 0.3 holds. Only one of 15 digits or more may stand for a
        small fraction, such as 1/3. A `Fraction` or a `Decimal` is taken as it is.

        >>> import hardplus
        >>> hardplus.Target.from_constraint({"tent": 3, "stove": 2, "map": 1}, "<=", 4).description
        'constraint, 3 variables (tent, stove, map), a sum of 3 terms <= 4'
        """
        return cls._of(*builders.constraint(coefficients, relation, bound, visible, names, variables))

    @classmethod
    def from_rows(
        cls, rows: ArrayLike, log_weights: ArrayLike | None = None, *, names: Names = None, variables: Declared = None
    ) -> Target:
        """Take rows of bits, of spins, or of the values of `variables`, shape (rows, n), and forbid every other state.

        f is the log of each row's relative frequency, or else `log_weights`, shape (rows,).

        >>> import hardplus
        >>> hardplus.Target.from_rows([[0, 1], [1, 1]], [0.0, 2.5]).description
        'rows with log-weights, 2 variables, 2 rows (2 distinct, other states forbidden)'
        """
        return cls._of(*builders.rows(rows, log_weights, names, variables))

    @classmethod
    def from_cubes(cls, on: Iterable[str], free: Iterable[str] = (), *, names: Names = None) -> Target:
        """Take a Boolean function as the cubes on which it is true. Those in `free` are don't-cares, and prevail.

        >>> import hardplus
        >>> hardplus.Target.from_cubes(["1-0", "011"], free=["111"]).description
        'Boolean function, 3 variables, 2 cubes on and 1 free'
        """
        return cls._of(*builders.cubes(on, free, names))

    @classmethod
    def from_model(cls, model: RBM, *, by_sign: bool = False) -> Target:
        """Take a model's log-weight g, or with `by_sign` the Boolean function that is true where g > 0.

        >>> import hardplus
        >>> hardplus.Target.from_model(hardplus.RBM([[1, 2], [-1, 0]], [0, 0], [0, 1])).description
        'the log-weight of a softplus model, 2 variables, 2 hidden units'
        """
        if not isinstance(model, RBM):
            raise InputError(f"expected an RBM, not {type(model).__name__}")
        meaning = "the states where g > 0 in" if by_sign else "the log-weight of"
        description = f"{meaning} a {model.activation} model, {model.visible} variables, {model.hidden} hidden units"
        return cls(
            FactorGraph(model.visible, (ModelTerm(model, by_sign),)), description, Codebook(model.visible, model.names)
        )

    @classmethod
    def from_expression(cls, text: str, *, names: Names = None, variables: Declared = None) -> Target:
        """Take Python syntax over named variables. A number is a log-weight and a truth value a constraint.

        Semicolons join several. Nothing is executed. `x in range(2, 10)` and `c in ('red', 'green')` declare variables
        that are no bits.

        >>> import hardplus
        >>> hardplus.Target.from_expression("2*a*b - c; a + b + c <= 2").description
        'expression, 3 variables (a, b, c), 1 constraint and a log-weight f, so higher is likelier'
        """
        outline = builders.declaring(None, names, variables)
        meaning = add_expression(outline, text)
        return cls._of(outline, f"expression, {outline.variables}, {meaning}")

    @classmethod
    def combine(cls, targets: Iterable[Target], *, names: Names = None) -> Target:
        """Add up the log-weights of targets, and forbid what any of them forbids. Variables are matched by name.

        >>> import hardplus
        >>> parts = hardplus.Target.from_expression("a or b"), hardplus.Target.from_polynomial({"b": 1, "c": -2})
        >>> hardplus.Target.combine(parts).names
        ('a', 'b', 'c')
        """
        parts = list(targets)
        if not all(isinstance(part, Target) and part._graph.free is None for part in parts):
            raise InputError("only Targets can be combined, and only those without don't-cares")
        return combined(parts, names)
