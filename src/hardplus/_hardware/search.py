"""Chooses among the designs of a target, by how well they anneal."""

import heapq
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hardplus._hardware.advice import failure
from hardplus._hardware.circuit import WHOLE
from hardplus._hardware.designs import Candidate, Design, Designer, HardwareOptions, Problem, Proved
from hardplus._hardware.layout import Manner
from hardplus._hardware.qubo import objective_of
from hardplus._hardware.trial import Trial, seconds_for
from hardplus._model import RBM
from hardplus._prover.penalties import constraints_of
from hardplus._support.budget import Budget, SpentError
from hardplus._support.names import with_auxiliary

# Without a time limit: the most work, and for a small problem that for each pair of its variables.
_DEFAULT_WORK, _WORK_PER_PAIR = 8.0, 0.01
# Estimated seconds to lay out one coupling or spin.
_BUILD_SECONDS = 6e-5
_MOST_READS, _LEAST_READS, _READ_SPINS = 384, 16, 60_000
# A score this high ends the search. Twice the spins must bring a score that is higher by this factor.
_GOOD_SCORE, _PRICE_OF_DOUBLING = 0.97, 1.1
_FINALISTS, _REPEATS = 3, 3
_STARS = Manner(readout=0.25, mixes_signs=False, excess=0.125)
_PAIRS = _STARS._replace(reluctance=2.2, star=1)
# Each is a manner's star, mixes_signs and excess.
_MEDIATORS = (1, False, 0.125), (2, False, 0.125), (math.inf, False, 0.125), (math.inf, False, 0.4), (math.inf, True, 0)
# Each is a manner's readout and reluctance.
_READOUTS = (0, 0.5), (0.125, 0.5), (0.5, 0.5), (0.25, 2.2), (2, 2.2)
_PENALTY_STEPS, _LAYERINGS = (0.5, 0.7, 1.5, 3, 8), 5


def hardware_budget() -> Budget:
    """Return what a search gets without a time limit."""
    return Budget(_DEFAULT_WORK)


def best_model(
    problem: Problem, options: HardwareOptions, names: Sequence[str], budget: Budget | None, seed: int
) -> Proved:
    """Without a budget, take the first design that fits."""
    designer = Designer(problem, options)
    ranked = [] if budget is None else _Search(designer, budget, seed).ranked()
    if (proved := designer.first_proved(ranked[:_FINALISTS])) is None:
        raise failure(designer, names)
    return proved._replace(model=replace(proved.model, names=with_auxiliary(names, proved.model.visible - len(names))))


class _Search:
    """Climbs from the best of the first designs, one choice at a time, for as long as the budget lasts."""

    def __init__(self, designer: Designer, budget: Budget, seed: int) -> None:
        self._designer, self._seed, self._layerings_tried = designer, seed, 0
        self._candidates: dict[Design, Candidate | None] = {}
        self._scores: dict[Design, list[float]] = {}
        problem, circuit = designer.problem, designer.problem.circuit(WHOLE)
        sizes = [abs(size) for cube, size in objective_of(circuit).items() if cube]
        self._budget = budget if budget.is_timed else budget.part(1.0, most=_WORK_PER_PAIR * circuit.size**2)
        has_constraints = problem.has_constraints
        self._chooses_penalty = has_constraints and bool(sizes) and designer.options.penalty is None
        state = problem.state if has_constraints else None
        best = None if state is None else float(problem.target.evaluate(state[None])[0])
        self._trial = Trial(problem.target, best, statistics.median(sizes or [1.0]) / 4, seed)

    def ranked(self) -> list[Candidate]:
        """Return the designs that fit, the best first. Under a time limit, Ctrl-C ends the search."""
        try:
            self._search()
        except SpentError:
            pass
        except KeyboardInterrupt:
            if not self._budget.is_timed or not any(self._candidates.values()):
                raise
        return sorted(filter(None, self._candidates.values()), key=lambda each: self._merit(each.design), reverse=True)

    def _search(self) -> None:
        starts: list[Design] = []
        for plain in self._designer.starts():
            designs = [plain, *self._usual(plain)]
            for design in designs:
                self._try(design)
            if self._designer.options.is_whole and not all(map(self._designer.build, designs)):
                designs += [design._replace(is_coarse=True) for design in designs]
                for design in designs:
                    self._try(design)
            starts += [each for each in [max(designs, key=self._merit)] if each in self._scores]
        runners_up = sorted(starts, key=self._merit)[-3:-1]
        best, tried = max(starts, key=self._merit, default=None), 0
        while best is not None and tried < len(self._scores):
            tried = len(self._scores)
            self._climb(best)
            # The leaders may owe their places to luck.
            while doubted := [each for each in self._leaders(_FINALISTS) if len(self._scores[each]) < _REPEATS]:
                self._anneal(doubted[0])
            # A poor start can lead further, so each of the next best has one climb.
            is_turn = runners_up and 4 * self._merit(runners_up[-1]) > self._merit(self._leaders(1)[0])
            best = runners_up.pop() if is_turn and self._layerings_tried > _LAYERINGS else self._leaders(1)[0]

    def _usual(self, plain: Design) -> Iterator[Design]:
        """The plain design is the smallest, but one of these usually anneals better."""
        design = plain._replace(factor=1.0 + self._chooses_penalty)
        yield design._replace(manner=_STARS._replace(seed=self._seed))
        if not self._chooses_penalty:
            yield design._replace(manner=_PAIRS._replace(seed=self._seed), is_stiff=self._can_stiffen(plain))

    def _can_stiffen(self, design: Design) -> bool:
        circuit = self._designer.problem.circuit(design.style)
        has_gates = any(each.kind == "gate" for each in constraints_of(circuit.terms))
        return has_gates and self._designer.options.penalty is None

    def _climb(self, best: Design) -> None:
        for choice in (self._penalties, self._readouts, self._mediators, self._layerings):
            for design in choice(best):
                self._try(design)
                best = max(best, design, key=self._merit)

    def _penalties(self, design: Design) -> Iterator[Design]:
        if self._chooses_penalty:
            yield from (design._replace(factor=max(1.0, design.factor * each)) for each in _PENALTY_STEPS)
        if self._can_stiffen(design):
            yield design._replace(is_stiff=not design.is_stiff)
        if self._designer.options.is_whole:
            yield design._replace(is_coarse=not design.is_coarse)

    def _mediators(self, design: Design) -> Iterator[Design]:
        for star, mixes_signs, excess in _MEDIATORS:
            yield design._replace(manner=design.manner._replace(star=star, mixes_signs=mixes_signs, excess=excess))

    def _readouts(self, design: Design) -> Iterator[Design]:
        for readout, reluctance in _READOUTS:
            yield design._replace(manner=design.manner._replace(readout=readout, reluctance=reluctance))

    def _layerings(self, design: Design) -> Iterator[Design]:
        for _ in range(_LAYERINGS):
            self._layerings_tried += 1
            yield design._replace(manner=design.manner._replace(seed=self._seed + self._layerings_tried))

    def _leaders(self, count: int) -> list[Design]:
        return heapq.nlargest(count, self._scores, key=self._merit)

    def _try(self, design: Design) -> None:
        if design in self._candidates:
            return
        effort = self._designer.problem.effort
        self._candidates[design] = candidate = self._designer.build(design)
        self._budget.record(_BUILD_SECONDS * (self._designer.problem.effort - effort))
        if candidate is None:
            return
        if any(_are_same(candidate.model, other.model) for other in map(self._candidates.get, self._scores) if other):
            self._candidates[design] = None
        else:
            self._anneal(design)

    def _anneal(self, design: Design) -> None:
        if (candidate := self._candidates[design]) is not None:
            reads = min(max(_READ_SPINS // (1 + candidate.spins), _LEAST_READS), _MOST_READS)
            self._budget.spend(seconds_for(candidate.spins, reads))
            score = self._trial.score(candidate.model, reads)
            self._scores.setdefault(design, []).append(score)
            if self._score(design) >= _GOOD_SCORE:
                raise SpentError

    def _score(self, design: Design) -> float:
        return statistics.mean(self._scores.get(design, [0.0]))

    def _merit(self, design: Design) -> float:
        if (candidate := self._candidates.get(design)) is None:
            return 0.0
        return (0.0002 + self._score(design)) / math.pow(1 + candidate.spins, math.log2(_PRICE_OF_DOUBLING))


def _are_same(left: RBM, right: RBM) -> bool:
    pairs = zip(left.parameters.values(), right.parameters.values(), strict=True)
    return all(one.shape == other.shape and (one == other).all() for one, other in pairs)
