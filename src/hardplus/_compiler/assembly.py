"""Turns a plan into a model, with the certificate that tells the checker how it was put together."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece, Units, count_of, merge
from hardplus._compiler.polynomials import affine, from_rows, totals
from hardplus._compiler.stars import StarCover, cover_with_stars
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
    total = merge([Piece(affine(goal.offset)), *(block.piece for block in plan.blocks)])
    # Where most of the cover is made already, a local search on the rest would gain next to nothing.
    if (stars := cover_with_stars(total, goal, None if total.stars else goal.seed)) is None:
        return None
    certificate = _hints(plan) | {"witness": witness_text(witness)}
    return _model(visible, [*total.units, *stars.units], stars, goal.activation, json.dumps(certificate))


def witness_text(witness: Bits | None) -> str | None:
    return None if witness is None else "".join(map(str, witness.tolist()))


def _hints(plan: Plan) -> dict[str, Any]:
    if plan.is_tabulated and not count_of(plan.blocks[0].piece.units):
        return {"whole": True}
    terms: list[dict[str, Any]] = [{} for _ in range(plan.terms)]
    groups, start = [], 0
    for factors, piece in plan.blocks:
        count = count_of(piece.units)
        hint = piece.hint | ({"units": [start, start + count]} if count else {})
        start += count
        if piece.proof == "term":
            terms[factors[0][0]] = hint
        else:
            listed = {"polynomial": _listed(piece)} if piece.proof == "enumerate" else {}
            groups.append(hint | {"factors": factors} | listed)
    optional = {"groups": groups, "digits": plan.digits}
    return {"terms": terms} | {key: value for key, value in optional.items() if value}


def _listed(piece: Piece) -> list[tuple[Cube, float]]:
    summands = [piece.polynomial, piece.rewards]
    for roots, variables, off, on in piece.adjacent:
        cubes = np.column_stack([roots, variables])
        summands += from_rows(roots, off), from_rows(np.take_along_axis(cubes, np.abs(cubes).argsort(), 1), on - off)
    return [pair for each in summands for pair in zip(each.cubes, each.coefficients.tolist(), strict=True)]


def _model(visible: int, batches: list[Units], stars: StarCover, activation: Activation, certificate: str) -> RBM:
    literals, slopes = stars.left(1)
    is_negated = literals[:, 0] < 0
    outputs = (np.full(len(units.biases), units.output_weights) for units in batches)
    return RBM(
        _weight_matrix(visible, batches),
        totals(np.abs(literals[:, 0]) - 1, np.where(is_negated, -slopes, slopes), visible),
        np.concatenate([[], *(units.biases for units in batches)]),
        math.fsum(np.append(stars.left(0)[1], slopes[is_negated])),
        activation=activation,
        output_weights=np.concatenate([[], *outputs]) if activation.is_step else None,
        certificate=certificate,
    )


def _weight_matrix(visible: int, batches: list[Units]) -> "Floats | sparse.csc_array[np.float64]":
    hidden, start = count_of(batches), 0
    if not is_sparse_better(visible, hidden, sum(units.weights.size for units in batches)):
        columns = np.zeros((hidden, visible))
        for variables, weights, _, _ in batches:
            columns[np.arange(start, start := start + len(weights))[:, None], variables - 1] = weights
        return columns.T
    entries = np.concatenate([units.weights.reshape(-1) for units in batches])
    rows = np.concatenate([np.broadcast_to(units.variables - 1, units.weights.shape).reshape(-1) for units in batches])
    degrees = np.concatenate([np.full(*units.weights.shape) for units in batches])
    return sparse.csc_array((entries, rows, np.append(0, degrees.cumsum())), shape=(visible, hidden))
