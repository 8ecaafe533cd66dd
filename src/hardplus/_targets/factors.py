"""Takes a target's terms apart, so that a group of their factors can be treated as a small target of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from hardplus._core.terms import Term

# A term's place in the target and, where the term is a sum of cubes, a cube's place in it. Otherwise (term,).
Factor = tuple[int, ...]


def factors_of(terms: Sequence[Term]) -> list[Factor]:
    return [
        (place, factor) if term.is_sum else (place,)
        for place, term in enumerate(terms)
        for factor in range(term.factors)
    ]


def terms_of(terms: Sequence[Term], factors: Iterable[Factor]) -> dict[int, Term]:
    """Return what the factors make up of each term, by the term's place."""
    cubes_of: dict[int, list[int]] = defaultdict(list)
    for place, *cube in factors:
        cubes_of[place] += cube
    return {place: terms[place].part(np.array(cubes, dtype=np.int64)) for place, cubes in cubes_of.items()}
