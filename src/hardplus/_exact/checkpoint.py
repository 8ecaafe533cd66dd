"""The work that an exact query has done, and its file.

The file is a line of JSON that names the job and holds the sums so far. The arrays of a paused task follow it.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hardplus._core.errors import InputError
from hardplus._exact.planning import Work
from hardplus._exact.route import MergeTree, PartialSum, Pause

_Work = TypeVar("_Work", bound=Work)

# Version 2 added the paused task. A file without one is still of version 1.
_FORMAT, _VERSIONS = "hardplus checkpoint", (1, 2)
_MISMATCHES = {
    "model": "another model",
    "query": "another query ({})",
    "given": "other given units",
}
_OTHER_ROUTES = "another method, device or tolerance, or a version of hardplus that divides the work differently"
_ADVICE = "delete it, or name another file"


class CheckpointFile(NamedTuple):
    path: str
    # Replaces the file whole, or not at all.
    write: Callable[[bytes], None]


class Checkpoint(Generic[_Work]):
    """What is done of a plan. It begins with what the file holds, which knows the query by `command`.

    Attributes:
        plan: the one given, or else the one that the file was begun with.
        trees: one for each component.
        paused: the first task that is in no tree, by its component and number, if some of it is done.
    """

    def __init__(self, plan: _Work, command: str, file: CheckpointFile | None) -> None:
        self.plan, self.file = plan, file
        self.trees = [MergeTree(plan.query) for _ in plan.components]
        self.paused: tuple[int, int, Pause] | None = None
        if file is not None:
            model, given = map(_digest, plan.identity)
            self._job = {"model": model, "query": command, "given": given}
            self._resume(file.path)

    @property
    def share_left(self) -> float:
        if not self.trees[0].done and not self.paused:
            return 1.0
        done: list[float] = [tree.done for tree in self.trees]
        if self.paused and done[self.paused[0]] == self.paused[1]:
            done[self.paused[0]] += self.paused[2].share_done
        pairs = zip(self.plan.routes, done, strict=True)
        return sum(route.seconds * (1 - tasks / route.tasks) for route, tasks in pairs) / self.plan.seconds

    def save(self) -> None:
        if self.file is None:
            return
        begun = [
            {"done": tree.done, "roots": [[*root.log.tolist(), root.gap, *root.values.tolist()] for root in tree.roots]}
            for tree in self.trees
            if tree.done
        ]
        content = {"format": _FORMAT, "format_version": 1, **self._job, "routes": _routes(self.plan), "pieces": begun}
        arrays = []
        if self.paused is not None:
            *numbers, (plan, moves, share_done, memory) = self.paused
            shapes = [[name, array.dtype.str, array.shape] for name, array in memory.items()]
            content |= {"format_version": 2, "paused": [*numbers, plan, moves, share_done, shapes]}
            arrays = [np.ascontiguousarray(array).data for array in memory.values()]
        header = json.dumps({**content, "checksum": _checksum(content, arrays)}).encode()
        self.file.write(b"".join([header, b"\n", *arrays]))

    def _resume(self, path: str) -> None:
        content, data = _read(path)
        if not content:
            return
        for key, mismatch in _MISMATCHES.items():
            if content[key] != self._job[key]:
                raise InputError(f"this is a checkpoint of {mismatch.format(content[key])}: {_ADVICE}", path)
        if content["routes"] != _routes(self.plan):
            self.plan = self.plan.as_begun([(method, tuple(layout)) for method, _, _, layout in content["routes"]])
        if content["routes"] != _routes(self.plan):
            raise InputError(f"this is a checkpoint of {_OTHER_ROUTES}: {_ADVICE}", path)
        for number, saved in enumerate(content["pieces"]):
            roots = tuple(PartialSum(np.array(root[:2]), np.array(root[3:]), root[2]) for root in saved["roots"])
            self.trees[number] = MergeTree(self.plan.query, saved["done"], roots)
        if "paused" in content:
            component, task, plan, moves, share_done, shapes = content["paused"]
            memory, start = {}, 0
            for name, dtype, shape in shapes:
                memory[name] = np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape).copy()
                start += memory[name].nbytes
            self.paused = component, task, Pause(plan, moves, share_done, memory)


def _read(path: str) -> tuple[dict[str, Any], bytes]:
    """Return the file's JSON and what follows it, or say why it is no checkpoint."""
    # An empty file is what mktemp leaves.
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return {}, b""
    try:
        header, _, data = Path(path).read_bytes().partition(b"\n")
        content = json.loads(header)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from error
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise InputError(f"this is not a whole checkpoint, and it would be overwritten: {_ADVICE}", path)
    if (version := content.get("format_version")) not in _VERSIONS:
        cause = f"the checkpoint has format version {version!r}, and this hardplus reads up to version {_VERSIONS[-1]}"
        raise InputError(cause, path)
    if content.pop("checksum", None) != _checksum(content, [data]):
        raise InputError(f"the checkpoint is damaged, since its checksum is wrong: {_ADVICE}", path)
    return content, data


def _checksum(content: dict[str, Any], arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for array in arrays:
        digest.update(array)
    return digest.hexdigest()


def _routes(plan: Work) -> list[list[Any]]:
    return [[route.method, "cuda" if route.on_gpu else "cpu", route.tasks, list(route.layout)] for route in plan.routes]


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(len(array).to_bytes(8, "little") + np.asarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()
