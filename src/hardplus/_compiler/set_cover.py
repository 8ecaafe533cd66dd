"""Small set covers: a greedy start, then a local search that weights the elements it keeps missing."""

import heapq
import random
from collections.abc import Sequence

_STEPS_PER_ELEMENT = 20
_MAX_STEPS = 3000
# In a large cover, the set to remove is the best of this many drawn at random.
_SAMPLE = 64


def small_cover(sets_of: Sequence[Sequence[int]], seed: int | None) -> set[int]:
    """Choose few sets so that each element is in one; `sets_of[e]` numbers the sets that hold element e.

    Without a seed the cover is only greedy.
    """
    cover = _Cover(sets_of)
    cover.complete_greedily()
    if seed is None or len(cover.chosen) < 2 or len(sets_of) > _MAX_STEPS:
        return cover.chosen
    return cover.improve(min(_MAX_STEPS, _STEPS_PER_ELEMENT * len(sets_of)), random.Random(seed))


class _Cover:
    """A set's score is the weight it would newly cover or, if chosen, minus the weight it alone covers."""

    def __init__(self, sets_of: Sequence[Sequence[int]]) -> None:
        self._sets_of = sets_of
        count = 1 + max((number for sets in sets_of for number in sets), default=-1)
        self._members: list[list[int]] = [[] for _ in range(count)]
        for element, sets in enumerate(sets_of):
            for number in sets:
                self._members[number].append(element)
        self._score = [len(members) for members in self._members]
        self._weight = [1] * len(sets_of)
        self._times_covered = [0] * len(sets_of)
        # The sum of the chosen sets that hold an element: with one left, its number.
        self._holders = [0] * len(sets_of)
        self._uncovered = set(range(len(sets_of)))
        self.chosen: set[int] = set()

    def complete_greedily(self) -> None:
        queue = [(-score, number) for number, score in enumerate(self._score)]
        heapq.heapify(queue)
        while self._uncovered:
            stale, number = heapq.heappop(queue)
            if -stale == self._score[number]:
                self._add(number)
            elif self._score[number]:
                heapq.heappush(queue, (-self._score[number], number))
        for number in sorted(self.chosen):
            if self._score[number] == 0:
                self._remove(number)

    def improve(self, steps: int, generator: random.Random) -> set[int]:
        best, added = set(self.chosen), -1
        last_moved = [0] * len(self._score)

        def merit(number: int) -> tuple[int, int]:
            return self._score[number], -last_moved[number]

        for step in range(1, steps + 1):
            # Stay one set short of the best cover, and swap sets until that is a cover too.
            while self.chosen and (not self._uncovered or len(self.chosen) > len(best) - 2):
                if not self._uncovered:
                    best = set(self.chosen)
                candidates = list(self.chosen - {added}) or [added]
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
        return best if self._uncovered else self.chosen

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
        self.chosen.add(number)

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
        self.chosen.remove(number)
