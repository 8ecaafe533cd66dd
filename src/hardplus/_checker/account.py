"""Bounds a model against a target from its structure, counting every unit and every factor exactly once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hardplus._checker import branch, forms, pairing
from hardplus._checker.bounds import Bounds
from hardplus._checker.digits import as_digit_equations
from hardplus._checker.hints import BadHintError, Hint, read_certificate
from hardplus._checker.intervals import NOTHING, Interval, hull
from hardplus._checker.ledger import Ledger
from hardplus._checker.split import split_units
from hardplus._checker.visit import visit_group, visit_whole
from hardplus._core.claim import Claim
from hardplus._core.factors import factors_of, terms_of
from hardplus._core.forms import as_count
from hardplus._core.model import RBM
from hardplus._core.target import Target
from hardplus._core.terms import Cases, Clauses, Cubes, Equation, Inequality, Polynomial, Ridge, Table, Term

# A ledger has room for so many products, and beyond those for a few to each weight, unit and factor.
_SPARE_CUBES = 1 << 21


def account(model: RBM, target: Target, claim: Claim) -> Bounds:
    """Write g as the stand-ins plus a remainder, and bound each. Raises BadHintError."""
    certificate = read_certificate(model)
    books = _Books(model, claim, len(factors_of(target._terms)))
    if certificate.whole:
        books.split_the_rest()
        return _combine([visit_whole(target, claim, books.ledger)], books.ledger.enclosure())

    terms = as_digit_equations(target._terms, certificate.digits)
    if claim.kind == "margin":
        terms = list(map(_without_values, terms))
    if len(certificate.terms) != len(terms):
        raise BadHintError("it was written for a target of another shape")
    ungrouped = dict.fromkeys(factors_of(terms))
    for factor in (factor for group in certificate.groups for factor in group.factors):
        if factor not in ungrouped:
            raise BadHintError("it uses a factor twice, or one that the target does not have")
        del ungrouped[factor]

    parts = [books.pair_group(list(terms_of(terms, group.factors).values()), group) for group in certificate.groups]
    for place, term in terms_of(terms, ungrouped).items():
        # A margin is about which states are allowed, and a polynomial allows all.
        if claim.kind == "eps" or not isinstance(term, Polynomial):
            parts.append(books.pair_term(term, certificate.terms[place]))
    books.split_the_rest()
    return _combine(parts, books.ledger.enclosure())


def _without_values(term: Term) -> Term:
    """Keep only which states the term allows."""
    if isinstance(term, Cases) and term.default != -np.inf:
        term = replace(term, default=0.0)
    if isinstance(term, Ridge | Table | Cases):
        return replace(term, values=np.where(term.values == -np.inf, -np.inf, 0.0))
    return term


class _Books:
    """The ledger, and the units that no stand-in has taken yet."""

    def __init__(self, model: RBM, claim: Claim, factors: int) -> None:
        self._model, self._claim = model, claim
        self._untaken = np.ones(model.hidden, dtype=bool)
        self.ledger = Ledger(_SPARE_CUBES + 4 * (int(np.count_nonzero(model._entries)) + model.hidden + factors))
        self.ledger.add_affine_part(model)

    def pair_term(self, term: Term, hint: Hint) -> Bounds:
        match term:
            case Polynomial():
                return pairing.pair_polynomial(term, self.ledger)
            case Clauses():
                return pairing.pair_clauses(term, hint, self.ledger)
            case Equation() | Inequality() if hint.series and (count := as_count(term)):
                return pairing.pair_ridge(count, self._taking(hint), self._model, self.ledger)
            case Equation():
                return forms.pair_equation(term, hint, self.ledger)
            case Inequality() | Ridge() if hint.parabola:
                return forms.pair_form(term, self._taking(hint), self._model, self.ledger)
            case Ridge():
                return pairing.pair_ridge(term, self._taking(hint), self._model, self.ledger)
            case Table() if hint.series or hint.units:
                return pairing.pair_table_by_level(term, self._taking(hint), self._model, self.ledger)
            case Table():
                return branch.pair_entries(term, hint, self.ledger)
            case Cases():
                return branch.pair_cases(term, hint, self.ledger)
        raise BadHintError("no rule fits one of the target's terms")

    def pair_group(self, terms: Sequence[Term], hint: Hint) -> Bounds:
        if not terms:
            # The stand-in for nothing trades a symmetric polynomial for sliced units.
            return self.pair_term(Ridge(Cubes.singles(hint.scope), np.zeros(len(hint.scope) + 1)), hint)
        if hint.tree:
            return branch.pair_tree(terms, hint, self.ledger)
        return visit_group(terms, self._taking(hint), self._model, self._claim, self.ledger)

    def split_the_rest(self) -> None:
        split_units(self._model, np.flatnonzero(self._untaken).tolist(), self.ledger)

    def _taking(self, hint: Hint) -> Hint:
        self._untaken[hint.units.start : hint.units.stop] = False
        return hint


def _combine(parts: list[Bounds], remainder: Interval) -> Bounds:
    extents = [hull([part.allowed, part.forbidden]) or NOTHING for part in parts]
    extent = sum(extents, remainder)
    # A forbidden state violates some term, and the other terms may then take any of their values.
    forbidden = hull(
        Interval(extent.low - own.low, extent.high - own.high) + part.forbidden
        for part, own in zip(parts, extents, strict=True)
        if part.forbidden
    )
    errors = [part.error for part in parts if part.error]
    allowed = [part.allowed for part in parts if part.allowed]
    if len(allowed) < len(parts):
        return Bounds(None, None, forbidden)
    masses = parts[0].log_masses if len(parts) == 1 else None
    return Bounds(
        error=sum(errors, remainder),
        allowed=sum(allowed, remainder),
        forbidden=forbidden,
        log_masses=(masses[0] + remainder, masses[1] + remainder) if masses else None,
        peak=parts[0].peak + remainder.low if len(parts) == 1 and parts[0].peak is not None else None,
    )
