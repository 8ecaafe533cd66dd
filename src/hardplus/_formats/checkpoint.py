"""The checkpoint of an exact query: JSON that names the job and holds the sums so far."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._exact.partials import Partial, Tree
from hardplus._exact.planning import Plan
from hardplus._exact.running import Journal
from hardplus._formats.atomic import check_writable, write_atomically
from hardplus._formats.source import PathLike, blaming
from hardplus._model import RBM

_FORMAT, _VERSION = "hardplus checkpoint", 1
_MISMATCHES = {
    "model": "another model",
    "query": "another query ({})",
    "given": "other given units",
    "routes": "another method or device, or a version of hardplus that divides the work differently",
}


def open_checkpoint(path: PathLike, model: RBM, query: str, plan: Plan) -> Journal:
    """Return a journal that saves to the file, and that holds what the file already has."""
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", "-"):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}")
    check_writable(path)
    job = _job(model, query, plan)

    def save(trees: list[Tree]) -> None:
        pieces = [
            {"done": tree.done, "roots": [[*root.log.tolist(), root.gap, *root.values.tolist()] for root in tree.roots]}
            for tree in trees
        ]
        content = {"format": _FORMAT, "format_version": _VERSION, **job, "pieces": pieces}
        write_atomically(path, json.dumps({**content, "checksum": _checksum(content)}).encode() + b"\n")

    # An empty file is what mktemp leaves.
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return Journal(save=save)
    with blaming(os.fspath(path)):
        content = _read(path)
        for key, mismatch in _MISMATCHES.items():
            if content[key] != job[key]:
                raise InputError(
                    f"this is a checkpoint of {mismatch.format(content[key])}: delete it, or name another file"
                )
    trees = [
        Tree(plan.query, piece["done"], tuple(Partial(np.array(r[:2]), np.array(r[3:]), r[2]) for r in piece["roots"]))
        for piece in content["pieces"]
    ]
    return Journal(trees, save)


def _read(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise InputError("this is not a whole checkpoint, and it would be overwritten: delete it, or name another file")
    if content.get("format_version") != _VERSION:
        raise InputError(
            f"the checkpoint has format version {content.get('format_version')!r}, "
            f"and this hardplus reads version {_VERSION}"
        )
    if content.pop("checksum", None) != _checksum(content):
        raise InputError("the checkpoint is damaged, since its checksum is wrong: delete it, or name another file")
    return content


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _job(model: RBM, query: str, plan: Plan) -> dict[str, Any]:
    weights, conditioned = sparse.csc_array(model.weights), plan.conditioned
    routes = [piece.route for piece in plan.pieces]
    return {
        "model": _digest(
            weights.indptr, weights.indices, weights.data, model.visible_bias, model.hidden_bias, [model.offset]
        ),
        "query": query,
        "given": _digest(conditioned.free, conditioned.template),
        "routes": [[r.method, "cuda" if r.on_gpu else "cpu", r.tasks, list(r.layout)] for r in routes],
    }


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(len(array).to_bytes(8, "little") + np.asarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()
