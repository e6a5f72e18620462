"""The random graph of greatest entropy with given expected degrees."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import expit

from maxent.core.fit import fit
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.data.levels import lookalike
from maxent.data.series import is_a
from maxent.distributions.information import in_base
from maxent.graphs.degrees import Classes, Forcing, find_forcing
from maxent.graphs.inputs import require_simple
from maxent.graphs.pairs import Pairs
from maxent.linalg import Array, parallel
from maxent.typing import Seed

# Nodes whose parameters are this close are drawn together, so most candidate edges are kept.
_BUCKET_WIDTH = 0.25


@dataclass(frozen=True, repr=False, eq=False)
class GraphEnsemble:
    """The result of `graph_ensemble`. Each edge is present independently of the others.

    Attributes
    ----------
    report : Report
        A row for each class of nodes with equal degrees, or two in a directed graph. The log-odds
        of an edge that is not forced are the sum of the β at its ends. β is −inf for a degree of
        0, and inf for a node that is linked to every possible partner that has an edge.
    """

    _nodes: list[Any]
    _classes: Classes
    _forcing: Forcing
    _beta: Array
    """(2, classes): as a sender, and as a receiver."""
    _entropy: float
    report: Report

    @cached_property
    def _class_of(self) -> dict[Any, int]:
        return dict(zip(self._nodes, self._classes.of_node.tolist(), strict=True))

    def _chance(self, senders: Any, receivers: Any) -> Any:
        sending = self._forcing.parts[0, senders]
        receiving = self._forcing.parts[1, receivers]
        free = expit(self._beta[0, senders] + self._beta[1, receivers])
        return np.where(sending == receiving, free, self._forcing.linked[sending, receiving])

    def edge_probability(self, u: Hashable, v: Hashable) -> float:
        """The probability of the edge from u to v. It is exactly 0 or 1 where it is forced.

        Parameters
        ----------
        u : label
        v : label

        Returns
        -------
        float
        """
        for node in u, v:
            if node not in self._class_of:
                raise ValueError(f"The graph has no node {node!r}.{lookalike(node, self._nodes)}")
        return 0.0 if u == v else float(self._chance(self._class_of[u], self._class_of[v]))

    def _by_node(self, by_class: Array) -> dict[Any, float]:
        return dict(zip(self._nodes, by_class[self._classes.of_node].tolist(), strict=True))

    @property
    def _achieved(self) -> Array:
        return self.report.achieved.reshape(-1, len(self._classes))

    @cached_property
    def expected_degrees(self) -> dict[Hashable, float]:
        """By node. In a directed graph it is in-degree plus out-degree, as in networkx."""
        return self._by_node(self._achieved.sum(axis=0))

    @cached_property
    def expected_out_degrees(self) -> dict[Hashable, float]:
        """By node. In an undirected graph, the same as `expected_degrees`."""
        return self._by_node(self._achieved[0])

    @cached_property
    def expected_in_degrees(self) -> dict[Hashable, float]:
        """By node. In an undirected graph, the same as `expected_degrees`."""
        return self._by_node(self._achieved[-1])

    def entropy(self, base: float | None = None) -> float:
        """The entropy of the whole random graph, in nats by default.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        return in_base(self._entropy, base)

    def _buckets(self, side: int) -> tuple[Array, Array, Array, Array]:
        """The nodes by bucket, and each bucket's start, size and class of greatest β."""
        beta = self._beta[side]
        of_node = self._classes.of_node
        keys = np.array([self._forcing.parts[side], beta // _BUCKET_WIDTH])
        bucket = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        greatest = np.lexsort([beta, bucket])[np.cumsum(np.bincount(bucket)) - 1]
        sizes = np.bincount(bucket[of_node])
        return np.argsort(bucket[of_node], kind="stable"), np.cumsum(sizes) - sizes, sizes, greatest

    def _draw_edges(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw candidates at the greatest chance in each pair of buckets, then thin them."""
        senders, row_starts, heights, top_senders = self._buckets(0)
        receivers, column_starts, widths, top_receivers = self._buckets(1)
        bounds = self._chance(top_senders[:, None], top_receivers).ravel()
        cells = np.outer(heights, widths).ravel()
        is_dense = bounds > 0.5
        # A Poisson number of darts hits each cell independently, with the bound's probability.
        darts = np.where(is_dense, cells, rng.poisson(-cells * np.log1p(-bounds * ~is_dense)))
        bounds[is_dense] = 1
        block = np.repeat(np.arange(len(cells)), darts)
        in_turn = np.arange(len(block)) - (np.cumsum(darts) - darts)[block]
        cell = np.where(is_dense[block], in_turn, rng.integers(cells[block]))
        row, column = np.divmod(block, len(widths))
        down, across = np.divmod(cell, widths[column])
        u = senders[row_starts[row] + down]
        v = receivers[column_starts[column] + across]
        valid = np.flatnonzero(u != v if self._classes.is_directed else u < v)
        valid = valid[np.unique(u[valid] * len(senders) + v[valid], return_index=True)[1]]
        u = u[valid]
        v = v[valid]
        of_node = self._classes.of_node
        kept = rng.random(len(u)) * bounds[block[valid]] < self._chance(of_node[u], of_node[v])
        return u[kept], v[kept]

    def sample(self, rng: Seed | None = None) -> nx.Graph:
        """Draw a networkx graph on the same nodes, in time proportional to its size.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        networkx graph
        """
        graph = nx.DiGraph() if self._classes.is_directed else nx.Graph()
        nodes = self._nodes
        graph.add_nodes_from(nodes)
        if (sides := self._classes.sides) is not None:
            for node, side in zip(nodes, sides[self._classes.of_node].tolist(), strict=True):
                graph.nodes[node]["bipartite"] = self._classes.side_names[side]
        ends = (end.tolist() for end in self._draw_edges(np.random.default_rng(rng)))
        graph.add_edges_from((nodes[u], nodes[v]) for u, v in zip(*ends, strict=True))
        return graph

    def __repr__(self) -> str:
        return f"GraphEnsemble on {len(self._nodes):,} nodes\n{self.report!r}"


def graph_ensemble(
    graph: nx.Graph, *, solver: str = "newton", tol: float = TOL, max_iter: int = MAX_ITER
) -> GraphEnsemble:
    """Fit the random graph of greatest entropy whose expected degrees are those of a graph.

    Parameters
    ----------
    graph : networkx.Graph or networkx.DiGraph
        With no self-loops. A degree counts edges; weights play no part. If every node has a
        `bipartite` attribute, and it has two values, only nodes on different sides are linked.
    solver : {"newton", "scipy"}
    tol : float
        The largest error allowed in a node's expected degree.
    max_iter : int

    Returns
    -------
    GraphEnsemble

    Examples
    --------
    >>> import networkx as nx
    >>> round(me.graph_ensemble(nx.cycle_graph(5)).edge_probability(0, 2), 3)
    0.5

    References
    ----------
    Park and Newman (2004). Statistical mechanics of networks. Physical Review E 70.
    """
    options = Options(solver, tol, max_iter)
    require_simple(graph)
    if not len(graph):
        raise ValueError("The graph has no nodes.")
    _refuse_blank_nodes(graph)
    _refuse_weightless(graph)
    classes = Classes.of(graph)
    forcing = find_forcing(graph, classes)
    with parallel():
        loss = Pairs(classes, forcing)
        solution = fit(Problem(loss, Penalty.none(loss.size)), options)
    point = solution.point
    columns = {"nodes": np.resize(classes.counts, loss.size)}
    shown = _with_infinities(classes, solution.report.beta)
    report = replace(solution.report, names=_names(classes), beta=shown, columns=columns)
    beta = point.beta[loss.coordinates]
    return GraphEnsemble(list(graph), classes, forcing, beta, loss.entropy(point.loss), report)


def _refuse_weightless(graph: nx.Graph) -> None:
    """A table of all pairs, read as a list of edges, gives the unlinked ones 0 or NaN."""
    # Most graphs' edges have no attributes, which is far quicker to see than their weights.
    if not any(any(others.values()) for _, others in graph.adjacency()):
        return
    for u, v, weight in graph.edges(data="weight"):
        if _is_blank(weight) or weight == 0:
            found = "a missing weight" if _is_blank(weight) else "a weight of 0"
            raise ValueError(
                f"The edge ({u!r}, {v!r}) has {found}, but would count in a degree like any "
                "other. Remove such edges or, if they are links, remove their weights."
            )


def _refuse_blank_nodes(graph: nx.Graph) -> None:
    """Each empty cell in a list of edges becomes a node, or they all become one hub."""
    for node in filter(_is_blank, graph):
        raise ValueError(
            f"The graph has a node whose label is missing ({node!r}). Drop the rows with an empty "
            "cell from the list of edges, and add any unlinked nodes with graph.add_nodes_from."
        )


def _is_blank(value: object) -> bool:
    """NaN, NaT or NA. None is what networkx gives for an attribute that was never set."""
    if value is None or type(value) in (int, str, tuple):
        return False
    return is_a(value, "pandas.api.typing", "NAType") or bool(value != value)


def _names(classes: Classes) -> list[str]:
    sent, received = classes.degrees.tolist()
    places = [""] * len(classes)
    if classes.sides is not None:
        places = [f" on side {classes.side_names[side]}" for side in classes.sides]
    if not classes.is_directed:
        return [f"degree {degree}{place}" for degree, place in zip(sent, places, strict=True)]
    rows = list(zip(sent, received, places, strict=True))
    return [f"{end}-degree at out={k}, in={j}{at}" for end in ("out", "in") for k, j, at in rows]


def _with_infinities(classes: Classes, beta: Array) -> Array:
    """−inf for a node with no edge, and inf for one linked to every partner that has any."""
    sent, received = classes.degrees
    most = np.concatenate([classes.partners(received > 0), classes.partners(sent > 0)])
    degrees = classes.degrees.ravel()[: len(beta)]
    return np.where(degrees == 0, -np.inf, np.where(degrees == most[: len(beta)], np.inf, beta))
