"""Turns a plan into a model, with the certificate that tells the checker how it was put together."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece, Unit, merge
from hardplus._compiler.stars import cover_with_stars
from hardplus._core.arrays import Bits, Floats
from hardplus._core.cubes import Cube
from hardplus._core.network import Activation
from hardplus._model import RBM, is_sparse_better
from hardplus._targets.tables import Factor


class Block(NamedTuple):
    """A piece, and the factors of the target that it stands for."""

    factors: list[Factor]
    piece: Piece


@dataclass(frozen=True)
class Plan:
    blocks: list[Block]
    # How many terms the factors are from, once each equation in `digits` is replaced by its digits.
    terms: int
    digits: list[Any] = field(default_factory=list)
    # Whether the one block was built from a table of all the target's states.
    is_tabulated: bool = False


def assemble(plan: Plan, visible: int, goal: Goal, witness: Bits | None) -> RBM | None:
    """Return the model, or None if its weights cannot be kept within the goal's limit."""
    total = merge([Piece({(): goal.offset}), *(block.piece for block in plan.blocks)])
    if (stars := cover_with_stars(total, goal, goal.seed)) is None:
        return None
    certificate = _hints(plan) | {"witness": witness_text(witness)}
    return _model(visible, total.units + stars.units, stars.affine, goal.activation, json.dumps(certificate))


def witness_text(witness: Bits | None) -> str | None:
    return None if witness is None else "".join(map(str, witness.tolist()))


def _hints(plan: Plan) -> dict[str, Any]:
    if plan.is_tabulated and not plan.blocks[0].piece.units:
        return {"whole": True}
    terms: list[dict[str, Any]] = [{} for _ in range(plan.terms)]
    groups, start = [], 0
    for factors, piece in plan.blocks:
        hint = piece.hint | ({"units": [start, start + len(piece.units)]} if piece.units else {})
        start += len(piece.units)
        if piece.proof == "term":
            terms[factors[0][0]] = hint
        else:
            listed = {"polynomial": _listed(piece)} if piece.proof == "enumerate" else {}
            groups.append(hint | {"factors": factors} | listed)
    optional = {"groups": groups, "digits": plan.digits}
    return {"terms": terms} | {key: value for key, value in optional.items() if value}


def _listed(piece: Piece) -> list[tuple[Cube, float]]:
    summands = [*piece.polynomial.items(), *piece.rewards.items()]
    for (root, leaf), (off, on) in piece.twins.items():
        summands += [(root, off), (tuple(sorted((*root, leaf), key=abs)), on - off)]
    return summands


def _model(visible: int, units: list[Unit], affine: dict[Cube, float], activation: Activation, certificate: str) -> RBM:
    """`affine` holds cubes of one literal or none."""
    visible_bias, offset = np.zeros(visible), 0.0
    for cube, coefficient in affine.items():
        if cube:
            visible_bias[abs(cube[0]) - 1] += coefficient if cube[0] > 0 else -coefficient
        if not cube or cube[0] < 0:
            offset += coefficient
    return RBM(
        _weight_matrix(visible, units),
        visible_bias,
        [unit.bias for unit in units],
        offset,
        activation=activation,
        output_weights=[unit.output_weight for unit in units] if activation.is_step else None,
        certificate=certificate,
    )


def _weight_matrix(visible: int, units: list[Unit]) -> "Floats | sparse.csc_array[np.float64]":
    starts = np.cumsum([0, *(len(unit.variables) for unit in units)])
    if not is_sparse_better(visible, len(units), int(starts[-1])):
        columns = np.zeros((len(units), visible))
        for column, unit in zip(columns, units, strict=True):
            column[np.asarray(unit.variables, dtype=np.int64) - 1] = unit.weights
        return columns.T
    entries = np.concatenate([unit.weights for unit in units], dtype=np.float64)
    rows = np.concatenate([unit.variables for unit in units]).astype(np.int64) - 1
    return sparse.csc_array((entries, rows, starts), shape=(visible, len(units)))
