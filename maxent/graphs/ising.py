"""Pairwise models of binary variables."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from scipy import sparse

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data import frames
from maxent.data.labels import as_table
from maxent.data.levels import plain
from maxent.data.numbers import as_numbers
from maxent.distributions.distribution import read_only
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.product import Product
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.distributions.solve import solve
from maxent.distributions.uncertainty.observations import observed
from maxent.distributions.uncertainty.sources import Request, Source
from maxent.graphs import inputs
from maxent.graphs.limits import SpinFace
from maxent.graphs.pairwise.fitting import Method, fit_pairwise
from maxent.graphs.pairwise.model import PairwiseModel
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.ridge import require_one_sigma
from maxent.graphs.pairwise.space import Binary, require_room
from maxent.linalg import Array
from maxent.linalg.threads import parallel
from maxent.typing import ByRow, Data, Seed

_ON_A_BOUNDARY = (
    "The samples rule some states out, so some fields or couplings are infinite; beta gives the "
    "formula on the other states. Pass sigma= for finite ones."
)


class _Spins:
    """The parameters of an Ising model, however it was fitted."""

    if TYPE_CHECKING:

        @property
        def variables(self) -> list[Hashable]: ...
        @property
        def _parameters(self) -> Array: ...
        @property
        def _ends(self) -> Array: ...

    @property
    def fields(self) -> Array:
        """h. In an exact fit it is −inf or inf for a variable that is constant in the samples."""
        return self._parameters[: len(self.variables)]

    @property
    def couplings(self) -> Array:
        """J: symmetric, and 0 on the diagonal and wherever the graph has no edge.

        In an exact fit it is −inf or inf for a pair that never shows one of its four states.
        """
        count = len(self.fields)
        first, second = self._ends.T
        matrix = np.zeros((count, count))
        matrix[first, second] = matrix[second, first] = self._parameters[count:]
        return read_only(matrix)

    @cached_property
    def graph(self) -> nx.Graph:
        """A frozen networkx graph, with a `field` on each node and a `coupling` on each edge."""
        names = self.variables
        beta = self._parameters.tolist()
        graph = nx.Graph()
        graph.add_nodes_from((name, {"field": h}) for name, h in zip(names, beta, strict=False))
        for (i, j), coupling in zip(self._ends.tolist(), beta[len(names) :], strict=True):
            graph.add_edge(names[i], names[j], coupling=coupling)
        return nx.freeze(graph)


@dataclass(frozen=True, repr=False, eq=False)
class Ising(_Spins, FactoredDistribution):
    """An exact `ising`: P(s) ∝ exp(h·s + Σ_{i<j} J_ij·s_i·s_j), ordered as `variables`."""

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
    def _ends(self) -> Array:
        return np.array(self._pairs, int).reshape(-1, 2)


class SampledIsing(_Spins, PairwiseModel):
    """The result of `ising` by sampling or by pseudo-likelihood, with the formula of `Ising`."""

    @property
    def _parameters(self) -> Array:
        return self.beta

    @property
    def _ends(self) -> Array:
        return np.argwhere(self._fitted.observed.space.upper)


def ising(
    samples: Data,
    *,
    graph: nx.Graph | None = None,
    weights: ByRow | None = None,
    sigma: float | None = None,
    method: Method = "auto",
    rng: Seed | None = None,
    solver: str = "newton",
    tol: float | None = None,
    max_iter: int = MAX_ITER,
) -> Ising | SampledIsing:
    """Fit the distribution of greatest entropy with the samples' means and pair products.

    Parameters
    ----------
    samples : (n, d) array, sparse array or frame
        All 0 and 1 (or booleans), or all −1 and 1. The parameters are in that coding.
    graph : networkx.Graph, optional
        The pairs to match; by default, all. Its nodes are a frame's column names, or an array's
        positions. An array under a graph with other labels has its columns in the nodes' order.
    weights : column name or array, optional
        How often each row occurs.
    sigma : float, optional
        Treat each mean as a measurement with this standard error, which keeps every parameter
        finite.
    method : {"auto", "exact", "sampled", "pseudolikelihood"}
        "exact" uses a junction tree. "sampled" matches the moments by Monte Carlo, to within the
        samples' standard errors. "auto" is exact where the tree fits, and otherwise sampled.
        "pseudolikelihood" needs no chains, and does not match the moments.
    rng : int or Generator, optional
        The same seed gives the same sampled fit.
    solver, tol, max_iter
        As in `solve`. Only an exact fit takes `solver`, and a sampled one takes no `tol`.

    Returns
    -------
    Ising or SampledIsing
        The first if the fit is exact.

    Raises
    ------
    ConvergenceError
        If chains from different starts disagree, or fresh ones miss the moments.

    Examples
    --------
    >>> spikes = np.random.default_rng(0).random((5000, 40)) < 0.2
    >>> me.ising(spikes, rng=0).report.status
    'estimated'

    References
    ----------
    Besag (1975). Statistical analysis of non-lattice data. The Statistician 24.

    Neal (2001). Annealed importance sampling. Statistics and Computing 11.
    """
    inputs.require_undirected(graph)
    samples = as_table(samples, what="samples")
    if sparse.issparse(samples):
        require_room(samples.shape[-1], 1)
        samples = samples.toarray()
    names, spins = _read_spins(samples, graph, weights)
    shares = Points(samples if frames.is_frame(samples) else spins).weights(weights, "weights")
    coding = _coding(spins, names)
    support = Product(dict.fromkeys(names, coding))
    pairs = inputs.linked_pairs(support.variables, graph)
    if inputs.exact_cells(method, support.variables, pairs) is not None:
        require_one_sigma(sigma)
        options = Options(solver, TOL if tol is None else tol, max_iter)
        pairs = list(combinations(range(len(names)), 2)) if pairs is None else pairs
        return _exact(support, spins, shares, pairs, sigma, options)
    require_room(len(names), 1)
    space = Binary(inputs.link_matrix(len(names), pairs), coding[0])
    with parallel():
        rows = Observed(space, support.variables, (spins == 1).T, shares)
        return SampledIsing(fit_pairwise(rows, method, sigma, rng, solver, tol, max_iter))


def _exact(
    support: Product,
    spins: Array,
    shares: Array,
    pairs: list[tuple[int, int]],
    sigma: float | None,
    options: Options,
) -> Ising:
    names = support.variables.names

    def moment(r: Any, values: Array, *columns: int) -> Moment:
        over = [names[column] for column in columns]
        # Summed like the weights themselves, so that the mean of a constant is exact.
        mean = (shares * values).sum() / total
        return Moment(r, mean, over=over, sigma=sigma, name=" × ".join(map(str, over)))

    total = shares.sum()
    spins = np.ascontiguousarray(spins.T, np.int8)
    moments = [moment(operator.pos, column, i) for i, column in enumerate(spins)]
    moments += [moment(operator.mul, spins[i] * spins[j], i, j) for i, j in pairs]
    fitted = solve(support, moments, **asdict(options))
    if fitted.report.status == "boundary":
        fitted = replace(fitted, report=replace(fitted.report, notes=(_ON_A_BOUNDARY,)))
    kept = np.broadcast_to(1.0, len(shares)) if (shares == 1).all() else shares.copy()
    return fitted._as_model(Ising, pairs, np.packbits(spins > 0, axis=1), kept)


def _read_spins(samples: Any, graph: Any, weights: Any) -> tuple[list[Any], Array]:
    if not frames.is_frame(samples):
        spins = as_numbers(samples, "samples")
        return inputs.array_variables(spins.shape, graph), spins
    names = inputs.frame_variables(samples, weights)
    if not names:
        raise ValueError("samples needs a column for each variable, but has none.")
    return names, np.array([as_numbers(samples[name], f"Column {name!r}") for name in names]).T


def _coding(spins: Array, names: list[Any]) -> list[int]:
    low = -1 if (spins == -1).any() else 0
    if (wrong := (spins != low) & (spins != 1)).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"Column {names[column]!r} holds {plain(spins[row, column])!r} in row {row}. The "
            "samples must be all 0 and 1, or all −1 and 1. For more values, use potts."
        )
    return [low, 1]
