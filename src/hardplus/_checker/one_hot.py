"""A rule for "at most one of these literals", whose units spell out a different code for each literal.

A literal's code is the set of units whose inputs it raises. Write each unit's output as the best, or for softplus the
log-sum, over its being on or off. One setting of the units matches at most one code, and a literal that holds loses at
least the least weight for each mismatch. So two literals at once always cost that much, whatever their number.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hardplus._checker.bounds import Bounds, InvalidStepError, require, union
from hardplus._checker.decomposition import Part
from hardplus._checker.evaluation import unit_outputs
from hardplus._checker.intervals import ZERO, Interval, exact, exact_array, log, softplus_tail, subset_sums
from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Clauses, LevelTerm, Term


@dataclass(frozen=True)
class OneHot:
    """The stand-in is a constant, plus a coefficient for each literal, plus the units."""

    # In the order of their variables.
    literals: Ints
    constant: float
    coefficients: Floats

    def bounds(self, part: Part) -> Bounds:
        model, literals, size = part.model, self.literals, len(self.literals)
        is_cube = Cubes(literals, np.array([0, size])).are_well_formed(model.visible)
        require(is_cube and len(self.coefficients) == size > 1, "its literals are not the model's, in rising order")
        require(len(part.units) and not model.activation.is_step, "codes need softplus or hardplus units")
        at_none, at_one = _values(part.terms, tuple(literals.tolist()))
        constant, coefficients = exact(self.constant), exact_array(self.coefficients)
        part.remainder.add_constant(-constant)
        part.remainder.add_rows(literals[:, None], -coefficients)

        # Each unit's input where no literal holds, and what each literal adds to it: shape (literals, units).
        stored = np.array([part.weights_on(np.abs(literals), unit) for unit in part.units]).T
        biases = exact_array(model.hidden_bias[part.units]) + exact_array(stored[literals < 0]).sum(
            axis=0, initial=ZERO
        )
        weights = stored * np.sign(literals)[:, None]
        require(len(np.unique(weights > 0, axis=0)) == size, "two literals have one code")

        inputs = np.vstack([biases, biases + exact_array(weights)]).reshape(-1)
        outputs = unit_outputs(model, np.tile(part.units, size + 1), inputs)
        low, high = (each.reshape(size + 1, -1).sum(axis=1) + np.append(0, coefficients) + constant for each in outputs)
        none = Bounds.at(Interval(low[0], high[0]), at_none, 1)
        one = Bounds.at(Interval(low[1:].min(), high[1:].max()), at_one, size)

        # The most that a literal can add, the least that a mismatch costs, and the most that the biases can add.
        best = (coefficients + exact_array(np.maximum(weights, 0)).sum(axis=1)).max()
        cost, base = exact(float(np.abs(weights).min())), constant + subset_sums(biases).high
        # So k literals add at most k best - (k - 1) cost, which does not rise with k.
        require(best <= cost, "a further literal may raise g")
        settings = log(2).high * len(part.units)
        several = Interval(constant + subset_sums(coefficients).low, base + 2 * best - cost)
        several += Interval(ZERO, settings if model.activation.is_soft else ZERO)

        # For one setting, at most (units choose d) literals have d mismatches. So those with any add up to at most
        # t = e^best r, with r = (1 + e^-cost)^units - 1. Two literals or more then give at most
        # e^best (e^t - 1) + (e^t - 1 - t) <= e^best (1 + r) (e^t - 1), as e^t - 1 - t <= t (e^t - 1).
        # Here ln(1 + r) is `growth`, r <= units e^-cost (1 + r), e^t - 1 <= t e^t, and t <= 1 / (1 - ln t).
        growth = softplus_tail(cost).high * len(part.units)
        log_t = best + growth + log(len(part.units)).high - cost
        heaviest = several.high + log(2).high * size
        if log_t <= 0:
            heaviest = min(heaviest, base + settings + best + growth + log_t + 1 / (1 - log_t))
        return union([none, one, Bounds(None, None, several, forbidden_mass=Interval(several.low, heaviest))])


def _values(terms: list[Term], literals: Cube) -> list[Interval | None]:
    """Return the terms' sum where none of the literals holds, and where one does. They must forbid any more."""
    by_variable, cubes, counts = {abs(literal): literal for literal in literals}, set[Cube](), []
    for term in terms:
        if isinstance(term, Clauses):
            cubes.update(term.cubes)
            continue
        counted, values = _by_count(term, by_variable)
        if counted == literals:
            counts.append(values)
        else:
            require(values == [0, 0, -np.inf], "a term counts only some of the literals")
            cubes.add(counted)
    none, pairs = tuple(-literal for literal in literals), len(literals) * (len(literals) - 1) // 2
    if cubes - {none}:
        is_exclusive = len(cubes - {none}) == pairs and cubes.issuperset(combinations(literals, 2))
    else:
        is_exclusive = any(max(values[2:]) == -np.inf for values in counts)
    require(is_exclusive, "the terms allow two of the literals at once")
    columns = zip([-np.inf if none in cubes else 0.0, 0.0], *counts, strict=False)
    return [None if -np.inf in column else Interval.point(sum(map(exact, column), ZERO)) for column in columns]


def _by_count(term: Term, by_variable: dict[int, int]) -> tuple[Cube, list[float]]:
    """Return the literals that a term counts, and its value at each count."""
    if isinstance(term, LevelTerm) and (linear := term.linear_form()) and linear[0].keys() <= by_variable.keys():
        counted = tuple(by_variable[variable] for variable in linear[0])
        signs = np.sign(np.array(counted, dtype=np.int64))
        steps = np.array(list(linear[0].values()), dtype=np.int64) * signs
        if np.all(steps == steps[:1]):
            return counted, term.at_levels(linear[1] - steps[signs < 0].sum() + np.append(0, steps.cumsum())).tolist()
    raise InvalidStepError("a term does not count the literals")
