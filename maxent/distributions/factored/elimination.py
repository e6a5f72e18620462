"""Choose the order in which to sum out the variables. It sets the size of every table."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import networkx as nx
from networkx.algorithms.approximation import treewidth_min_fill_in

from maxent.distributions.factored.variables import MOST_CELLS, Scope, Variables
from maxent.errors import listing

# Tables this small, on average, cost less than the calls that handle them.
_NEGLIGIBLE_CELLS = 32
# networkx's least-fill search takes cubic time.
_LEAST_FILL_NODES = 300
_LEAST_FILL_EDGES = 1500


@dataclass(frozen=True)
class Group:
    """A clique: the variables that are summed out in it, and those it shares with its parent."""

    own: Scope
    separator: Scope
    parent: int
    """-1 for the root, which comes last."""

    @property
    def variables(self) -> Scope:
        return self.own + self.separator


class Elimination:
    """An order, and for each variable its neighbours at the time when it is summed out."""

    def __init__(self, graph: Any, sizes: Sequence[int], order: Sequence[int]) -> None:
        self.sizes = sizes
        self.order = order
        self.rank = rank = {variable: place for place, variable in enumerate(order)}
        later = {v: {u for u in graph[v] if rank[u] > rank[v]} for v in order}
        self._separators = {}
        for variable in order:
            self._separators[variable] = separator = self.sort(later.pop(variable))
            if separator:
                later[separator[0]].update(separator[1:])
        self.cliques = self.grouped(0)
        self.cells = sum(self.size(clique.variables) for clique in self.cliques)

    def sort(self, variables: Iterable[int]) -> Scope:
        """The order of the axes in every table, so that none needs transposing."""
        return tuple(sorted(variables, key=self.rank.__getitem__))

    def size(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def grouped(self, small: int) -> list[Group]:
        """The cliques, children first, joined to their parents up to `small` cells."""
        own = {variable: [variable] for variable in self.order}
        cells = {v: self.size((v, *separator)) for v, separator in self._separators.items()}
        parents = {v: separator[0] for v, separator in self._separators.items() if separator}
        # Independent parts hang from one another by empty separators.
        roots = [variable for variable in self.order if variable not in parents]
        parents.update(pairwise(roots))
        for variable in self.order[:-1]:
            parent = parents[variable]
            joined = self.size(own[variable]) * cells[parent]
            if joined <= max(small, cells[variable]):
                own[parent] += own.pop(variable)
                cells[parent] = joined
        home = {v: number for number, members in enumerate(own.values()) for v in members}
        return [
            Group(self.sort(members), self._separators[v], home[parents[v]] if v in parents else -1)
            for v, members in own.items()
        ]


def eliminate(variables: Variables, scopes: Iterable[Scope]) -> Elimination:
    """The order with the smallest tables. Refuses a model whose tables would be too large."""
    sizes = variables.sizes
    graph = nx.empty_graph(len(variables.sizes))
    for scope in scopes:
        if math.prod(variables.shape(scope)) > MOST_CELLS:
            raise too_large(variables, scope)
        graph.add_edges_from(combinations(scope, 2))
    tried = []
    for order in _orders(graph, sizes):
        tried.append(Elimination(graph, sizes, order))
        if tried[-1].cells <= _NEGLIGIBLE_CELLS * len(sizes) or _adds_no_edge(graph, tried[-1]):
            break
    best = min(tried, key=lambda elimination: elimination.cells)
    if best.cells > MOST_CELLS:
        raise too_large(variables, max((c.variables for c in best.cliques), key=best.size))
    return best


def too_large(variables: Variables, clique: Scope) -> ValueError:
    names = listing((repr(variables.names[v]) for v in sorted(clique)), 12)
    power = sum(map(math.log2, variables.shape(clique)))
    return ValueError(
        f"The model's tables would pass the limit of {MOST_CELLS:,} cells in all. Its largest "
        f"clique has {len(clique):,} variables and 2^{power:.4g} cells: {names}. Link fewer of "
        "them, or give them fewer values."
    )


def _adds_no_edge(graph: Any, elimination: Elimination) -> bool:
    pairs = (
        math.comb(len(c.variables), 2) - math.comb(len(c.separator), 2) for c in elimination.cliques
    )
    return bool(sum(pairs) == graph.number_of_edges())


def _orders(graph: Any, sizes: Sequence[int]) -> Iterator[list[int]]:
    """No heuristic wins everywhere: a sweep suits a grid, and a greedy rule suits a tangle."""
    yield _smallest_table_first(graph, sizes)
    yield list(graph)
    yield list(nx.utils.reverse_cuthill_mckee_ordering(graph))
    if len(graph) <= _LEAST_FILL_NODES and graph.number_of_edges() <= _LEAST_FILL_EDGES:
        bags = nx.dfs_preorder_nodes(treewidth_min_fill_in(graph)[1])
        yield list(dict.fromkeys(v for bag in bags for v in sorted(bag)))[::-1]


def _smallest_table_first(graph: Any, sizes: Sequence[int]) -> list[int]:
    """Unlike networkx's rules, this one counts each variable's values."""
    neighbours = {variable: set(graph[variable]) for variable in graph}
    bits = [math.log2(size) for size in sizes]
    weight = {v: bits[v] + sum(bits[u] for u in others) for v, others in neighbours.items()}
    heap = sorted((bit, variable) for variable, bit in weight.items())
    order = []
    while heap:
        least, variable = heapq.heappop(heap)
        if variable not in neighbours or least != weight[variable]:
            continue
        if least > math.log2(MOST_CELLS):
            break
        order.append(variable)
        others = neighbours.pop(variable)
        for other in others:
            new = others - neighbours[other] - {other}
            neighbours[other] |= new
            neighbours[other].remove(variable)
            weight[other] += sum(bits[u] for u in new) - bits[variable]
            heapq.heappush(heap, (weight[other], other))
    return order + sorted(neighbours, key=weight.__getitem__)
