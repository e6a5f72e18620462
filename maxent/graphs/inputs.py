"""Check the graphs and the row weights that users give."""

from typing import Any

import networkx as nx
import numpy as np

from maxent.errors import listing
from maxent.matrices import Array
from maxent.tables import frames
from maxent.tables.numbers import as_weights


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


def read_weights(weights: Any, rows: Any, what: str) -> Array:
    """From a column name, an array, or None for equal weights."""
    if not len(rows):
        raise ValueError("There are no rows to fit.")
    if weights is None:
        return np.ones(len(rows))
    if frames.is_frame(rows) and np.isscalar(weights):
        weights = frames.column(rows, weights)
    return as_weights(weights, len(rows), what, frames.index_of(rows))
