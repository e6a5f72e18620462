"""Pairwise models of categorical variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data.levels import plain
from maxent.distributions.assignments import Assignments
from maxent.distributions.distribution import read_only
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.product import Product
from maxent.distributions.factored.variables import Variables, digits
from maxent.distributions.moment import Moment
from maxent.distributions.solve import solve
from maxent.distributions.uncertainty import observations
from maxent.distributions.uncertainty.sources import Request, Source
from maxent.errors import ConvergenceError
from maxent.graphs import inputs
from maxent.graphs.pairwise.alignment import as_queries, read_alignment
from maxent.graphs.pairwise.fitting import MOST_SAMPLES, Method, by_sampling, fit_pairwise
from maxent.graphs.pairwise.model import PairwiseModel
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.ridge import Ridge, add_weak_ridge, choose_ridge
from maxent.graphs.pairwise.space import Categorical, Energy, Space
from maxent.linalg import Array
from maxent.linalg.threads import parallel
from maxent.typing import ByRow, Data, Outcomes, Seed, Shaped

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

# Past this many cells of the junction tree × parameters, an exact fit takes many seconds.
_QUICK_WORK = 5e9


class _Sites:
    """The parameters of a Potts model, however it was fitted."""

    if TYPE_CHECKING:

        @property
        def _labels(self) -> Variables: ...
        @property
        def _energy(self) -> Energy: ...

    @property
    def states(self) -> list[Hashable]:
        """The states that every site may take, sorted."""
        return [plain(state) for state in self._labels.levels[0]]

    @property
    def _sites(self) -> pd.Index:
        import pandas as pd

        return pd.Index(self._labels.names, tupleize_cols=False)

    @property
    def fields(self) -> pd.DataFrame:
        """h, with a row for each site and a column for each state. Each row sums to 0."""
        import pandas as pd

        table = self._energy.fields.reshape(len(self._sites), -1)
        return pd.DataFrame(table, self._sites, self.states, copy=True)

    @property
    def couplings(self) -> Array:
        """J[i, j, a, b], for state a at site i and b at j. It sums to 0 over a, and over b."""
        shape = len(self._sites), len(self.states)
        return read_only(self._energy.couplings.reshape(shape + shape).transpose(0, 2, 1, 3))

    def coupling(self, u: Hashable, v: Hashable) -> pd.DataFrame:
        """The couplings of two sites by name, with a row for each state of `u`.

        Parameters
        ----------
        u : label
        v : label

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        (first,) = self._labels.find([u])
        (second,) = self._labels.find([v])
        return pd.DataFrame(self.couplings[first, second], self.states, self.states, copy=True)

    @property
    def strengths(self) -> pd.DataFrame:
        """Contact scores by pair of sites: F_ij − F_i·F_j/F̄, and 0 on the diagonal.

        F_ij is the Frobenius norm of a pair's couplings. The means F_i and F̄ are over pairs of
        different sites, and taking their product away is the average product correction.
        """
        import pandas as pd

        norms = np.sqrt(np.einsum("ijab,ijab->ij", self.couplings, self.couplings))
        means = norms.sum(axis=1) / (len(norms) - 1)
        scores = norms - np.outer(means, means) / (means.mean() or 1)
        np.fill_diagonal(scores, 0)
        return pd.DataFrame(scores, self._sites, self._sites)


@dataclass(frozen=True, repr=False, eq=False)
class Potts(_Sites, FactoredDistribution):
    """An exact result of `potts`: P(s) ∝ exp(Σ h_i(s_i) + Σ_{i<j} J_ij(s_i, s_j)).

    `beta` and `beta0` give the same formula in the gauge of the solver. `summary` is in the
    zero-sum gauge, like `fields` and `couplings`.
    """

    _observed: Observed

    def _sources(self, request: Request) -> list[Source]:
        rows = self._observed
        return [observations.observed(self, rows.codes, rows.weights), *super()._sources(request)]

    @property
    def _labels(self) -> Variables:
        return self._variables

    @property
    def _gauge(self) -> Callable[[Array], Array]:
        return partial(_zero_sum, self._observed.space)

    @cached_property
    def _energy(self) -> Energy:
        space = self._observed.space
        span = space.span
        beta = self._gauge(self.beta)
        half = np.zeros((space.sites, span, space.sites, span))
        first, second = np.nonzero(np.triu(space.links))
        half[first, :, second] = beta[space.width :].reshape(-1, span, span)
        couplings = (half + half.transpose(2, 3, 0, 1)).reshape(space.width, -1)
        return Energy(beta[: space.width], couplings)

    def _queries(self, x: Any) -> tuple[Assignments, tuple[int, ...]]:
        return super()._queries(as_queries(x, self._labels))


def _zero_sum(space: Space, beta: Array) -> Array:
    """An exact fit's β in the zero-sum gauge. It holds the fields, and then each pair's table."""
    singles = beta[: space.width].reshape(space.sites, space.span).copy()
    tables = beta[space.width :].reshape(-1, space.span, space.span)
    tables = tables - tables.mean(axis=(1, 2), keepdims=True)
    by_row = tables.mean(axis=2)
    by_column = tables.mean(axis=1)
    # What the gauge takes from a pair's table goes to the fields.
    first, second = np.nonzero(np.triu(space.links))
    np.add.at(singles, first, by_row)
    np.add.at(singles, second, by_column)
    singles -= singles.mean(axis=1, keepdims=True)
    tables -= by_row[:, :, None] + by_column[:, None]
    return np.concatenate([singles.ravel(), tables.ravel()])


class SampledPotts(_Sites, PairwiseModel):
    """The result of `potts` by sampling or by pseudo-likelihood, with the formula of `Potts`."""

    @property
    def _labels(self) -> Variables:
        return self._fitted.observed.variables

    @cached_property
    def _energy(self) -> Energy:
        space = self._fitted.observed.space
        # The steps were in the gauge only to single precision.
        return Energy(*map(space.gauged, space.unpack(self.beta, float)))

    def logpmf(self, x: Outcomes) -> Shaped:
        """The log probability of strings, a dict by name, a frame's rows, or states in order.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return super().logpmf(as_queries(x, self._labels))


def potts(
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
) -> Potts | SampledPotts:
    """Fit the distribution of greatest entropy with the frequencies of states and of their pairs.

    Parameters
    ----------
    samples : (n, sites) array or frame, or n strings of one length
        Every site may take each state that occurs anywhere. A gap is a state like any other.
    graph : networkx.Graph, optional
        The pairs to match, as in `ising`; by default, all.
    weights : column name or array, optional
        How often each row occurs.
    sigma : float, optional
        Treat each frequency as a measurement with this standard error. Without it, a pair of
        states that no row has brings a `SeparationWarning` and a weak ridge.
    method, rng, solver, tol, max_iter
        As in `ising`, except that "auto" tries sampling first if an exact fit would be slow.

    Returns
    -------
    Potts or SampledPotts
        The first if the fit is exact.

    Raises
    ------
    ConvergenceError
        If chains from different starts disagree, or fresh ones miss the frequencies.

    Examples
    --------
    >>> model = me.potts(["AAB", "ABA", "BAA", "BBB", "AAA", "BBA"], sigma=0.1)
    >>> model.states, model.couplings.shape
    (['A', 'B'], (3, 3, 2, 2))

    References
    ----------
    Ekeberg, Lövkvist, Lan, Weigt and Aurell (2013). Improved contact prediction in proteins: using
    pseudolikelihoods to infer Potts models. Physical Review E 87.
    """
    inputs.require_undirected(graph)
    names, states, codes, shares = read_alignment(samples, graph, weights)
    if len(states) < 2:
        raise ValueError(f"Every variable is constant: the only state is {states[0]!r}.")
    support = Product(dict.fromkeys(names, states))
    pairs = inputs.linked_pairs(support.variables, graph)
    cells = inputs.exact_cells(method, support.variables, pairs)
    space = Categorical(inputs.link_matrix(len(names), pairs), len(states))
    with parallel():
        observed = Observed(space, support.variables, codes, shares)
        if cells is None:
            return SampledPotts(fit_pairwise(observed, method, sigma, rng, solver, tol, max_iter))
    options = Options(solver, TOL if tol is None else tol, max_iter)
    ridge, notes = choose_ridge(observed, sigma)
    may_sample = method == "auto" and solver == "newton" and tol is None
    if may_sample and _is_sampling_quicker(observed, cells):
        # The junction tree can still fit a model whose chains do not mix.
        with parallel(), suppress(ConvergenceError):
            generator = np.random.default_rng(rng)
            return SampledPotts(by_sampling(observed, ridge, notes, options, generator))
    return _exact(support, observed, ridge, notes, options)


def _is_sampling_quicker(observed: Observed, cells: int) -> bool:
    space = observed.space
    is_slow = cells * space.size > _QUICK_WORK
    # A sweep costs width² even under a sparse graph, whose tree may be far smaller.
    return is_slow and cells > space.width**2 and observed.count <= MOST_SAMPLES


def _exact(
    support: Product, observed: Observed, ridge: Ridge, notes: tuple[str, ...], options: Options
) -> Potts:
    fitted = solve(support, _frequencies(observed, ridge), **asdict(options))
    if fitted.report.status == "boundary":
        ridge, notes = add_weak_ridge(observed, "The frequencies rule some sequences out")
        fitted = solve(support, _frequencies(observed, ridge), **asdict(options))
    fitted = replace(fitted, report=replace(fitted.report, notes=notes))
    return fitted._as_model(Potts, observed)


def _frequencies(observed: Observed, ridge: Ridge) -> list[Moment]:
    """A moment for the table of each site, and then for that of each linked pair."""
    variables = observed.variables
    space = observed.space
    scopes: list[tuple[int, ...]] = [(site,) for site in range(space.sites)]
    scopes += map(tuple, np.argwhere(np.triu(space.links)).tolist())
    moments = []
    for scope in scopes:
        shape = variables.shape(scope)
        cells = np.ravel_multi_index(tuple(observed.codes[list(scope)]), shape)
        table = np.bincount(cells, observed.shares, space.span ** len(scope))
        labels = [
            [f"{variables.names[site]}={plain(state)}" for state in variables.levels[site][codes]]
            for site, codes in zip(scope, digits(shape), strict=True)
        ]
        variance = ridge.fields if len(scope) == 1 else ridge.couplings
        moment = Moment(
            partial(_indicators, variables.levels[0]),
            table,
            sigma=variance**0.5 or None,
            name=[", ".join(parts) for parts in zip(*labels, strict=True)],
            over=[variables.names[site] for site in scope],
        )
        moments.append(moment)
    return moments


def _indicators(states: Array, *columns: Array) -> Array:
    """A column for each state of one site, or for each pair of states of two."""
    indicators = np.ones((len(columns[0]), 1))
    for column in columns:
        own = column[:, None] == states
        indicators = (indicators[:, :, None] * own[:, None]).reshape(len(column), -1)
    return indicators
