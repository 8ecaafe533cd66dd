"""Finds an order of elimination with small tables, and nodes to fix where they would still be too large.

A table's width is log2 of its entries, counted as if the node that goes were a bit.
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

Graph = dict[int, set[int]]
# A node, and the neighbours that it has when it goes.
Step = tuple[int, frozenset[int]]

MAX_WIDTH = 44
# A wider table takes too much memory, and one under the second width stays in the cache.
_LARGEST_TABLE, _CACHED_TABLE = 25, 17
# A table that is so much narrower than the widest has no say in the cutset.
_CHEAP_CUTS, _NEGLIGIBLE_WIDTH = 1.3, 8
# NumPy takes the jobs of up to this many entries, and the kernel the rest.
_NUMPY_ENTRIES = 1 << 23
_SECONDS_A_NUMPY_ENTRY, _SECONDS_AN_ENTRY, _SECONDS_A_STEP = 4e-8, 1e-8, 5e-5
_SECONDS_TO_ORDER_A_NODE, _MAX_TRIES = 3e-4, 40
_LARGE_GRAPH = 1000


@dataclass(frozen=True)
class Order:
    steps: list[Step]
    # Each node's number of values.
    sizes: Sequence[int]
    # Each state of these nodes is a task of its own.
    cutset: tuple[int, ...] = ()

    @cached_property
    def step_entries(self) -> list[int]:
        return [_entries(node, scope, self.sizes) for node, scope in self.steps]

    @property
    def width(self) -> int:
        return (max(self.step_entries, default=1) - 1).bit_length()

    @cached_property
    def repeats(self) -> int:
        return math.prod(self.sizes[node] for node in self.cutset)

    @cached_property
    def entries(self) -> int:
        return sum(self.step_entries) * self.repeats

    @property
    def is_large(self) -> bool:
        return self.entries > _NUMPY_ENTRIES

    @property
    def is_wide(self) -> bool:
        """Whether threads do better to share each table than to take a task each."""
        return self.width > _CACHED_TABLE

    @property
    def seconds(self) -> float:
        start = _SECONDS_A_NUMPY_ENTRY * min(self.entries, _NUMPY_ENTRIES)
        return max(start, _SECONDS_AN_ENTRY * self.entries) + _SECONDS_A_STEP * (1 + len(self.steps)) * self.repeats

    @property
    def late_nodes(self) -> set[int]:
        """The nodes that do not go before all their neighbours."""
        return set(self.cutset).union(*(scope for _, scope in self.steps))

    def without(self, node: int) -> "Order":
        steps = [(other, scope - {node} if node in scope else scope) for other, scope in self.steps if other != node]
        return replace(self, steps=steps, cutset=(*self.cutset, node))


def _entries(node: int, scope: Iterable[int], sizes: Sequence[int]) -> int:
    return (math.prod(map(sizes.__getitem__, scope), start=sizes[node]) + 1) // 2


def could_beat(seconds: float, nodes: int, edges: int) -> bool:
    """Each edge lies in the table of its earlier end, so the mean width is at least edges / nodes."""
    mean_width = edges / max(nodes, 1)
    return mean_width <= MAX_WIDTH and nodes * (_SECONDS_A_STEP + _SECONDS_AN_ENTRY * 2**mean_width) < seconds


def find_order(
    graph: Graph,
    sizes: Sequence[int],
    seconds_to_beat: float,
    first: Iterable[int] = (),
    cutset: Collection[int] | None = None,
) -> Order | None:
    """Return the best order found that begins with `first`. The search is seeded, and uses up `graph`.

    It chooses its own cutset, unless it is given one.
    """
    for node in cutset or ():
        for neighbour in graph.pop(node):
            graph[neighbour].remove(node)
    opening = _follow(graph, sizes, first)
    if opening is None or (easy := _follow(graph, sizes, _low_degree_nodes(graph))) is None:
        return None
    best, rng, spent, has_greedy_order = None, random.Random(0), 0.0, False
    for attempt in range(_MAX_TRIES):
        goal = min(seconds_to_beat, best.seconds if best else math.inf)
        is_by_fill = attempt > 1 and attempt % 4 > 0
        # Least fill is slow, and seldom far ahead of least degree.
        if is_by_fill and len(graph) > _LARGE_GRAPH and not has_greedy_order:
            continue
        spent += len(graph) * _SECONDS_TO_ORDER_A_NODE
        # Search for a tenth of the time at stake; and briefly, where no order seems to exist.
        is_over = spent > min(goal / 10, 20.0) if best else attempt > 2 and spent > min(goal / 10, 0.5)
        if attempt > 1 and (not graph or is_over or spent > goal):
            break
        copy = {node: set(neighbours) for node, neighbours in graph.items()}
        if attempt == 1:
            steps = _follow(copy, sizes, _least_degree(copy, sizes))
            has_greedy_order = steps is not None
        else:
            nodes = _least_fill(copy, rng) if is_by_fill else sweep_order(graph, rng)
            steps = _follow(copy, sizes, nodes, goal / _SECONDS_AN_ENTRY)
        if steps is not None and (order := Order(opening + easy + steps, sizes, tuple(cutset or ()))).seconds < goal:
            best = order
    if best is None or (cutset is not None and best.width <= _LARGEST_TABLE + 1):
        return best
    return _with_cutset(best)


def _follow(graph: Graph, sizes: Sequence[int], nodes: Iterable[int], most: float = math.inf) -> list[Step] | None:
    """Eliminate these nodes from the graph, or give up at one whose table has too many entries."""
    steps, most = [], min(most, 1 << MAX_WIDTH)
    for node in nodes:
        scope = frozenset(graph.pop(node))
        if len(scope) > MAX_WIDTH or _entries(node, scope, sizes) > most:
            return None
        for neighbour in scope:
            others = graph[neighbour]
            others |= scope
            others -= {node, neighbour}
        steps.append((node, scope))
    return steps


def _low_degree_nodes(graph: Graph) -> Iterator[int]:
    """Yield nodes with two neighbours at most, as the graph shrinks. They make no order wider."""
    waiting = sorted(graph, reverse=True)
    while waiting:
        if (node := waiting.pop()) in graph and len(graph[node]) <= 2:
            waiting += sorted(graph[node])
            yield node


def _least_degree(graph: Graph, sizes: Sequence[int]) -> Iterator[int]:
    """Yield the node that has the smallest table, as the graph shrinks."""

    def rank(node: int) -> tuple[float, int]:
        return _entries(node, graph[node], sizes) if len(graph[node]) <= MAX_WIDTH else math.inf, node

    heap = sorted(map(rank, graph))
    while graph:
        entry = heapq.heappop(heap)
        if (node := entry[1]) in graph and rank(node) == entry:
            scope = graph[node]
            yield node
            for other in scope:
                heapq.heappush(heap, rank(other))


def _least_fill(graph: Graph, rng: random.Random) -> Iterator[int]:
    """Yield the node whose elimination adds the fewest edges, as the graph shrinks."""
    tie_breaks = {node: rng.random() for node in graph}

    def rank(node: int) -> tuple[float, float, int]:
        scope = graph[node]
        if len(scope) > MAX_WIDTH:
            return math.inf, 0.0, node
        return sum(len(scope) - 1 - len(scope & graph[other]) for other in scope), tie_breaks[node], node

    ranks = {node: rank(node) for node in graph}
    heap = sorted(ranks.values())
    while graph:
        entry = heapq.heappop(heap)
        if (node := entry[2]) not in graph or ranks[node] != entry:
            continue
        affected = set(scope := graph[node])
        for one in scope if len(scope) <= MAX_WIDTH else ():
            affected.update(*(graph[one] & graph[other] for other in scope - graph[one] if other > one))
        yield node
        for other in affected - {node}:
            ranks[other] = rank(other)
            heapq.heappush(heap, ranks[other])


def sweep_order(graph: Graph, rng: random.Random) -> list[int]:
    """Cross each component breadth first from one of its far ends. On lattices this beats greedy orders by far."""
    nodes: dict[int, None] = {}
    for node in rng.sample(sorted(graph), len(graph)):
        if node not in nodes:
            nodes |= dict.fromkeys(_breadth_first(graph, _breadth_first(graph, node)[-1]))
    return list(nodes)


def _breadth_first(graph: Graph, start: int) -> list[int]:
    found, seen = [start], {start}
    for node in found:
        found += sorted(graph[node] - seen, key=lambda other: (len(graph[other]), other))
        seen |= graph[node]
    return found


def _with_cutset(order: Order) -> Order:
    """Fix the nodes that the largest tables share: until those fit in memory, and then while it costs little."""
    affordable = _CHEAP_CUTS * order.seconds
    while order.is_wide and order.repeats < 1 << MAX_WIDTH:
        loads: Counter[int] = Counter()
        least = max(order.step_entries) >> _NEGLIGIBLE_WIDTH
        for (_, scope), entries in zip(order.steps, order.step_entries, strict=True):
            if entries >= least:
                loads.update(dict.fromkeys(scope, entries))
        if not loads:
            break
        smaller = order.without(max(sorted(loads), key=loads.__getitem__))
        if order.width > _LARGEST_TABLE:
            affordable = _CHEAP_CUTS * smaller.seconds
        elif smaller.seconds > affordable:
            break
        order = smaller
    return order
