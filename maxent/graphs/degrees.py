"""Classes of nodes with equal degrees, and the pairs that the degrees force.

A node sends and receives edges; in an undirected graph it does both along each of its edges.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data.levels import as_labels, encode, plain
from maxent.errors import listing
from maxent.linalg import Array

# Every pass visits each pair of classes.
MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Classes:
    of_node: Array
    counts: Array
    degrees: Array
    """(2, classes): what one node sends, and what it receives."""
    is_directed: bool
    sides: Array | None = None
    """In a bipartite graph, the side of each class: 0 or 1."""
    side_names: tuple[Any, ...] = ()

    @classmethod
    def of(cls, graph: Any) -> "Classes":
        def degrees(adjacency: Any) -> Array:
            return np.fromiter((len(others) for _, others in adjacency), np.intp, len(graph))

        sent = received = keys = degrees(graph.adjacency())
        if graph.is_directed():
            received = degrees(graph.reverse(copy=False).adjacency())
            keys = sent * (received.max() + 1) + received
        side_of_node, side_names = _read_sides(graph)
        if side_of_node is not None:
            keys = keys + side_of_node * (keys.max() + 1)
        of_node, distinct = encode(keys, "The degrees")
        if len(distinct) > MOST_CLASSES:
            raise ValueError(
                f"The graph has {len(distinct):,} classes of nodes with distinct degrees; the "
                f"limit is {MOST_CLASSES:,}. Fit a part of it, or its undirected version."
            )
        member = np.empty(len(distinct), np.intp)
        member[of_node] = np.arange(len(graph))
        both = np.array([sent[member], received[member]])
        sides = None if side_of_node is None else side_of_node[member]
        return cls(of_node, np.bincount(of_node), both, graph.is_directed(), sides, side_names)

    def partners(self, among: Array) -> Array:
        """How many of the nodes in these classes a node of each class may be linked to."""
        counts = self.counts * among
        if self.sides is None:
            return counts.sum() - among
        return np.bincount(self.sides, counts)[1 - self.sides]

    def __len__(self) -> int:
        return len(self.counts)


def _read_sides(graph: Any) -> tuple[Array | None, tuple[Any, ...]]:
    """Each node's side, and the sides' names, if every node has networkx's `bipartite`."""
    given = dict(graph.nodes(data="bipartite"))
    bare = [node for node, side in given.items() if side is None]
    if len(bare) == len(given):
        return None, ()
    if bare:
        # A projection that has gained nodes has edges within its one side.
        if any(given[u] is not None and given[u] == given[v] for u, v in graph.edges):
            return None, ()
        raise ValueError(
            f"Some nodes have the bipartite attribute, but not {listing(map(repr, bare))}. Give "
            "every node its side, or remove the attribute for the ordinary ensemble."
        )
    labels = as_labels(list(given.values()))
    sides, levels = encode(labels, "The nodes' bipartite attribute")
    names = tuple(map(plain, levels))
    # A projection onto one side keeps the attribute, and is an ordinary graph.
    if len(names) == 1:
        return None, ()
    remedy = "Correct the attribute, or remove it from the nodes for the ordinary ensemble."
    if len(names) > 2:
        shown = listing(map(repr, names))
        raise ValueError(f"The bipartite attribute must have two values, not {shown}. {remedy}")
    side_of = dict(zip(graph, sides.tolist(), strict=True))
    for u, v in graph.edges:
        if side_of[u] == side_of[v]:
            raise ValueError(
                f"The edge {(u, v)!r} joins two nodes with the same bipartite attribute. {remedy}"
            )
    return sides.astype(np.intp), names


@dataclass(frozen=True)
class Forcing:
    """A pair is left to chance if its sender and its receiver are in the same part."""

    parts: Array
    """(2, classes): the part of each class as a sender, and as a receiver."""
    linked: Array
    """For two different parts, whether all the pairs from one to the other are edges, or none."""


def find_forcing(graph: Any, classes: Classes) -> Forcing:
    """Exact, since it works in whole numbers."""
    if classes.sides is None and not _has_tight_cut(classes):
        parts = np.where(classes.degrees > 0, 0, [[1], [2]])
        return Forcing(parts, np.zeros((3, 3), bool))
    from scipy.sparse.csgraph import connected_components

    size = len(classes)
    counts = classes.counts
    class_of = dict(zip(graph, classes.of_node.tolist(), strict=True))
    receivers = np.fromiter((class_of[v] for _, others in graph.adjacency() for v in others), int)
    senders = np.repeat(classes.of_node, classes.degrees[0][classes.of_node])
    edges = sparse.csr_array((np.ones(len(senders), int), (senders, receivers)), (size, size))
    edges = edges.tocoo()
    row = edges.row
    column = edges.col
    has_room = np.ones((size, size), bool)
    np.fill_diagonal(has_room, counts > 1)
    if classes.sides is not None:
        has_room &= classes.sides[:, None] != classes.sides
    has_room[row, column] = edges.data < counts[row] * (counts[column] - (row == column))
    # The graph is a flow that meets the degrees. A pair can change only on a cycle that adds and
    # removes edges in turn.
    moves = sparse.block_array([[None, sparse.csr_array(has_room)], [edges.T > 0, None]])
    count, labels = connected_components(moves, connection="strong")
    parts = labels.reshape(2, size)
    linked = np.zeros((count, count), bool)
    linked[parts[0, row], parts[1, column]] = True
    np.fill_diagonal(linked, False)
    return Forcing(parts, linked)


def _has_tight_cut(classes: Classes) -> bool:
    """Whether some senders take all that the receivers can give: Fulkerson's inequalities.

    If none do, only nodes of degree 0 force anything, and the edges need not be read.
    """
    order = np.lexsort(classes.degrees[::-1])[::-1]
    sent, received = np.repeat(classes.degrees[:, order], classes.counts[order], axis=1)
    n = len(sent)
    senders = np.count_nonzero(sent)
    if ((received > 0) & (received == senders - (sent > 0))).any():
        return True
    # With the s greatest senders, a receiver takes at most s edges, or s − 1 if it is among them.
    supply = np.cumsum(n - np.cumsum(np.bincount(received, minlength=n)))
    inside = np.flatnonzero(received > np.arange(n))
    own = np.cumsum(np.bincount(inside, minlength=n) - np.bincount(received[inside], minlength=n))
    return bool((np.cumsum(sent) == supply - own)[: max(senders - 1, 0)].any())
