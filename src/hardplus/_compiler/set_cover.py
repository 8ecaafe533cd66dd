"""Small set covers: a greedy start, then a local search that weights the elements it keeps missing."""

import random
from collections import defaultdict
from itertools import pairwise

import numpy as np

from hardplus._core.arrays import Ints, Mask

_STEPS_PER_ELEMENT = 20
_MAX_STEPS = 3000
# In a large cover, the set to remove is the best of this many drawn at random.
_SAMPLE = 64

_Rows = list[tuple[int, ...]]


def small_cover(sets: Ints, is_offered: Mask, seed: int | None) -> Ints:
    """Choose few sets so that each element is in one. Without a seed the cover is only greedy.

    Row e of `sets` numbers those that hold element e, where `is_offered`. A row with no offer needs no cover.
    """
    if not is_offered.any():
        return np.zeros(0, dtype=np.int64)
    numbers, offers = np.unique(sets[is_offered], return_inverse=True)
    counts = is_offered.sum(axis=1)
    counts = counts[counts > 0]
    sets_of = _split(offers, counts)
    members = _split(np.repeat(np.arange(len(counts)), counts)[offers.argsort(kind="stable")], np.bincount(offers))
    forced, chosen, kernel = _greedy_cover(sets_of, members)
    if seed is not None and len(chosen) > 1 and len(kernel) <= _MAX_STEPS:
        search = _LocalSearch([sets_of[element] for element in kernel], chosen)
        chosen = list(search.improve(min(_MAX_STEPS, _STEPS_PER_ELEMENT * len(kernel)), random.Random(seed)))
    return numbers[forced + chosen]


def _split(values: Ints, lengths: Ints) -> _Rows:
    # The garbage collector soon stops looking at tuples of numbers, which counts where there are millions.
    flat = tuple(values.tolist())
    return [flat[start:stop] for start, stop in pairwise([0, *lengths.cumsum().tolist()])]


def _greedy_cover(sets_of: _Rows, members: _Rows) -> tuple[list[int], list[int], list[int]]:
    """Return sets that some least cover has, further sets, and the *kernel*: the elements that only those cover.

    Where just one of an element's sets has anything else to cover, that set is taken. Otherwise the largest is.
    """
    gains, times_covered = list(map(len, members)), [0] * len(sets_of)
    chosen: list[int] = []
    suspects = [element for element, sets in enumerate(sets_of) if len(sets) == 1]

    def choose(number: int) -> None:
        chosen.append(number)
        for element in members[number]:
            times_covered[element] += 1
            for other in sets_of[element] if times_covered[element] == 1 else ():
                gains[other] -= 1
                if gains[other] == 1 and other != number:
                    suspects.extend(members[other])

    def choose_forced() -> None:
        while suspects:
            if not times_covered[element := suspects.pop()]:
                useful = [number for number in sets_of[element] if gains[number] > 1]
                if len(useful) <= 1:
                    choose(min(useful or sets_of[element]))

    choose_forced()
    forced, kernel = len(chosen), [element for element, times in enumerate(times_covered) if not times]
    by_gain: dict[int, list[int]] = defaultdict(list)
    for number, gain in enumerate(gains):
        by_gain[gain].append(number)
    for gain in range(max(by_gain, default=0), 0, -1):
        for number in sorted(by_gain.pop(gain, ())):
            if gains[number] == gain:
                choose(number)
                choose_forced()
            else:
                by_gain[gains[number]].append(number)
    needed = []
    for number in chosen[forced:]:
        if any(times_covered[element] == 1 for element in members[number]):
            needed.append(number)
        else:
            for element in members[number]:
                times_covered[element] -= 1
    return chosen[:forced], needed, kernel


class _LocalSearch:
    """A set's score is the weight it would newly cover or, if chosen, minus the weight it alone covers."""

    def __init__(self, sets_of: _Rows, start: list[int]) -> None:
        self._sets_of = sets_of
        self._members: list[list[int]] = [[] for _ in range(1 + max(map(max, sets_of)))]
        for element, sets in enumerate(sets_of):
            for number in sets:
                self._members[number].append(element)
        self._score = [len(members) for members in self._members]
        self._weight = [1] * len(sets_of)
        self._times_covered = [0] * len(sets_of)
        # The sum of the chosen sets that hold an element: with one left, its number.
        self._holders = [0] * len(sets_of)
        self._uncovered = set(range(len(sets_of)))
        self._chosen: set[int] = set()
        for number in start:
            self._add(number)

    def improve(self, steps: int, generator: random.Random) -> set[int]:
        best, added = set(self._chosen), -1
        last_moved = [0] * len(self._score)

        def merit(number: int) -> tuple[int, int]:
            return self._score[number], -last_moved[number]

        for step in range(1, steps + 1):
            # Stay one set short of the best cover, and swap sets until that is a cover too.
            while self._chosen and (not self._uncovered or len(self._chosen) > len(best) - 2):
                if not self._uncovered:
                    best = set(self._chosen)
                candidates = list(self._chosen - {added}) or [added]
                if len(candidates) > 4 * _SAMPLE:
                    candidates = generator.choices(candidates, k=_SAMPLE)
                removed = max(candidates, key=merit)
                self._remove(removed)
                last_moved[removed] = step
            if len(best) < 2:
                break
            sets = self._sets_of[generator.choice(list(self._uncovered))]
            added = max([number for number in sets if last_moved[number] < step] or sets, key=merit)
            self._add(added)
            last_moved[added] = step
            for element in self._uncovered:
                self._weight[element] += 1
                for number in self._sets_of[element]:
                    self._score[number] += 1
        return best if self._uncovered else self._chosen

    def _add(self, number: int) -> None:
        gain = self._score[number]
        for element in self._members[number]:
            if self._times_covered[element] == 0:
                self._uncovered.remove(element)
                for other in self._sets_of[element]:
                    self._score[other] -= self._weight[element]
            elif self._times_covered[element] == 1:
                self._score[self._holders[element]] += self._weight[element]
            self._times_covered[element] += 1
            self._holders[element] += number
        self._score[number] = -gain
        self._chosen.add(number)

    def _remove(self, number: int) -> None:
        loss = self._score[number]
        for element in self._members[number]:
            self._times_covered[element] -= 1
            self._holders[element] -= number
            if self._times_covered[element] == 0:
                self._uncovered.add(element)
                for other in self._sets_of[element]:
                    self._score[other] += self._weight[element]
            elif self._times_covered[element] == 1:
                self._score[self._holders[element]] -= self._weight[element]
        self._score[number] = -loss
        self._chosen.remove(number)
