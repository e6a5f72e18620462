"""Check a graph that a user gave, and match it to the variables of some samples."""

from typing import Any

import networkx as nx
import numpy as np

from maxent.data import frames
from maxent.data.columns import missing_error, missing_rows
from maxent.data.levels import lookalike
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.variables import Variables
from maxent.errors import listing
from maxent.linalg import Array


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


def require_undirected(graph: Any) -> None:
    """For the graph of a pairwise model, which may be None."""
    if graph is None:
        return
    require_simple(graph)
    if graph.is_directed():
        raise ValueError("Couplings are symmetric, so pass graph.to_undirected().")


def frame_variables(samples: Any, weights: Any) -> list[Any]:
    """A frame's columns, less that of the weights. None of them may have a missing value."""
    names = frames.column_names(samples)
    names = [name for name in names if not (np.isscalar(weights) and name == weights)]
    if missing := missing_rows(samples, names):
        raise missing_error(missing)
    return names


def array_variables(shape: tuple[int, ...], graph: Any) -> list[Any]:
    """An array's columns are named by their positions, or by the nodes of a graph in order."""
    if len(shape) != 2 or not shape[1]:
        raise ValueError(f"samples needs a column for each variable, not shape {shape}.")
    positions = list(range(shape[1]))
    if graph is None or set(graph) == set(positions):
        return positions
    if len(graph) != len(positions):
        raise ValueError(f"The graph has {len(graph)} nodes, but there are {shape[1]} columns.")
    return _nodes_as_columns(graph)


def _nodes_as_columns(graph: Any) -> list[Any]:
    """A graph made from edges lists its nodes as it met them, which says nothing of columns."""
    nodes = list(graph)
    # An edge list in a file gives its numbers as text.
    are_numbers = all(isinstance(node, int | np.integer) or str(node).isdecimal() for node in nodes)
    if are_numbers and nodes != sorted(nodes, key=int):
        raise ValueError(
            f"The graph lists its nodes as {listing(nodes)}, so the array's columns could be in "
            "that order or in the order of the numbers. Pass a frame with a column for each node."
        )
    return nodes


def linked_pairs(variables: Variables, graph: Any) -> list[tuple[int, int]] | None:
    """The edges by the variables' numbers, in order. None stands for all pairs."""
    if graph is None:
        return None
    names = variables.names
    if strays := [node for node in graph if node not in variables.numbers]:
        raise ValueError(
            f"The graph's nodes {listing(map(repr, strays))} are not columns of the samples."
            f"{lookalike(strays[0], names)} Rename them with networkx.relabel_nodes."
        )
    if absent := listing(repr(name) for name in names if name not in graph):
        raise ValueError(
            f"The columns {absent} are not in the graph. Drop them, or add them to it."
        )
    ends = ((variables.numbers[u], variables.numbers[v]) for u, v in graph.edges)
    return sorted((min(pair), max(pair)) for pair in ends)


def link_matrix(sites: int, pairs: list[tuple[int, int]] | None) -> Array:
    if pairs is None:
        return ~np.eye(sites, dtype=bool)
    links = np.zeros((sites, sites), bool)
    links[tuple(np.array(pairs, int).reshape(-1, 2).T)] = True
    return links | links.T


def exact_cells(
    method: str, variables: Variables, pairs: list[tuple[int, int]] | None
) -> int | None:
    """The size of the junction tree, if the method comes to one. "exact" refuses a large one."""
    if method not in ("auto", "exact", "sampled", "pseudolikelihood"):
        raise ValueError(
            f"method must be 'auto', 'exact', 'sampled' or 'pseudolikelihood', not {method!r}."
        )
    if method not in ("auto", "exact"):
        return None
    scopes = [tuple(range(len(variables.names)))] if pairs is None else pairs
    try:
        return eliminate(variables, scopes).cells
    except ValueError as error:
        if method == "exact":
            raise ValueError(f"{error} Or use method='sampled'.") from None
        return None
