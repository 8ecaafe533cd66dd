"""Finds an order of elimination with small tables, and nodes to fix where they would still be too large."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Graph = dict[int, set[int]]
# A node, and the neighbours that it has when it goes.
Step = tuple[int, frozenset[int]]

MAX_WIDTH = 44
# A table over more nodes takes too much memory, and one over fewer than the second stays in the cache.
_LARGEST_TABLE, _CACHED_TABLE = 25, 17
_CHEAP_CUTS = 1.3
_SECONDS_AN_ENTRY, _SECONDS_A_STEP = 4e-8, 5e-5
_SECONDS_TO_ORDER_A_NODE, _MAX_TRIES = 3e-4, 40
_LARGE_GRAPH = 1000


@dataclass(frozen=True)
class Order:
    steps: list[Step]
    # Each state of these nodes is a task of its own.
    cutset: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return max((len(scope) for _, scope in self.steps), default=0)

    @property
    def entries(self) -> int:
        return sum(1 << len(scope) for _, scope in self.steps) << len(self.cutset)

    @property
    def seconds(self) -> float:
        return _SECONDS_AN_ENTRY * self.entries + _SECONDS_A_STEP * (1 + len(self.steps) << len(self.cutset))

    @property
    def late_nodes(self) -> set[int]:
        """The nodes that do not go before all their neighbours."""
        return set(self.cutset).union(*(scope for _, scope in self.steps))

    def without(self, node: int) -> "Order":
        steps = [(other, scope - {node} if node in scope else scope) for other, scope in self.steps if other != node]
        return Order(steps, (*self.cutset, node))


def could_beat(seconds: float, nodes: int, edges: int) -> bool:
    """Each edge lies in the table of its earlier end, so the mean width is at least edges / nodes."""
    mean_width = edges / max(nodes, 1)
    return mean_width <= MAX_WIDTH and nodes * (_SECONDS_A_STEP + _SECONDS_AN_ENTRY * 2**mean_width) < seconds


def find_order(graph: Graph, first: Iterable[int], seconds_to_beat: float) -> Order | None:
    """Return the best order found that begins with `first`. The search is seeded, and uses up `graph`."""
    opening = _follow(graph, first)
    if opening is None:
        return None
    opening += _follow(graph, _low_degree_nodes(graph)) or []
    best, rng = None, random.Random(0)
    # Least fill is slow, and seldom far ahead of least degree.
    sweeps_only = len(graph) > _LARGE_GRAPH and _follow(copy := _copied(graph), _least_degree(copy)) is None
    for attempt in range(0, _MAX_TRIES, 4 if sweeps_only else 1):
        goal = min(seconds_to_beat, best.seconds if best else math.inf)
        spent = attempt * len(graph) * _SECONDS_TO_ORDER_A_NODE
        # Search for a tenth of the time at stake; and briefly, where no order seems to exist.
        if attempt >= 2 and (not graph or spent > min(goal / 10, 20.0 if best else 0.5)):
            break
        copy = _copied(graph)
        nodes = _least_fill(copy, rng) if attempt % 4 else _sweep(graph, rng)
        steps = _follow(copy, nodes, min(MAX_WIDTH, math.log2(goal / _SECONDS_AN_ENTRY)))
        if steps is not None and (order := Order(opening + steps)).seconds < goal:
            best = order
    return None if best is None else _with_cutset(best)


def _follow(graph: Graph, nodes: Iterable[int], widest: float = MAX_WIDTH) -> list[Step] | None:
    """Eliminate these nodes from the graph, or give up at one that has too many neighbours."""
    steps = []
    for node in nodes:
        scope = frozenset(graph.pop(node))
        if len(scope) > widest:
            return None
        for neighbour in scope:
            graph[neighbour] |= scope
            graph[neighbour] -= {node, neighbour}
        steps.append((node, scope))
    return steps


def _low_degree_nodes(graph: Graph) -> Iterator[int]:
    """Yield nodes with two neighbours at most, as the graph shrinks. They make no order wider."""
    waiting = sorted(graph, reverse=True)
    while waiting:
        if (node := waiting.pop()) in graph and len(graph[node]) <= 2:
            waiting += sorted(graph[node])
            yield node


def _copied(graph: Graph) -> Graph:
    return {node: set(neighbours) for node, neighbours in graph.items()}


def _least_degree(graph: Graph) -> Iterator[int]:
    heap = sorted((len(scope), node) for node, scope in graph.items())
    while graph:
        degree, node = heapq.heappop(heap)
        if node in graph and len(scope := graph[node]) == degree:
            yield node
            for other in scope:
                heapq.heappush(heap, (len(graph[other]), other))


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


def _sweep(graph: Graph, rng: random.Random) -> list[int]:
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
    while order.width > _CACHED_TABLE and len(order.cutset) < MAX_WIDTH:
        loads: Counter[int] = Counter()
        for _, scope in order.steps:
            loads.update(dict.fromkeys(scope, 1 << len(scope)))
        smaller = order.without(max(sorted(loads), key=loads.__getitem__))
        if order.width > _LARGEST_TABLE:
            affordable = _CHEAP_CUTS * smaller.seconds
        elif smaller.seconds > affordable:
            break
        order = smaller
    return order
