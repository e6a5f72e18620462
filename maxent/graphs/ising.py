"""Pairwise models of binary variables."""

import operator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from maxent.core.options import MAX_ITER, TOL
from maxent.data import frames
from maxent.data.columns import missing_error, missing_rows
from maxent.data.levels import lookalike, plain
from maxent.data.numbers import as_numbers
from maxent.distributions.distribution import read_only
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.product import Product
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.distributions.solve import solve
from maxent.distributions.uncertainty.observations import observed
from maxent.distributions.uncertainty.sources import Request, Source
from maxent.errors import listing
from maxent.graphs.inputs import require_simple
from maxent.graphs.limits import SpinFace
from maxent.linalg import Array

_ON_A_BOUNDARY = (
    "The samples rule some states out, so some fields or couplings are infinite; beta gives the "
    "formula on the other states. Pass sigma= for finite ones."
)


@dataclass(frozen=True, repr=False, eq=False)
class Ising(FactoredDistribution):
    """The result of `ising`: P(s) ∝ exp(h·s + Σ_{i<j} J_ij·s_i·s_j), ordered as `variables`."""

    _pairs: list[tuple[int, int]]
    _packed: Array
    """The samples, a bit for each spin and a row for each variable."""
    _weights: Array

    def _sources(self, request: Request) -> list[Source]:
        codes = np.unpackbits(self._packed, axis=1, count=len(self._weights))
        return [observed(self, codes, self._weights), *super()._sources(request)]

    @cached_property
    def _parameters(self) -> Array:
        """The fields and then the couplings of `_pairs`, infinite where they diverge."""
        if self.report.direction is None:
            return self.beta
        face = SpinFace(self._tree, self._possible(), self._variables.levels[0], self._pairs)
        with np.errstate(all="ignore"):
            return read_only(face.limit(self.beta, self.report.direction))

    @property
    def fields(self) -> Array:
        """h. It is −inf or inf for a variable that is constant in the samples."""
        return self._parameters[: len(self._variables.names)]

    @property
    def couplings(self) -> Array:
        """J: symmetric, and 0 on the diagonal and wherever the graph has no edge.

        It is −inf or inf for a pair that never shows one of its four states.
        """
        count, (first, second) = len(self.fields), np.array(self._pairs, int).reshape(-1, 2).T
        matrix = np.zeros((count, count))
        matrix[first, second] = matrix[second, first] = self._parameters[count:]
        return read_only(matrix)

    @cached_property
    def graph(self) -> Any:
        """A frozen networkx graph, with a `field` on each node and a `coupling` on each edge."""
        names, graph, beta = self.variables, nx.Graph(), self._parameters.tolist()
        graph.add_nodes_from((name, {"field": h}) for name, h in zip(names, beta, strict=False))
        for (i, j), coupling in zip(self._pairs, beta[len(names) :], strict=True):
            graph.add_edge(names[i], names[j], coupling=coupling)
        return nx.freeze(graph)


def ising(
    samples: Any,
    *,
    graph: Any = None,
    weights: Any = None,
    sigma: float | None = None,
    solver: str = "newton",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Ising:
    """Fit the distribution of greatest entropy with the samples' means and pair products.

    Parameters
    ----------
    samples : (n, d) array or frame
        All 0 and 1 (or booleans), or all −1 and 1. The parameters are in that coding.
    graph : networkx.Graph, optional
        The pairs to match; by default, all. Its nodes are a frame's column names, or an array's
        positions. An array under a graph with other labels has its columns in the nodes' order.
    weights : column name or array, optional
        How often each row occurs.
    sigma : float, optional
        Treat each mean as a measurement with this standard error, which keeps every parameter
        finite.
    solver, tol, max_iter
        As in `solve`.
    """
    if graph is not None:
        require_simple(graph)
        if graph.is_directed():
            raise ValueError("Couplings are symmetric, so pass graph.to_undirected().")
    names, spins = _read_spins(samples, graph, weights)
    shares = Points(samples if frames.is_frame(samples) else spins).weights(weights, "weights")
    support = Product(dict.fromkeys(names, _coding(spins, names)))
    if graph is None:
        eliminate(support.variables, [tuple(range(len(names)))])  # refuses before listing pairs
        pairs = list(combinations(range(len(names)), 2))
    else:
        number = support.variables.numbers
        ends = ((number[u], number[v]) for u, v in graph.edges)
        pairs = sorted((min(pair), max(pair)) for pair in ends)
        eliminate(support.variables, pairs)

    def moment(r: Any, values: Array, *columns: int) -> Moment:
        over = [names[column] for column in columns]
        # Summed like the weights themselves, so that the mean of a constant is exact.
        mean = (shares * values).sum() / total
        return Moment(r, mean, over=over, sigma=sigma, name=" × ".join(map(str, over)))

    total, spins = shares.sum(), np.ascontiguousarray(spins.T, np.int8)
    moments = [moment(operator.pos, column, i) for i, column in enumerate(spins)]
    moments += [moment(operator.mul, spins[i] * spins[j], i, j) for i, j in pairs]
    fitted = solve(support, moments, solver=solver, tol=tol, max_iter=max_iter)
    if fitted.report.status == "boundary":
        fitted = replace(fitted, report=replace(fitted.report, notes=(_ON_A_BOUNDARY,)))
    parts = (getattr(fitted, field.name) for field in fields(fitted))
    kept = np.broadcast_to(1.0, len(shares)) if weights is None else shares.copy()
    return Ising(*parts, pairs, np.packbits(spins > 0, axis=1), kept)  # type: ignore[call-arg]


def _read_spins(samples: Any, graph: Any, weights: Any) -> tuple[list[Any], Array]:
    if frames.is_frame(samples):
        names = frames.column_names(samples)
        names = [name for name in names if not (np.isscalar(weights) and name == weights)]
        if missing := missing_rows(samples, names):
            raise missing_error(missing)
        columns = [as_numbers(samples[name], f"Column {name!r}") for name in names]
        spins = np.array(columns).T
    else:
        spins = as_numbers(samples, "samples")
        names = list(range(spins.shape[1])) if spins.ndim == 2 else []
        if graph is not None and len(graph) == len(names) and set(graph) != set(names):
            names = _nodes_as_columns(graph)
    if not names:
        raise ValueError(f"samples needs a column for each variable, not shape {spins.shape}.")
    if graph is not None and set(graph) != set(names):
        if not frames.is_frame(samples):
            raise ValueError(
                f"The graph has {len(graph)} nodes, but there are {len(names)} columns."
            )
        if strays := [node for node in graph if node not in names]:
            raise ValueError(
                f"The graph's nodes {listing(map(repr, strays))} are not columns of the samples."
                f"{lookalike(strays[0], names)} Rename them with networkx.relabel_nodes."
            )
        absent = listing(repr(name) for name in names if name not in graph)
        raise ValueError(
            f"The columns {absent} are not in the graph. Drop them, or add them to it."
        )
    return names, spins


def _nodes_as_columns(graph: Any) -> list[Any]:
    """A graph made from edges lists its nodes as it met them, which says nothing of columns."""
    nodes = list(graph)
    if all(isinstance(node, int | np.integer) for node in nodes) and nodes != sorted(nodes):
        raise ValueError(
            f"The graph lists its nodes as {listing(nodes)}, so the array's columns could be in "
            "that order or in the order of the numbers. Pass a frame with a column for each node."
        )
    return nodes


def _coding(spins: Array, names: list[Any]) -> list[int]:
    low = -1 if (spins == -1).any() else 0
    if (wrong := (spins != low) & (spins != 1)).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"Column {names[column]!r} holds {plain(spins[row, column])!r} in row {row}. The "
            "samples must be all 0 and 1, or all −1 and 1. For more values, use loglinear."
        )
    return [low, 1]
