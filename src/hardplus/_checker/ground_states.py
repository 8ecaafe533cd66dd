"""Decides the claim about the ground states of a hardplus model, which are its states of greatest g."""

from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from hardplus._checker.bounds import UNBOUNDED, Bounds, InvalidStepError, Proof, check_operands, ours, replay, require
from hardplus._checker.decomposition import Itself, Part
from hardplus._checker.enumeration import blocks
from hardplus._checker.evaluation import Encloser, enclose_target, exact_model, exact_target
from hardplus._checker.intervals import ZERO, exact, exact_array, float_above, float_below
from hardplus._checker.quadratic import Folding, folded
from hardplus._checker.repairs import Repairs
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits, states_at
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._core.terms import Polynomial


@dataclass(frozen=True)
class GroundStateProof:
    """It is about the folded model, and against `scaled_target`. `values` and `ceiling` may be one and the same."""

    # On the allowed states, g is about `scale` times f, plus a constant. `values` bounds how nearly.
    scale: float
    values: Proof
    # Bounds g on the forbidden states.
    ceiling: Proof | Repairs
    # A state with a high g. Without one, the proof assumes that some state is allowed.
    high_state: Bits | None
    folding: Folding | None = None


@dataclass(frozen=True)
class AnyPolynomial:
    """A rule for a ceiling, in which values play no part: any polynomial stands in for the target's."""

    stand_in: Polynomial

    def bounds(self, part: Part) -> Bounds:
        part.only_term(Polynomial)
        require(self.stand_in.is_well_formed(part.model.visible), "its polynomial is not on the model's variables")
        require(np.abs(self.stand_in.coefficients / 2.0**1000).sum() < 1, "its polynomial is too large for float64")
        return replace(Itself().bounds(replace(part, terms=[self.stand_in])), error=UNBOUNDED)


def scaled_target(statement: Statement, scale: float) -> FactorGraph:
    target = statement.claimed_target
    require(0 < scale < np.inf and (scale == 1 or target.model_term is None), "the scale does not fit")
    largest = max((float(np.abs(term.numbers).max(initial=0)) for term in target.terms), default=0.0)
    require(largest * scale < np.inf, "the scale does not fit")
    with np.errstate(under="ignore"):
        return replace(target, terms=tuple(term.times(scale) for term in target.terms))


def check_ground_state(statement: Statement, proof: GroundStateProof) -> Verdict:
    model, source = statement.model, statement.target.visible
    try:
        _check_claim(statement)
        model, misreading = (model, np.inf) if proof.folding is None else folded(model, source, proof.folding)
        target = scaled_target(statement, proof.scale)
        bounds = replay(proof.values, model, target)
        if bounds.error is None or bounds.allowed is None:
            return Verdict("refuted", "the target allows no state")
        state, greatest = proof.high_state, bounds.allowed.low
        if state is not None:
            require(state.shape == (model.visible,) and np.all((state == 0) | (state == 1)), "there is no such state")
            greatest = exact_model(model)(state).low
        if isinstance(proof.ceiling, Repairs):
            gap = ours(proof.ceiling).least_gain(model, target)
        else:
            forbidden = (bounds if proof.ceiling is proof.values else replay(proof.ceiling, model, target)).forbidden
            gap = None if forbidden is None else greatest - forbidden.high
    except InvalidStepError as error:
        return Verdict("unknown", f"{proof.values.method} is of no use: {error}")

    # Each product with the scale may have rounded, or underflowed.
    pairs = zip(statement.claimed_target.terms, target.terms, strict=True) if proof.scale != 1 else ()
    slips = (exact_array(old.numbers) * exact(proof.scale) - exact_array(new.numbers) for old, new in pairs)
    scaling = sum((abs(slip) for each in slips for slip in each), ZERO)
    spread = (bounds.error.high - bounds.error.low + 2 * scaling) / exact(proof.scale) + 2 * exact(target.rounding)
    gaps = [each for each in (gap, exact(misreading) if misreading < np.inf else None) if each is not None]
    verdict = _judge(statement, spread, min(gaps, default=None), proof.values.method)
    return replace(verdict, conditional=state is None and gap is not None)


def visit_ground_states(statement: Statement) -> Verdict:
    """Decide by visiting every state. This needs no definitions of the auxiliary units, and no scale."""
    target = padded_target(statement)
    enclose, greatest, ceiling, best = Encloser(statement.model), -np.inf, -np.inf, -np.inf
    # For each block: its highest g, and the least f among those of its allowed states that may be the highest.
    contenders = []
    for numbers in blocks(target):
        states = states_at(numbers, target.visible)
        (low, high), (wanted, allowed) = enclose(states), enclose_target(target, states)
        greatest, ceiling = max(greatest, low.max()), high[~allowed].max(initial=ceiling)
        best = wanted[1, allowed].max(initial=best)
        contenders.append((high.max(), wanted[0, allowed & (high >= low.max())].min(initial=np.inf)))
    worst = min(least for highest, least in contenders if highest >= greatest)
    if worst == np.inf:
        return Verdict("unknown", "no allowed state has the greatest g")
    spread = exact(best) - exact(worst) + 2 * exact(target.rounding)
    gap = exact(greatest) - exact(ceiling) if ceiling > -np.inf else None
    return _judge(statement, spread, gap, "a visit to every state")


def refute_ground_state(statement: Statement, proof: Proof, state: Bits, better: Bits | None = None) -> Verdict | None:
    """By `proof`, against `padded_target`, no allowed state is above `state`. Yet it is forbidden, or far from best."""
    target = padded_target(statement)
    bounds, wanted = replay(proof, statement.model, target), exact_target(target, state)
    value, counterexample = exact_model(statement.model)(state), tuple(state.tolist())
    if bounds.allowed and value.low < bounds.allowed.high:
        return None
    if wanted is None:
        return Verdict("refuted", "a forbidden state is as high as any allowed one", counterexample=counterexample)
    # Either this state is a ground state, or some forbidden one is.
    other = None if better is None else exact_target(target, better)
    loss = ZERO if other is None else other.low - wanted.high - 2 * exact(target.rounding)
    if not loss > exact(statement.claim.size):
        return None
    reason = f"the highest allowed state has an f that is {float_below(loss):.6g} short of the best"
    return Verdict("refuted", reason, counterexample=counterexample)


def padded_target(statement: Statement) -> FactorGraph:
    """Return the user's own target, as a function of all the visible units."""
    _check_claim(statement)
    require(statement.target.visible <= statement.model.visible, "the target does not fit the model")
    target = replace(statement.target, visible=statement.model.visible, free=None)
    check_operands(statement.model, target)
    return target


def _check_claim(statement: Statement) -> None:
    require(statement.claim.kind == "ground state", "the claim is of another kind")
    require(statement.model.activation is Activation.HARDPLUS, "an annealer sees hardplus units")
    require(not statement.rounding, "reading the model's format rounds g")


def _judge(statement: Statement, spread: fmpq, gap: fmpq | None, method: str) -> Verdict:
    """`spread` bounds how far a ground state's f is below the best. Where no state is forbidden, any gap holds."""
    least_gap = 1.0 if gap is None else float_below(gap)
    if not least_gap > 0:
        return Verdict("unknown", f"{method} shows no gap: a forbidden state may be {-least_gap:.6g} above the best")
    if not spread <= exact(statement.claim.size):
        bound = float_above(spread)
        return Verdict("unknown", f"{method} shows no more than an error within {bound:.6g}", bound, gap=least_gap)
    return Verdict("proved", method, float_above(spread), gap=least_gap)
