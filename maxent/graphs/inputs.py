"""Check a graph that a user gave."""

from typing import Any

import networkx as nx

from maxent.errors import listing


def require_simple(graph: Any) -> None:
    if not isinstance(graph, nx.Graph):
        raise TypeError(f"graph must be a networkx graph, not {type(graph).__name__}.")
    if graph.is_multigraph():
        raise ValueError(
            "The graph is a multigraph, but the model has at most one edge for a pair of nodes. "
            "Merge parallel edges with networkx.Graph(graph) or networkx.DiGraph(graph)."
        )
    if loops := list(nx.nodes_with_selfloops(graph)):
        raise ValueError(
            f"The graph has self-loops, at {listing(map(repr, loops))}, which the model cannot "
            "have. Remove them with graph.remove_edges_from(networkx.selfloop_edges(graph))."
        )
