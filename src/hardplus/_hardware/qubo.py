"""A circuit as a QUBO in whole numbers: g = scale * f - penalty * the sum of the constraints' penalties.

A linear coefficient is even and a quadratic one a multiple of 4, so that every field and coupling is whole in spins.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from hardplus._checker.auxiliary import Copy, Substitute
from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Form, Polynomial
from hardplus._hardware.circuit import Circuit, Multiples, as_term
from hardplus._hardware.layout import Ising, Limits
from hardplus._hardware.relaxation import Multiple, Objective
from hardplus._prover.penalties import Constraint, constraints_of, monomials

# A factor of a circuit: its term's place, and in a sum its cube's.
Use = tuple[int, int]
# Beyond this, a model's numbers would not add up exactly.
MAX_SIZE = 2.0**44
_MAX_DENOMINATOR = 10**6


def objective_place(circuit: Circuit) -> int:
    return next(place for place, term in enumerate(circuit.terms) if isinstance(term, Polynomial))


def objective_of(circuit: Circuit) -> dict[Cube, float]:
    term = circuit.terms[objective_place(circuit)]
    return monomials(zip(term.cubes, term.coefficients.tolist(), strict=True))


def step_of(cube: Cube) -> int:
    return 2 * len(cube) or 1


def rounded(value: float, step: int) -> int:
    return round(value / step) * step


class Scales:
    """The scales at which numbers can be rounded, each to its own step, and what that loses."""

    def __init__(self, numbers: Sequence[tuple[float, int]]) -> None:
        self._values = np.array([abs(value) for value, _ in numbers])
        self._steps = np.array([step for _, step in numbers])
        self.largest = float(self._values.max(initial=0.0))
        self.median = float(np.median(self._values)) if numbers else 0.0

    def error(self, scale: float) -> float:
        nearest = np.rint(self._values * scale / self._steps) * self._steps / scale
        return float(np.abs(nearest - self._values).sum())

    @cached_property
    def exact(self) -> Fraction | None:
        """The least scale that loses nothing, taking each number for the short fraction that it is near."""
        above, below = 0, 1
        for value in np.unique(self._values / self._steps).tolist():
            fraction = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
            above, below = math.gcd(above, fraction.numerator), math.lcm(below, fraction.denominator)
            if abs(fraction - value) > 1e-14 * self.largest or below > _MAX_DENOMINATOR:
                return None
        scale = Fraction(below, above or 1)
        return scale if scale * self._values.sum() < MAX_SIZE else None

    def coarsest(self, error: float) -> float | None:
        return next((each for each in self.rising() if self.error(each) <= error), None)

    def rising(self) -> Iterator[float]:
        """Yield scales from one that rounds everything to zero, up to the exact one."""
        scale = 0.5 / self.largest if self.largest else math.inf
        while scale < (self.exact or MAX_SIZE / self._values.sum()):
            yield scale
            scale *= 1.04
        yield from [float(self.exact)] if self.exact else []


@dataclass(frozen=True)
class Qubo:
    circuit: Circuit
    scale: float
    # A good allowed state of the circuit, if one is known.
    state: Bits | None

    @classmethod
    def of(
        cls,
        circuit: Circuit,
        scale: float,
        state: Bits | None,
        shift: Iterable[tuple[float, Multiple]],
        limits: Limits,
    ) -> Qubo:
        """Round the objective, and add so much of each multiple to it."""
        objective, multiples, forbidden = objective_of(circuit), Multiples(), Multiples()
        whole = {cube: rounded(size * scale, step_of(cube)) for cube, size in objective.items() if cube}
        # The constant centres what rounding loses.
        constant = objective.get((), 0.0) + sum(objective[cube] - size / scale for cube, size in whole.items()) / 2
        summands = list(whole.items())
        for amount, multiple in shift:
            if factor := rounded(amount * scale, 2 * len(multiple.cube) + 2):
                summands += ((cube, factor * size) for cube, size in multiple.row.items())
                multiples.append((factor / scale, multiple.cube, multiple.place))
                forbidden += ((-factor * size / scale, cube, place) for size, cube, place in multiple.forbidden)
        shifted = monomials(summands)
        constant += shifted.pop((), 0) / scale
        result = as_term(Polynomial, [((), constant), *((c, size / scale) for c, size in _in_pieces(shifted, limits))])
        circuit = circuit.then(Substitute(objective_place(circuit), result, multiples, forbidden))
        return cls(circuit, scale, None if state is None else circuit.extend(state))

    @cached_property
    def constraints(self) -> list[Constraint]:
        return constraints_of(self.circuit.terms)

    @cached_property
    def _summands(self) -> list[tuple[Cube, int]]:
        term = self.circuit.terms[objective_place(self.circuit)]
        return list(zip(term.cubes, (round(size * self.scale) for size in term.coefficients.tolist()), strict=True))

    @cached_property
    def objective(self) -> Form:
        return monomials(self._summands)

    @cached_property
    def violations(self) -> Form:
        return monomials(summand for each in self.constraints for summand in each.penalty.items())

    @property
    def step(self) -> int:
        """A penalty must be a multiple of this."""
        return 2 if all(size % 2 == 0 for cube, size in self.violations.items() if len(cube) == 2) else 4

    def form(self, penalty: int, surcharge: int = 0) -> Form:
        costs = [(cube, -penalty * size) for cube, size in self.violations.items()]
        for each in self.constraints if surcharge else ():
            costs += ((cube, -surcharge * size) for cube, size in each.surcharge.items())
        return monomials([*self.objective.items(), *costs])

    def with_copies(self, variables: Collection[int], penalty: int, limits: Limits, *, has_readouts: bool) -> Qubo:
        """Share out the uses of each variable along a chain of copies, so that none has too many couplings."""
        loads: dict[int, list[tuple[Use, Ising]]] = {variable: [] for variable in sorted(variables)}
        place = objective_place(self.circuit)
        forms = [((place, factor), {cube: size}, 1) for factor, (cube, size) in enumerate(self._summands)]
        for use, form, factor in (*(((c.place, c.factor), c.penalty, -penalty) for c in self.constraints), *forms):
            for variable in loads.keys() & {variable for cube in form for variable in cube}:
                own = {cube: factor * size for cube, size in form.items() if variable in cube}
                loads[variable].append((use, Ising.of(own)))

        tie, parents = limits.pieces(penalty // 2), dict[int, int]()
        renames = defaultdict[Use, dict[int, int]](dict)
        for variable, uses in loads.items():
            holder, couplings, field = variable, int(has_readouts and variable <= self.circuit.source), 0
            for number, (use, ising) in enumerate(uses):
                own_couplings, own_field = sum(map(limits.pieces, ising.couplings.values())), ising.fields[variable]
                degree = couplings + own_couplings + limits.pins(field + own_field) + tie * (number + 1 < len(uses))
                if number and degree > limits.degree:
                    parents[self.circuit.size + len(parents) + 1] = holder
                    holder, couplings, field = self.circuit.size + len(parents), tie, 0
                renames[use][variable], couplings, field = holder, couplings + own_couplings, field + own_field
        return self._copied(parents, renames)

    def _copied(self, parents: dict[int, int], renames: Mapping[Use, Mapping[int, int]]) -> Qubo:
        if not parents:
            return self
        terms = list(self.circuit.terms)
        for place in {place for place, _ in renames}:
            term, cubes = terms[place], []
            for factor, cube in enumerate(term.cubes):
                new = renames.get((place, factor if term.is_sum else 0), {})
                cubes.append([new.get(abs(literal), abs(literal)) * (1 if literal > 0 else -1) for literal in cube])
            terms[place] = replace(term, cubes=Cubes.of(cubes))
        circuit = self.circuit.then(Copy(parents, terms))
        state = None if self.state is None else circuit.extend(self.state[: circuit.source])
        return Qubo(circuit, self.scale, state)


def value_at(form: Objective, state: Bits) -> float:
    bits = state.tolist()
    return sum(size for cube, size in form.items() if all(bits[variable - 1] for variable in cube))


def _in_pieces(objective: Form, limits: Limits) -> Iterator[tuple[Cube, int]]:
    """Under a limit on the degree, cut up each large coefficient, so that copies can share it."""
    for cube, size in objective.items():
        units = size // step_of(cube)
        count = min(limits.pieces(units), limits.most_pieces) if limits.degree < math.inf else 1
        yield from ((cube, (units + piece) // count * step_of(cube)) for piece in range(count))
