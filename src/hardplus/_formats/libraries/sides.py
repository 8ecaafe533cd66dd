"""Splits the variables of a bipartite graph into a visible and a hidden layer."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hardplus._core.arrays import Ints
from hardplus._core.errors import InputError
from hardplus._formats.libraries.pairwise import Pairwise
from hardplus._support.wording import counted, listed, quoted


def visible_side(graph: Pairwise, labels: Sequence[Hashable], chosen: Sequence[Hashable] | None) -> Ints:
    """Return the visible variables: the chosen ones, if they touch every edge, or else all on their side.

    Wherever nothing is chosen, the side of a connected part's first variable is visible.
    """
    named = np.zeros(0, dtype=np.int64) if chosen is None else _numbers(chosen, labels)
    coupled = graph.edges[graph.couplings != 0]
    if chosen is not None and np.all(np.isin(coupled, named).sum(axis=1) == 1):
        return named
    # An edge of weight zero still shows which side a variable is on, unless it contradicts the others.
    for edges in (graph.edges, coupled):
        own, opposite = _sides(edges, len(labels))
        if not (clashes := np.flatnonzero(own == opposite)).size:
            break
    else:
        raise InputError(
            f"it is not bipartite, so it is no RBM: {quoted(str(labels[clashes[0]]))} is joined to a cycle of odd "
            "length. `hardplus compile` takes it as a target"
        )
    if (clashes := named[np.isin(opposite[named], own[named])]).size:
        raise InputError(f"the visible variables lie on both sides, {quoted(str(labels[clashes[0]]))} against another")
    parts = np.minimum(own, opposite)
    candidates = np.concatenate([named, np.arange(len(labels))])
    leaders = candidates[np.unique(parts[candidates], return_index=True)[1]]
    return np.flatnonzero(np.isin(own, own[leaders]))


def with_known_hidden(graph: Pairwise, first: int) -> Pairwise:
    """Tell `visible_side` that the variables from `first` on are hidden, where they have no edge that shows it."""
    alone = np.setdiff1d(np.arange(first, len(graph.fields)), graph.edges)
    edges = np.concatenate([graph.edges, np.column_stack([np.zeros_like(alone), alone])])
    return graph._replace(edges=edges, couplings=np.concatenate([graph.couplings, np.zeros(len(alone))]))


def side_note(labels: Sequence[Hashable], visible: Ints) -> str:
    shown = listed([str(labels[number]) for number in visible.tolist()])
    return f"of {counted(len(labels), 'variable')}, these were read as visible: {shown or 'none'}"


def _sides(edges: Ints, size: int) -> tuple[Ints, Ints]:
    """Number the sides of every connected part. Return each variable's own side, and the one opposite."""
    # In the double cover, each edge joins a variable to the other copy of its neighbour.
    starts, ends = np.concatenate([edges, edges[:, ::-1]]).T
    cover = sparse.csr_array((np.ones(len(starts)), (starts, ends + size)), shape=(2 * size, 2 * size))
    sides = connected_components(cover, directed=False)[1].astype(np.int64)
    return sides[:size], sides[size:]


def _numbers(chosen: Sequence[Hashable], labels: Sequence[Hashable]) -> Ints:
    if isinstance(chosen, str | set | frozenset) or not isinstance(chosen, Iterable):
        raise InputError(f"visible must be a list of variables, not {chosen!r}")
    # The command line has only text, so a label is also known by how it prints.
    known: dict[Hashable, int] = {str(label): number for number, label in enumerate(labels)}
    known |= {label: number for number, label in enumerate(labels)}
    numbers: dict[int, None] = {}
    for label in chosen:
        if not isinstance(label, Hashable) or label not in known:
            raise InputError(f"there is no variable {label!r}, only {listed(list(map(str, labels)))}")
        if known[label] in numbers:
            raise InputError(f"the variable {label!r} is named twice")
        numbers[known[label]] = None
    return np.array(list(numbers), dtype=np.int64)
