"""The work that an exact query has done, and its file: JSON that names the job and holds the sums so far."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._exact.planning import Plan
from hardplus._exact.route import MergeTree, PartialSum

_FORMAT, _VERSION = "hardplus checkpoint", 1
_MISMATCHES = {
    "model": "another model",
    "query": "another query ({})",
    "given": "other given units",
    "routes": "another method or device, or a version of hardplus that divides the work differently",
}
_ADVICE = "delete it, or name another file"


class CheckpointFile(NamedTuple):
    path: str
    # Replaces the file whole, or not at all.
    write: Callable[[bytes], None]


class Checkpoint:
    """A tree for each component of a plan. They begin with what the file holds, which knows the query by `command`."""

    def __init__(self, plan: Plan, command: str, file: CheckpointFile | None) -> None:
        self._plan, self._file, self._job = plan, file, _job(plan, command) if file else {}
        self.trees = [MergeTree(plan.query) for _ in plan.components]
        for number, saved in enumerate(_read(file.path, self._job) if file else []):
            roots = tuple(PartialSum(np.array(root[:2]), np.array(root[3:]), root[2]) for root in saved["roots"])
            self.trees[number] = MergeTree(plan.query, saved["done"], roots)

    @property
    def share_left(self) -> float:
        if not self.trees[0].done:
            return 1.0
        pairs = zip(self._plan.routes, self.trees, strict=True)
        return sum(route.seconds * (1 - tree.done / route.tasks) for route, tree in pairs) / self._plan.seconds

    def save(self) -> None:
        if self._file is None:
            return
        begun = [
            {"done": tree.done, "roots": [[*root.log.tolist(), root.gap, *root.values.tolist()] for root in tree.roots]}
            for tree in self.trees
            if tree.done
        ]
        content = {"format": _FORMAT, "format_version": _VERSION, **self._job, "pieces": begun}
        self._file.write(json.dumps({**content, "checksum": _checksum(content)}).encode() + b"\n")


def _read(path: str, job: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the components that the file has begun, or say why it is not this job's."""
    # An empty file is what mktemp leaves.
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return []
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from error
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise InputError(f"this is not a whole checkpoint, and it would be overwritten: {_ADVICE}", path)
    if (version := content.get("format_version")) != _VERSION:
        cause = f"the checkpoint has format version {version!r}, and this hardplus reads version {_VERSION}"
        raise InputError(cause, path)
    if content.pop("checksum", None) != _checksum(content):
        raise InputError(f"the checkpoint is damaged, since its checksum is wrong: {_ADVICE}", path)
    for key, mismatch in _MISMATCHES.items():
        if content[key] != job[key]:
            raise InputError(f"this is a checkpoint of {mismatch.format(content[key])}: {_ADVICE}", path)
    return list(content["pieces"])


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _job(plan: Plan, command: str) -> dict[str, Any]:
    model, weights = plan.conditioned.whole, sparse.csc_array(plan.conditioned.whole.weights)
    numbers = weights.indptr, weights.indices, weights.data, model.visible_bias, model.hidden_bias, [model.offset]
    return {
        "model": _digest(*numbers),
        "query": command,
        "given": _digest(plan.conditioned.free, plan.conditioned.template),
        "routes": [[r.method, "cuda" if r.on_gpu else "cpu", r.tasks, list(r.layout)] for r in plan.routes],
    }


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(len(array).to_bytes(8, "little") + np.asarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()
