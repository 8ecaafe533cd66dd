"""Decides the claim about ground states: by the certificate of a hardware model, or by visiting a small model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from hardplus._checker.bounds import InvalidStepError, check_operands, require
from hardplus._checker.decomposition import Decomposition, Itself, Rule, Step
from hardplus._checker.enumeration import AllStates, Enumerate, blocks
from hardplus._checker.evaluation import Encloser, enclose_target
from hardplus._checker.ground_states import (
    AnyPolynomial,
    GroundStateProof,
    check_ground_state,
    padded_target,
    refute_ground_state,
    visit_ground_states,
)
from hardplus._checker.levels import Parabola
from hardplus._checker.quadratic import Folding, HighStates, folded
from hardplus._checker.remainder import Pairs
from hardplus._checker.repairs import Repairs
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits, states_at
from hardplus._core.cubes import Cubes
from hardplus._core.terms import CubeTerm, Polynomial, Term
from hardplus._prover.certificates import certificate_fields, certified_proof, certified_rewrites, certified_witness
from hardplus._prover.penalties import Constraint, constraints_of, monomials
from hardplus._prover.rewrites import as_compiled, certified_definitions, extended_state, parsed
from hardplus._prover.verifying import can_visit


def decide_ground_state(statement: Statement, find_best: Callable[[], Bits | None]) -> Verdict:
    """`find_best` is asked for a good allowed state where the certificate has none, as in a bare model."""
    found = ground_state_by_certificate(statement)
    if found.conditional and (best := find_best()) is not None:
        found = ground_state_by_certificate(statement, best)
    if found.verdict == "proved" and not found.conditional:
        return found
    if not can_visit(statement.model):
        too_many = f"; 2^{statement.model.visible} states are too many to visit" * (found.verdict == "unknown")
        return replace(found, reason=found.reason + too_many)
    try:
        visited = visit_ground_states(statement)
        return visited if visited.verdict == "proved" else _refuted(statement) or visited
    except InvalidStepError as error:
        return Verdict("unknown", str(error))


def ground_state_by_certificate(statement: Statement, witness: Bits | None = None) -> Verdict:
    """`witness`, a state of the target, takes the place of the certificate's own."""
    model = as_compiled(statement.model)
    try:
        hints, definitions = certificate_fields(model).get("ground_state"), certified_definitions(model)
        if hints is None:
            # What bounds g in each state, as under eps, also bounds its greatest value.
            statement = replace(statement, rewrites=[*definitions, *certified_rewrites(model)])
            check_operands(statement.model, statement.claimed_target)
            each_state = certified_proof(model, statement.claimed_target)
            proof, state = GroundStateProof(1.0, each_state, each_state, None), certified_witness(model)
        else:
            statement = replace(statement, rewrites=definitions)
            proof, state = _proof(statement, parsed(hints, dict)), None
        witness = certified_witness(model, statement.target.visible) if witness is None else witness
    except (InvalidStepError, OverflowError) as error:
        return Verdict("unknown", f"the certificate is of no use: {error}")
    high_state = state if witness is None else extended_state(witness, definitions)
    verdict = check_ground_state(statement, replace(proof, high_state=high_state))
    return replace(verdict, error_bound=None, gap=None) if verdict.verdict == "unknown" else verdict


def _proof(statement: Statement, hints: dict[str, Any]) -> GroundStateProof:
    scale, penalty, surcharge = (parsed(hints.get(key), float) for key in ("scale", "penalty", "surcharge"))
    folding = Folding(parsed(hints.get("folds"), [(int, int)]), parsed(hints.get("variables"), [int]))
    terms = statement.claimed_target.terms
    constraints = constraints_of(terms)
    couplings = [Pairs(np.arange(folded(statement.model, statement.target.visible, folding)[0].hidden))]
    values = Decomposition(list(_steps(terms, constraints, penalty, surcharge, Itself(), repeat(0.0))), couplings)

    ceiling: Decomposition | HighStates | Repairs = values
    if "multipliers" in hints:
        multipliers, stand_in = parsed(hints["multipliers"], [float]), parsed(hints.get("stand_in"), CubeTerm)
        fits = isinstance(stand_in, Polynomial) and len(multipliers) == sum(len(each.rows) for each in constraints)
        require(fits, "it was written for a target of another shape")
        steps = _steps(terms, constraints, penalty, surcharge, AnyPolynomial(stand_in), iter(multipliers))
        ceiling = Decomposition(list(steps), couplings)
    elif "threshold" in hints:
        ceiling = HighStates(parsed(hints["threshold"], float))
    elif "repairs" in hints:
        ceiling = Repairs(penalty)
    return GroundStateProof(scale, values, ceiling, None, folding)


def _steps(
    terms: Sequence[Term],
    constraints: Sequence[Constraint],
    penalty: float,
    surcharge: float,
    for_objective: Rule,
    multipliers: Iterator[float],
) -> Iterator[Step]:
    """The stand-in of a constraint is minus its penalty, and minus each of its rows times that row's multiplier."""
    plain_clauses: dict[int, list[int]] = {}
    for each in constraints:
        factors = [next(multipliers) for _ in each.rows]
        rule: Rule
        if each.kind == "equation":
            rule = Parabola(0.0, -factors[0], -penalty - surcharge, lists_levels=False)
        elif each.kind in ("inequality", "band"):
            half, (below, above) = penalty / 2 if each.level else 0.0, [*factors, 0.0][:2]
            rule = Parabola(-above, half - below + above, -half, lists_levels=False)
        elif each.kind == "clause" and not factors[0]:
            plain_clauses.setdefault(each.place, []).append(each.factor)
            continue
        else:
            parts = zip([each.penalty, each.surcharge, *each.rows], [penalty, surcharge, *factors], strict=True)
            stand_in = monomials((cube, -factor * size) for form, factor in parts for cube, size in form.items())
            scope = terms[each.place].part(np.array([each.factor])).scope
            rule = Enumerate(scope, Polynomial(Cubes.of(stand_in), np.array(list(stand_in.values()), dtype=np.float64)))
        yield Step(rule, {each.place: [each.factor]})
    for place, clauses in plain_clauses.items():
        yield Step(Parabola(0.0, -penalty, 0.0, lists_levels=False), {place: clauses})
    for place, term in enumerate(terms):
        if isinstance(term, Polynomial) and term.factors:
            yield Step(for_objective, {place: np.arange(term.factors)})


def _refuted(statement: Statement) -> Verdict | None:
    """Try the highest forbidden state, and then the worst of the highest allowed ones."""
    target, enclose = padded_target(statement), Encloser(statement.model)
    # Each is a key to maximise, and then the number of the state.
    forbidden, highest, best = (-np.inf, -1), (-np.inf, -np.inf, -1), (-np.inf, -1)
    for numbers in blocks(target):
        states = states_at(numbers, target.visible)
        heights, (values, allowed) = enclose(states)[0], enclose_target(target, states)
        if len(among := np.flatnonzero(~allowed)):
            at = among[heights[among].argmax()]
            forbidden = max(forbidden, (heights[at], numbers[at]))
        if len(among := np.flatnonzero(allowed)):
            at = among[np.lexsort((-values[0, among], heights[among]))[-1]]
            highest = max(highest, (heights[at], -values[0, at], numbers[at]))
            at = among[values[0, among].argmax()]
            best = max(best, (values[0, at], numbers[at]))

    def state(number: int) -> Bits:
        return np.asarray(states_at(np.array([number]), target.visible)[0])

    number = forbidden[-1] if forbidden[0] >= highest[0] else highest[-1]
    better = None if best[-1] < 0 else state(best[-1])
    return refute_ground_state(statement, AllStates([number, max(highest[-1], 0)]), state(number), better)
