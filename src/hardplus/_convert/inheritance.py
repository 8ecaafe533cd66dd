"""What a converted model carries on: the target, the claim that still holds, and the models that prove it."""

import math
from dataclasses import replace

from hardplus._checker.verdict import Statement, margin_left, total_error
from hardplus._convert.change import Changed
from hardplus._core.claim import Claim
from hardplus._model import RBM, Ancestor, Carried
from hardplus._prover.distances import is_quick_to_visit, proven_distance
from hardplus._prover.verifying import by_structure, by_visiting
from hardplus._support.wording import shortened

_ANY_MARGIN = Claim("margin", math.ulp(0.0))


def inheriting(source: RBM, changed: Changed) -> RBM:
    """Return the changed model, carrying on whatever its source carries, and the source's certificate."""
    model, (target, claim, earlier, variables) = changed.chain.model, source._carried
    if model is source or not (target or earlier or source.certificate or variables):
        return model
    if changed.scale != 1 and claim is not None and claim.kind != "margin":
        # Only a margin survives scaling. The values of g are compared with the source's own.
        sources, error, scale = (*earlier, Ancestor(source)), changed.error, 1.0
    else:
        error, scale = changed.chain.error, changed.scale
        steps = (Ancestor(source, scale), *map(Ancestor, changed.chain.models[1:-1]))
        sources = earlier if _is_needless(earlier, steps, model, error) else (*earlier, *steps)
    sources = tuple(Ancestor(each._carrying(Carried()), factor) for each, factor in sources)
    model = model._carrying(Carried(target, None, sources))
    return model._carrying(Carried(target, claim and _claim_left(claim, error, scale, model), sources, variables))


def _is_needless(earlier: tuple[Ancestor, ...], steps: tuple[Ancestor, ...], model: RBM, error: float) -> bool:
    """Whether the model is proved as near to the last of the earlier sources without these steps as through them."""
    if not earlier or earlier[-1].scale != 1 or steps[0].scale != 1:
        return False
    last = earlier[-1].model
    return proven_distance(model, last) <= total_error(proven_distance(steps[0].model, last), error) < math.inf


def _claim_left(claim: Claim, error: float, scale: float, model: RBM) -> Claim | None:
    """Return what follows from a claim once g has been scaled, and has then moved by up to `error`."""
    if not error and scale == 1:
        return claim
    if claim.kind == "eps":
        # The odds of the forbidden states grow by e^(2 error) at most. That decides only for a loose claim.
        mass = claim.size / (claim.size + max(1 - claim.size, 0) * math.exp(-2 * error))
        return _rounded(claim, max(total_error(claim.size, error), mass))
    if claim.kind != "margin":
        return None
    if (margin := margin_left(claim.size, error, scale)) <= 0 and model.target is not None:
        # The largest change of g need not fall on the states of least margin.
        attempt = by_visiting if is_quick_to_visit(model.visible, model.hidden) else by_structure
        margin = attempt(Statement(model, model.target._graph, _ANY_MARGIN)).margin or 0.0
    return _rounded(claim, margin) if margin > 0 else None


def _rounded(claim: Claim, size: float) -> Claim:
    return replace(claim, size=float(str(shortened(size, upward=claim.kind == "eps"))))
