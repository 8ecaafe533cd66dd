"""Tries the ways to decide a statement, the cheapest first."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from hardplus._checker.bounds import Bounds, InvalidStepError, Proof, check_operands, replay
from hardplus._checker.enumeration import BLOCK_STATES, AllStates
from hardplus._checker.intervals import Interval
from hardplus._checker.verdict import Statement, Verdict, check
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.errors import UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network
from hardplus._core.terms import Ridge
from hardplus._model import RBM, as_rbm
from hardplus._prover.certificates import certified_proof, certified_rewrites, certified_witness
from hardplus._prover.counterexamples import refute_by_forbidden_mass, refute_by_search, scan
from hardplus._prover.distances import handed_down, is_quick_to_visit, links_of
from hardplus._prover.restatements import by_code, by_levels, comparisons, sign_comparisons
from hardplus._prover.rewrites import extended
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed

# Every state is visited up to so many variables, and beyond them up to so many states times units.
ALWAYS_VISITED, _MAX_VISITED_TERMS = 24, 1 << 32


@dataclass(frozen=True)
class Verification(Verdict, Displayed):
    """The checker's answer.

    Attributes:
        verdict: "proved", "refuted" or "unknown".
        reason: how that was reached, in a sentence.
        error_bound: under eps, a proven bound on both the error and the forbidden probability.
        margin: under a margin claim, the proven margin.
        conditional: whether `error_bound` assumes that some state is allowed.
        counterexample: a state of the model that breaks the claim. None if only the forbidden mass is too large.
        least_error: if refuted, the error, the forbidden probability or the shortfall of the margin is at least this.
        gap: for a ground state, how far below the greatest g every forbidden state lies, at least.
        warnings: where the model or the target may not have been read, or matched with the other, as it was meant.
        target: the description of the target that was checked.
        claim: the claim that was checked, such as "eps = 0.001".
        values: the counterexample in the source's variables, with None for one whose bits are no valid code.
    """

    warnings: tuple[str, ...] = ()
    target: str | None = None
    claim: str | None = None
    values: dict[Any, Any] | None = field(default=None, hash=False)


def by_certificate(statement: Statement, witness: Bits | None = None) -> Verdict:
    """`witness` takes the place of the certificate's own."""
    try:
        statement, proof = _certified(statement)
    except (InvalidStepError, OverflowError) as error:
        return Verdict("unknown", f"the certificate is of no use: {error}")
    return check(statement, proof, certified_witness(as_rbm(statement.model)) if witness is None else witness)


def decide(statement: Statement, find_witness: Callable[[], Bits | None], progress: Progress | None = None) -> Verdict:
    """Decide by every means. `find_witness` is asked for an allowed state where one would help."""
    try:
        check_operands(statement.model, statement.target)
        found = by_structure(statement)
        with suppress(UnsatisfiableError):
            if found.verdict == "proved" and found.conditional and (witness := find_witness()) is not None:
                found = by_structure(statement, witness)
        if found.verdict == "proved" and not found.conditional:
            return found
        if can_visit(statement.model):
            visited = by_visiting(statement, progress)
            return found if visited.verdict == "unknown" and found.verdict != "unknown" else visited
        return _by_searching(statement, found, find_witness())
    except InvalidStepError as error:
        return Verdict("unknown", str(error))


def by_visiting(statement: Statement, progress: Progress | None = None) -> Verdict:
    visited = None
    if 1 << statement.model.visible > BLOCK_STATES:
        # As a rule a few states refute, or floats prove, and either spares a second pass.
        if isinstance(found := scan(statement, sample=True), Verdict):
            return found
        if (visited := check(statement, AllStates(progress=progress))).verdict == "proved":
            return visited
    if isinstance(found := scan(statement), Verdict):
        return found
    return visited if visited and not found else check(statement, AllStates(found, progress))


def can_visit(model: Network) -> bool:
    return model.visible <= ALWAYS_VISITED or (model.hidden + 32) << min(model.visible, 64) <= _MAX_VISITED_TERMS


def by_structure(statement: Statement, witness: Bits | None = None) -> Verdict:
    """Return the first verdict that decides, or else the best attempt."""
    best = by_certificate(statement, witness)
    uncertified = (check(statement, proof, witness) for proof in _uncertified_proofs(statement))
    for verdict in chain(_through_sources(statement, witness), uncertified) if best.verdict == "unknown" else ():
        if verdict.verdict != "unknown":
            return verdict
        if verdict.error_bound is not None and verdict.error_bound < (best.error_bound or math.inf):
            best = verdict
    return best


def proven_bounds(model: RBM, target: FactorGraph) -> Bounds | None:
    """Return what the first proof that fits shows of g against the target's f, whatever the size of the error."""
    statement = Statement(model, target, Claim("eps", 1.0))
    with suppress(InvalidStepError):
        statement = extended(statement) if model.visible > target.visible else statement
    for stated, proof in chain(_inherited_proofs(statement), _all_proofs(statement)):
        with suppress(InvalidStepError, OverflowError):
            bounds, rounding = replay(proof, model, stated.claimed_target), stated.claimed_target.rounding
            return replace(bounds, error=bounds.error and bounds.error + Interval.between(-rounding, rounding))
    return None


def _through_sources(statement: Statement, witness: Bits | None) -> Iterator[Verdict]:
    for stated, proof in _inherited_proofs(statement):
        first = as_rbm(statement.model)._carried.sources[0].model
        yield check(stated, proof, certified_witness(first) if witness is None else witness)


def _inherited_proofs(statement: Statement) -> Iterator[tuple[Statement, Proof]]:
    """Bound the model that was compiled against the target, and each converted one against the one before it."""
    model = as_rbm(statement.model)
    if not model._carried.sources or is_quick_to_visit(model.visible, model.hidden):
        return
    for thorough in (False, True):
        try:
            links = links_of(model, thorough=thorough)
        except InvalidStepError:
            continue
        for stated, proof in _all_proofs(replace(statement, model=model._carried.sources[0].model)):
            yield replace(stated, model=model), handed_down(proof, model, links)


def _all_proofs(statement: Statement) -> Iterator[tuple[Statement, Proof]]:
    with suppress(InvalidStepError, OverflowError):
        yield _certified(statement)
    yield from ((statement, proof) for proof in _uncertified_proofs(statement))
    if as_rbm(statement.model).certificate is None and can_visit(statement.model):
        yield statement, AllStates()


def _certified(statement: Statement) -> tuple[Statement, Proof]:
    """Return the statement with the certificate's rewrites, and the certificate's proof of that."""
    model = as_rbm(statement.model)
    statement = replace(statement, rewrites=certified_rewrites(model))
    check_operands(model, statement.claimed_target)
    return statement, certified_proof(model, statement.claimed_target)


def _uncertified_proofs(statement: Statement) -> Iterator[Proof]:
    model, target = as_rbm(statement.model), statement.target
    if (term := target.model_term) is not None:
        if term.by_sign == (statement.claim.kind == "margin"):
            yield from (sign_comparisons if term.by_sign else comparisons)(model, as_rbm(term.model))
    elif model.visible > ALWAYS_VISITED:
        if _is_symmetric(target) and (proof := by_levels(model)):
            yield proof
        if proof := by_code(model, target):
            yield proof


def _is_symmetric(target: FactorGraph) -> bool:
    match target.terms:
        case [Ridge(cubes)]:
            return cubes.are_variables and len(cubes) == target.visible
    return False


def _by_searching(statement: Statement, found: Verdict, witness: Bits | None) -> Verdict:
    model = as_rbm(statement.model)
    if found.verdict == "proved":
        return found
    starts = [state for state in (certified_witness(model), witness) if state is not None]
    refuted = refute_by_search(statement, starts) or (found if found.verdict == "refuted" else None)
    if refuted := refuted or refute_by_forbidden_mass(statement):
        return refuted
    reason = f"{found.reason}; 2^{model.visible} states are too many to visit; a search found no counterexample"
    return replace(found, reason=reason)
