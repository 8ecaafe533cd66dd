"""Grows a decision tree on whose leaves a few terms all have one value."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from hardplus._core.cubes import Cube
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Ridge, Term

Branchable = Cases | Clauses | Equation | Inequality | Ridge


class Tree(NamedTuple):
    # The variables branched on, in preorder with the 0 side first; 0 is a leaf.
    nodes: list[int]
    # Each leaf's value. Two leaves of one parent and one value are given as that parent.
    leaves: dict[Cube, float]


@dataclass(frozen=True, slots=True)
class _Rest:
    """What is left of a term below a node: the cubes still open, each with its value or its coefficient."""

    term: Branchable
    cubes: list[Cube]
    numbers: list[float]
    # For cases, the value if none of the open cubes holds. Otherwise the sum over the cubes that do hold.
    base: float

    @classmethod
    def of(cls, term: Branchable) -> "_Rest":
        if isinstance(term, Cases):
            return cls(term, list(term.cubes), term.values.tolist(), term.default).given(0)
        numbers = [1] * len(term.cubes) if isinstance(term, Clauses | Ridge) else term.coefficients.tolist()
        return cls(term, list(term.cubes), numbers, 0).given(0)

    def given(self, literal: int) -> "_Rest":
        cubes, numbers, base, is_list = [], [], self.base, isinstance(self.term, Cases)
        for cube, number in zip(self.cubes, self.numbers, strict=True):
            if -literal in cube:
                continue
            if rest := tuple(other for other in cube if other != literal) if literal in cube else cube:
                cubes.append(rest)
                numbers.append(number)
            elif is_list:
                base = number
                break
            else:
                base += number
        while is_list and numbers and numbers[-1] == base:
            del cubes[-1], numbers[-1]
        return _Rest(self.term, cubes, numbers, base)

    def value(self) -> float | None:
        """Return the term's value if that is settled."""
        if isinstance(self.term, Cases):
            return None if self.cubes else self.base
        low = self.base + sum(number for number in self.numbers if number < 0)
        high = self.base + sum(number for number in self.numbers if number > 0)
        if isinstance(self.term, Ridge):
            values = set(self.term.values[int(low) : int(high) + 1].tolist())
            return values.pop() if len(values) == 1 else None
        if high < 0 or (low > 0 and not isinstance(self.term, Inequality)):
            return -math.inf
        return 0.0 if low >= 0 and (high == 0 or isinstance(self.term, Inequality)) else None


def grow_tree(terms: Sequence[Term], max_leaves: float, max_work: float) -> Tree | None:
    """Return the tree, or None if it outgrows a limit. Work is counted in cubes handled."""
    rests = [_Rest.of(term) for term in terms if isinstance(term, Branchable)]
    if len(rests) < len(terms):
        return None
    nodes: list[int] = []
    leaves: list[tuple[Cube, float]] = []
    waiting: list[tuple[Cube, float, list[_Rest]]] = [((), 0.0, rests)]
    while waiting:
        path, total, rests = waiting.pop()
        max_work -= len(path) + sum(4 + len(rest.cubes) + sum(map(len, rest.cubes)) // 16 for rest in rests)
        if max_work < 0 or len(leaves) > max_leaves:
            return None
        rests = [rest.given(path[-1]) for rest in rests] if path else rests
        values = [rest.value() for rest in rests]
        total += sum(value for value in values if value is not None)
        rests = [rest for rest, value in zip(rests, values, strict=True) if value is None]
        if rests and total != -math.inf:
            nodes.append(variable := _busiest(rests))
            waiting += [((*path, variable), total, rests), ((*path, -variable), total, rests)]
            continue
        nodes.append(0)
        while path and leaves and leaves[-1] == ((*path[:-1], -path[-1]), total):
            path = leaves.pop()[0][:-1]
        leaves.append((path, total))
    return Tree(nodes, {tuple(sorted(path, key=abs)): value for path, value in leaves})


def _busiest(rests: list[_Rest]) -> int:
    """Return the variable in the most terms and, among those, in the most cubes or with the most weight."""
    terms: Counter[int] = Counter()
    weight: Counter[int] = Counter()
    for rest in rests:
        uses = Counter(map(abs, chain.from_iterable(rest.cubes)))
        if isinstance(rest.term, Equation | Inequality):
            for cube, number in zip(rest.cubes, rest.numbers, strict=True):
                uses.update(dict.fromkeys(map(abs, cube), int(abs(number))))
        terms.update(uses.keys())
        weight.update(uses)
    return max(terms, key=lambda variable: (terms[variable], weight[variable]))
