"""What a target's constraints are called, and which of them a state breaks first."""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Ints
from hardplus._core.cubes import as_signs
from hardplus._core.terms import Clauses, Polynomial, Term


class Label(NamedTuple):
    """The user's own label of a constraint, or else a noun with a number and a line, either of which may be 0."""

    text: Hashable
    number: int = 0
    line: int = 0
    # Constraints rise in rank as the source goes on, whichever terms they end up in.
    rank: int = 0

    @property
    def shown(self) -> Hashable:
        if not (self.number or self.line):
            return self.text
        return f"{self.text}" + f" {self.number}" * bool(self.number) + f" (line {self.line})" * bool(self.line)


class Labels:
    """A list of labels, with no Python object for each."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.texts: dict[Hashable, int] = {}
        self._rows = np.zeros((0, len(Label._fields)), dtype=np.int64)
        # Those appended since `rows` was last asked for.
        self._cells = array("q")
        for label in labels:
            self.append(label)

    @classmethod
    def of(cls, texts: Iterable[Hashable], rows: Ints) -> "Labels":
        labels = cls()
        labels.extend(texts, rows)
        return labels

    @property
    def rows(self) -> Ints:
        """Each label's fields, with its text as a position among `texts`."""
        if self._cells:
            self._rows = np.vstack([self._rows, np.reshape(self._cells, (-1, len(Label._fields)))])
            self._cells = array("q")
        return self._rows

    def append(self, label: Label) -> None:
        self._cells.extend((self.texts.setdefault(label.text, len(self.texts)), *label[1:]))

    def extend(self, texts: Iterable[Hashable], rows: Ints) -> None:
        """Add labels that are given as `texts` and `rows`, which are not copied if they need not be."""
        places = [self.texts.setdefault(text, len(self.texts)) for text in texts]
        if places != list(range(len(places))):
            rows = np.column_stack([np.take(places, rows[:, 0]), rows[:, 1:]])
        self._rows = np.vstack([self.rows, rows]) if len(self.rows) else rows

    def take(self, places: Ints | slice = slice(None)) -> list[Label]:
        texts = list(self.texts)
        return [Label(texts[text], *rest) for text, *rest in self.rows[places].tolist()]


def label_starts(terms: Sequence[Term]) -> Ints:
    """Return where each term's labels begin, and the last end. Each clause has a label, as has every other term."""
    return np.cumsum([0, *(len(term.cubes) if isinstance(term, Clauses) else 1 for term in terms)], dtype=np.int64)


def label_places(terms: Sequence[Term], factors: Iterable[tuple[int, ...]]) -> Ints:
    """Return where the label of each factor stands. A factor is a term's place, and for a sum a cube's place in it."""
    starts = label_starts(terms)
    places = [starts[term] + (cube[0] if isinstance(terms[term], Clauses) else 0) for term, *cube in factors]
    return np.array(places, dtype=np.int64)


def first_broken(terms: Sequence[Term], labels: Labels, states: Bits) -> list[Hashable | None]:
    """Return for each state the label of the first constraint that it breaks, or None if it is allowed."""
    order = np.argsort(labels.rows[:, -1], kind="stable")
    turns, signs = np.argsort(order), as_signs(states)
    first = np.full(len(states), none := len(order))
    for term, start in zip(terms, label_starts(terms).tolist(), strict=False):
        if isinstance(term, Clauses):
            for run, holds in term.cubes.holding(signs):
                own = turns[start : start + len(term.cubes)][run]
                first = np.minimum(first, np.where(holds, own[:, None], none).min(axis=0))
        elif not isinstance(term, Polynomial):
            first = np.minimum(first, np.where(term.evaluate(signs) == -np.inf, turns[start], none))
    broken = np.unique(first[first < none])
    shown = {turn: label.shown for turn, label in zip(broken.tolist(), labels.take(order[broken]), strict=True)}
    return [shown.get(turn) for turn in first.tolist()]
