"""Describes a model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hardplus._analysis.couplings import couplings as couplings_of
from hardplus._analysis.ising import Footprint, footprint_of
from hardplus._analysis.relaxation import relaxation_time
from hardplus._api.arguments import as_reading
from hardplus._core.network import Activation
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import whole_number
from hardplus._support.display import Displayed

_ENTROPY_SECONDS = 600.0


@dataclass(frozen=True)
class Inspection(Footprint, Displayed):
    """A model's size and shape. What it carries proves nothing until `verify` has checked it.

    Attributes:
        spins, auxiliary, max_degree, max_coupling, max_field: of the Ising form: the units in both layers, how many
            of the visible ones the compiler added, the most couplings of one spin, and the largest sizes.
        gap: if the model carries a claim about its ground states, and its certificate proves that, the gap proved.
        target: the description of the target that the model carries, or None.
        claim: the claim that it carries, such as "eps = 0.001", or None.
        sources: how many of the models that it was converted from it carries.
        couplings: if asked for, the coefficients of g as a polynomial in the bits, as `Target.from_polynomial` takes
            them: `{(): 0.5, (1, 2): 2.0}` is 0.5 + 2 x1 x2. Those that are exactly zero are left out.
        relaxation_time: if asked for, 1 / the spectral gap of one block-Gibbs sweep; infinite if over 1e250.
        entropy, entropy_standard_error: if asked for, that of the visible units in nats. The error is 0 if it is exact.
        warnings: what was assumed in reading the model.
    """

    visible: int
    hidden: int
    activation: Activation
    max_weight: float
    nonzero_weights: int
    sparse: bool
    has_certificate: bool
    names: tuple[str, ...]
    couplings: dict[tuple[int, ...], float] | None = None
    relaxation_time: float | None = None
    target: str | None = None
    claim: str | None = None
    sources: int = 0
    warnings: tuple[str, ...] = ()
    gap: float | None = None
    entropy: float | None = None
    entropy_standard_error: float | None = None


def inspect(
    model: RBM | PathLike, *, couplings: int | None = None, mixing: bool = False, entropy: bool = False
) -> Inspection:
    """Describe an `RBM` or a model file.

    >>> import hardplus
    >>> model = hardplus.RBM([[2.0], [2.0]], [0, 0], [-3], activation="hardplus")
    >>> hardplus.inspect(model, couplings=2).couplings
    {(1, 2): 1.0}

    Args:
        model: the model.
        couplings: the highest order of the interactions among visible units to compute.
        mixing: whether to compute the relaxation time of block Gibbs, which takes a small softplus model.
        entropy: whether to sum the entropy over every state, or beyond about 26 units estimate it from exact samples.

    Raises:
        LimitError: the model is too large for what was asked.
    """
    order = None if couplings is None else whole_number(couplings, "couplings", 0)
    reading = as_reading(model)
    loaded = reading.model
    target, claim, sources, _ = loaded._carried
    nats, error = _entropy(loaded) if entropy else (None, None)
    return Inspection(
        visible=loaded.visible,
        hidden=loaded.hidden,
        activation=loaded.activation,
        max_weight=loaded.max_weight,
        nonzero_weights=loaded._nonzero_weights,
        sparse=not isinstance(loaded.weights, np.ndarray),
        has_certificate=loaded.certificate is not None,
        names=loaded.names,
        target=None if target is None else target.description,
        claim=None if claim is None else str(claim),
        sources=len(sources),
        warnings=reading.warnings,
        entropy=nats,
        entropy_standard_error=error,
        gap=_proven_gap(loaded),
        **vars(footprint_of(loaded)),
        relaxation_time=relaxation_time(loaded) if mixing else None,
        couplings=None if order is None else couplings_of(loaded, order),
    )


def _entropy(model: RBM) -> tuple[float, float]:
    # Most inspections need not wait for these imports.
    from hardplus._compare.distributions import OfModel
    from hardplus._compare.entropy import entropy_of
    from hardplus._exact.queries import Job

    return entropy_of(OfModel(Job(time_limit=_ENTROPY_SECONDS), model))


def _proven_gap(model: RBM) -> float | None:
    target, claim = model.target, model._carried.claim
    if target is None or claim is None or claim.kind != "ground state":
        return None
    # The checker needs python-flint, which nothing else here does.
    from hardplus._checker.verdict import Statement
    from hardplus._prover.ground_states import ground_state_by_certificate

    return ground_state_by_certificate(Statement(model, target._graph, claim)).gap
