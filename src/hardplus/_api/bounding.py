"""Bounds from below the hidden units that a target needs."""

from __future__ import annotations

from dataclasses import dataclass

from hardplus._api.arguments import Encodings, Evidence, TargetLike, as_target, name_of
from hardplus._bounds.table import Bound, all_bounds, strongest
from hardplus._core.errors import InputError, UnsatisfiableError
from hardplus._core.network import Activation
from hardplus._model import ACTIVATIONS
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import as_claim, check_choice, positive
from hardplus._support.display import Displayed
from hardplus._targets.target import Target


@dataclass(frozen=True)
class LowerBounds(Displayed):
    """How few hidden units a model of a target could have.

    Attributes:
        target: the target, as it was understood.
        lower_bound: no model that meets the claim, within the limits given, has fewer hidden units.
        bounds: every argument that was tried. Only those with `applies` count for `lower_bound`.
    """

    target: Target
    lower_bound: int
    bounds: tuple[Bound, ...]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know of how the target was read."""
        return self.target.warnings


def bound(
    target: TargetLike,
    *,
    eps: float | None = None,
    margin: float | None = None,
    activation: str = "softplus",
    max_weight: float | None = None,
    max_output: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> LowerBounds:
    """Prove that a target needs at least so many hidden units.

    >>> import hardplus
    >>> hardplus.bound("parity:16").lower_bound
    15

    Args:
        target: a `Target`, a name such as "parity:64", a model or a file.
        eps: as in `compile`; 1e-3 by default.
        margin: as in `compile`.
        activation: "softplus", "hardplus" or "threshold".
        max_weight: consider only models with no larger entry in `weights`. The biases stay free.
        max_output: consider only models in which no hidden unit puts out more than this, in absolute value.
        format: the format of the target's file, if its name does not tell.
        beta, pla_output, evidence, encoding: as in `load_target`.

    Raises:
        InputError: bad input, or under eps a target that allows no state.
    """
    claim = as_claim(eps, margin)
    check_choice(activation, "activation", ACTIVATIONS)
    max_weight = None if max_weight is None else positive(max_weight, "max_weight")
    max_output = None if max_output is None else positive(max_output, "max_output")
    by_sign = claim.kind == "margin"
    understood = as_target(
        target, format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding, by_sign=by_sign
    )
    try:
        witness = find_witness(understood._graph)
    except UnsatisfiableError as error:
        # A margin can be met with no allowed state; a claim about probability cannot.
        if not by_sign:
            raise InputError(error.cause, name_of(target)) from error
        witness = None
    bounds = all_bounds(understood._graph, claim, Activation(activation), max_weight, max_output, witness)
    return LowerBounds(understood, strongest(bounds).units, tuple(bounds))
