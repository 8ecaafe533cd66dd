"""Makes a model, and its certificate, of each set of choices that the compiler has."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from hardplus._checker.intervals import float_above
from hardplus._checker.quadratic import Folding
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._hardware.ceilings import Ceilings
from hardplus._hardware.circuit import GATES, WHOLE, Circuit, Style, quadratic_circuit
from hardplus._hardware.layout import Ising, Layout, Limits, Manner
from hardplus._hardware.qubo import MAX_SIZE, Qubo, Scales, objective_of, rounded, step_of, value_at
from hardplus._hardware.relaxation import Multiple, forbidden_bound, good_state, multiples_of, recentring
from hardplus._model import RBM
from hardplus._prover.ground_states import ground_state_by_certificate
from hardplus._prover.penalties import constraints_of, monomials
from hardplus._prover.rewrites import with_definitions

_MAX_COUPLINGS, _MAX_ROUNDS = 2_000_000, 12
# A model is of no use if the limits cut it into more extra pieces than so many for each coupling and field, or than
# one for each with so many to spare.
_GROWTH, _SPARE = 48, 2000
# A constraint is left whole only where its square has no more couplings than this, and its coefficients are small.
_MAX_SQUARE, _MAX_STEP = 50_000, 64
# Where no limit asks for rounding, it loses no more than this share of the largest coefficient.
_FINE = 1e-6
# Numbers up to this size keep their common factor.
_MAX_KEPT = 1e6
# An exact scale is multiplied by up to this, which leaves room for fractions in multipliers and ties.
_REFINEMENT = 8
# The least penalty that can be proved may leave next to no gap, so it is raised by this factor.
_HEADROOM = 1.03


@dataclass(frozen=True)
class HardwareOptions:
    """The arguments of `hardplus.compile`, checked. A limit that was not given is None, or else infinite."""

    eps: float
    bits: int | None = None
    field_bits: int | None = None
    max_degree: int | None = None
    penalty: float | None = None
    max_units: float = math.inf
    max_weight: float = math.inf

    @property
    def is_whole(self) -> bool:
        return self.bits is not None or self.field_bits is not None

    @property
    def limits(self) -> Limits:
        coupling, field = (
            2 ** (bits - 1) - 1 if bits else math.inf for bits in (self.bits, self.field_bits or self.bits)
        )
        if self.is_whole and self.max_weight < 4 * coupling:
            coupling = max(1, self.max_weight // 4)
        return Limits(coupling, field, self.max_degree or math.inf)


class Design(NamedTuple):
    style: Style
    # Whether the objective gains Lagrange multiples of the equations.
    is_recentred: bool
    # Whether a crowded variable is shared among copies, or only relieved by mediators.
    has_copies: bool
    # The penalty is this many times the least that can be proved.
    factor: float = 1.0
    manner: Manner = Manner()
    # Whether adders and gates pay a surcharge of half the penalty, which helps a circuit to run backwards.
    is_stiff: bool = False
    # Whether the scale is the least that keeps within eps, which leaves the most room for ties.
    is_coarse: bool = False

    def surcharge(self, penalty: int) -> int:
        return 2 * math.ceil(penalty / 4) * self.is_stiff


class Proved(NamedTuple):
    model: RBM
    verdict: Verdict
    # g is about this many times f, on allowed states.
    scale: float
    # What one violation costs, in units of f, if the model has any constraint.
    penalty: float | None


class Candidate(NamedTuple):
    design: Design
    model: RBM
    folding: Folding
    qubo: Qubo
    penalty: int
    # The model is this many times the QUBO.
    unit: float

    @property
    def spins(self) -> int:
        return self.model.visible + self.model.hidden

    def certified(self) -> RBM:
        qubo, unit = self.qubo, self.unit
        hints = {
            "scale": unit * qubo.scale,
            "penalty": unit * self.penalty,
            "surcharge": unit * self.design.surcharge(self.penalty),
            **vars(self.folding),
            **Ceilings(qubo, is_thorough=False).hints(self.penalty, unit),
        }
        witness = None if qubo.state is None else "".join(map(str, qubo.state[: qubo.circuit.source].tolist()))
        model = replace(self.model, certificate=json.dumps({"ground_state": hints, "witness": witness}))
        return with_definitions(model, qubo.circuit.rewrites)


class Problem:
    """What all designs of a target share, whatever the limits are. `witness` is an allowed state, if one is known."""

    def __init__(self, target: FactorGraph, witness: Bits | None) -> None:
        self.target, self._witness = target, witness
        self.circuit, self.shift = cache(self._circuit), cache(self._shift)
        self.steepest = cache(self._steepest)
        # The couplings and spins that have been laid out so far, as a measure of work.
        self.effort = 0

    @cached_property
    def has_constraints(self) -> bool:
        return bool(constraints_of(self.circuit(WHOLE).terms))

    @cached_property
    def state(self) -> Bits | None:
        """The best allowed state that is known."""
        circuit, states = self.circuit(WHOLE), [self._witness]
        if any(filter(None, objective := objective_of(circuit))):
            found = good_state(objective, constraints_of(circuit.terms), circuit.size)
            states.append(None if found is None else found[: circuit.source])
        known = [(self.target.evaluate(state[None])[0], state) for state in states if state is not None]
        value, state = max(known, key=lambda pair: pair[0], default=(-np.inf, None))
        return state if value > -np.inf else None

    def styles(self, options: HardwareOptions) -> list[Style]:
        """Return those that differ here and that may fit, from the fewest auxiliary variables to the most."""
        levels = [each.level for each in constraints_of(self.circuit(WHOLE).terms)]
        degree, width = options.limits.degree, max((len(level) - (() in level) for level in levels), default=0)
        is_narrow = width <= min(degree + 1, math.sqrt(2 * _MAX_SQUARE))
        largest = max((abs(step) for level in levels for cube, step in level.items() if cube), default=0)
        styles = [Style(max(GATES.width, min(degree - 1, 16)), 4), GATES]
        # Whoever states a penalty has the plain square in mind, and whoever counts units may need it.
        most = _MAX_STEP if options.penalty is None else math.inf
        if is_narrow and largest <= min(most, math.sqrt(2 * options.limits.coupling)):
            styles.insert(0, WHOLE)
        elif is_narrow and (options.penalty is not None or options.max_units < math.inf):
            styles.append(WHOLE)
        by_size: dict[tuple[int, int], Style] = {}
        for style in styles:
            by_size.setdefault((self.circuit(style).size, len(self.circuit(style).terms)), style)
        return list(by_size.values())

    def _circuit(self, style: Style) -> Circuit:
        return quadratic_circuit(self.target, style)

    def _shift(self, style: Style) -> list[tuple[float, Multiple]]:
        objective, constraints = objective_of(self.circuit(style)), constraints_of(self.circuit(style).terms)
        if not any(filter(None, objective)) or not (multiples := multiples_of(objective, constraints)):
            return []
        amounts = recentring(objective, constraints, multiples).tolist()
        return [(amount, multiple) for amount, multiple in zip(amounts, multiples, strict=True) if amount]

    def _steepest(self, style: Style, is_recentred: bool, penalty: float | None) -> float:
        """Estimate the largest coupling, at a scale of 1."""
        circuit, shift = self.circuit(style), self.shift(style) if is_recentred else []
        added = ((cube, amount * size) for amount, multiple in shift for cube, size in multiple.row.items())
        objective, constraints = monomials([*objective_of(circuit).items(), *added]), constraints_of(circuit.terms)
        if penalty is None and constraints and self.state is not None:
            penalty = forbidden_bound(objective, constraints).value - value_at(objective, circuit.extend(self.state))
            penalty = max(penalty, 4 / (Scales(_numbers(circuit)).exact or math.inf))
        pairs = [size for cube, size in objective.items() if len(cube) == 2]
        pairs += (
            (penalty or 0) * size for each in constraints for cube, size in each.penalty.items() if len(cube) == 2
        )
        return max(map(abs, [*pairs, *(size / 4 for cube, size in objective.items() if cube), 0])) / 4


class Designer:
    """Builds the designs of a problem for one set of options."""

    def __init__(self, problem: Problem, options: HardwareOptions) -> None:
        self.problem, self.options, self.limits = problem, options, options.limits
        self.build, self.ceilings = cache(self._build), cache(self._ceilings)
        self.scales, self.scale = cache(self._scales), cache(self._scale)
        # For each design that the user's penalty was too small for: the least that would do, and the state that wins.
        self.refusals: list[tuple[float, Bits | None]] = []

    def starts(self) -> list[Design]:
        designs: list[Design] = []
        # Copies bring a penalty with them, so where there is none yet, mediators come first.
        ways = [True, False] if self.problem.has_constraints else [False, True]
        ways = ways if self.limits.degree < math.inf else [False]
        for style in self.problem.styles(self.options):
            can_recentre = self.options.penalty is None and self.problem.shift(style)
            for is_recentred in (True, False) if can_recentre else (False,):
                designs += (Design(style, is_recentred, has_copies) for has_copies in ways)
        return designs

    def fitting(self) -> Iterator[Candidate]:
        starts = self.starts()
        coarse = [design._replace(is_coarse=True) for design in starts if self.options.is_whole]
        return filter(None, map(self.build, starts + coarse))

    def first_proved(self, preferred: Sequence[Candidate] = ()) -> Proved | None:
        claim = Claim("ground state", self.options.eps)
        for candidate in chain(preferred, self.fitting()):
            model, qubo = candidate.certified(), candidate.qubo
            verdict = ground_state_by_certificate(Statement(model, self.problem.target, claim))
            if verdict.verdict == "proved":
                penalty = candidate.penalty / qubo.scale if qubo.constraints else None
                return Proved(model, verdict, candidate.unit * qubo.scale, penalty)
        return None

    def _build(self, design: Design) -> Candidate | None:
        """Return None if the design does not fit."""
        if (scale := self.scale(design.style, design.is_recentred, design.is_coarse)) is None:
            return None
        has_penalty, crowded = design.has_copies or self.problem.has_constraints, set[int]()
        plain, ceilings = self.ceilings(design.style, design.is_recentred, scale, has_penalty)
        qubo, penalty = plain, self._penalty(plain, ceilings, design)
        room = min(_GROWTH * (terms := len(plain.form(1))), _SPARE + terms)
        for _ in range(_MAX_ROUNDS):
            if penalty is None or (layout := self._laid_out(qubo, penalty, design, room)) is None:
                return None
            newly = {spin for spin in layout.crowded() if spin <= plain.circuit.size}
            if not design.has_copies or newly <= crowded:
                return self._candidate(design, qubo, layout, penalty) if layout.relieve() else None
            # Copies may call for a larger penalty, and that for more copies.
            crowded |= newly
            for _ in range(_MAX_ROUNDS):
                qubo = plain.with_copies(crowded, penalty, self.limits, has_readouts=design.manner.readout > 0)
                needed = self._penalty(qubo, ceilings if qubo is plain else Ceilings(qubo, is_thorough=False), design)
                if needed is None or needed <= penalty or Ising.of(qubo.form(needed)).extra_pieces(self.limits) > room:
                    break
                penalty = needed
            penalty = needed
        return None

    def _scales(self, style: Style) -> Scales:
        numbers = _numbers(self.problem.circuit(style))
        return Scales(numbers + ([] if self.options.penalty is None else [(self.options.penalty, 4)]))

    def _ceilings(self, style: Style, is_recentred: bool, scale: float, has_penalty: bool) -> tuple[Qubo, Ceilings]:
        problem, circuit = self.problem, self.problem.circuit(style)
        # A state only serves to bound the penalty, and finding a good one takes time.
        state = problem.state if has_penalty else np.zeros(circuit.source, dtype=np.uint8)
        qubo = Qubo.of(circuit, scale, state, problem.shift(style) if is_recentred else [], self.limits)
        return qubo, Ceilings(qubo, is_thorough=True)

    def _scale(self, style: Style, is_recentred: bool, is_coarse: bool) -> float | None:
        """Take the exact scale if no coupling is too large there, or else the best that keeps within eps."""
        scales, options = self.scales(style), self.options
        allowed = 0.99 * options.eps - 2 * float_above(self.problem.circuit(style).system.rounding)
        if is_coarse:
            return scales.coarsest(allowed)
        if scales.exact and not options.is_whole:
            # Whole numbers have a power of two for a scale, so that g can be f itself.
            return float(_REFINEMENT * (scales.exact.numerator if scales.largest < _MAX_KEPT else scales.exact))
        fitting = math.inf
        if options.is_whole:
            steepest = self.problem.steepest(style, is_recentred, options.penalty)
            fitting = min(self.limits.coupling, self.limits.field) / (steepest or 1e-300)
        if scales.exact and (scales.exact <= fitting or not scales.largest):
            return float(scales.exact * int(max(1, min(fitting / scales.exact, _REFINEMENT))))
        fine = scales.coarsest(min(allowed, _FINE * scales.largest)) or math.inf
        fitting = min(fitting, fine, self.limits.field * self.limits.most_pieces / scales.largest)
        best = min((each for each in scales.rising() if each <= fitting), key=scales.error, default=None)
        return best if best and scales.error(best) <= allowed else scales.coarsest(allowed)

    def _penalty(self, qubo: Qubo, ceilings: Ceilings, design: Design) -> int | None:
        least = ceilings.least
        if self.options.penalty is None:
            # A penalty that is provable however small it is must still be felt beside the objective.
            scales = self.scales(design.style)
            felt = qubo.step / scales.exact if scales.exact else scales.median / 8
            usual = max(_HEADROOM * least, qubo.scale * felt)
            return max(least, rounded(design.factor * usual, qubo.step))
        if (penalty := rounded(self.options.penalty * qubo.scale, 4)) >= least:
            return penalty
        self.refusals.append((least / qubo.scale, ceilings.winner))
        return None

    def _laid_out(self, qubo: Qubo, penalty: int, design: Design, room: int) -> Layout | None:
        ising = Ising.of(form := qubo.form(penalty, design.surcharge(penalty)))
        self.problem.effort += len(form)
        is_huge = sum(map(abs, form.values())) > 8 * MAX_SIZE or len(ising.couplings) > _MAX_COUPLINGS
        if is_huge or ising.extra_pieces(self.limits) > room:
            return None
        typical = penalty / 4 if qubo.violations else statistics.median([*map(abs, ising.couplings.values())] or [1])
        layout = Layout(ising, qubo.circuit.size, qubo.circuit.source, self.limits, design.manner, typical)
        self.problem.effort += layout.spins
        return layout

    def _candidate(self, design: Design, qubo: Qubo, layout: Layout, penalty: int) -> Candidate | None:
        options = self.options
        # Without a limit on bits, g is about f itself. A power of two changes no digit.
        unit = 1.0 if options.is_whole else 2.0 ** -math.floor(math.log2(qubo.scale))
        model, folding = layout.as_model(unit)
        if not options.is_whole and model.max_weight > options.max_weight:
            unit *= 2.0 ** -math.ceil(math.log2(model.max_weight / options.max_weight))
            model, folding = layout.as_model(unit)
        fits = model.hidden <= options.max_units and model.max_weight <= options.max_weight
        return Candidate(design, model, folding, qubo, penalty, unit) if fits else None


def _numbers(circuit: Circuit) -> list[tuple[float, int]]:
    return [(size, step_of(cube)) for cube, size in objective_of(circuit).items() if cube]
