"""Hierarchical log-linear models of contingency tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from maxent.core.options import MAX_ITER, TOL
from maxent.data import frames
from maxent.data.columns import Categories, missing_error, missing_rows, read_categories
from maxent.data.counts import counts_beside, counts_column
from maxent.data.levels import encode
from maxent.data.totals import total_rows
from maxent.distributions.assignments import named_in
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.product import Product
from maxent.distributions.marginal import Marginal
from maxent.distributions.points import Points
from maxent.distributions.solve import solve
from maxent.distributions.uncertainty.observations import observed
from maxent.distributions.uncertainty.sources import Request, Source, default_meaning
from maxent.errors import listing
from maxent.inference.analysis import Nested
from maxent.inference.wald import ChiSquared, chi_squared
from maxent.linalg import Array
from maxent.typing import ByRow, Frame, NameOrNames


@dataclass(frozen=True, repr=False, eq=False)
class LogLinear(FactoredDistribution, Nested):
    """The result of `loglinear`: a distribution, and how well it fits the table.

    Attributes
    ----------
    g2 : float
        The deviance from the saturated model, 2·Σ observed·log(observed / fitted).
    df : int
        The number of cells, empty ones too, less the model's rank.
    total : float
        The sum of the counts. Fitted counts are `total * pmf(frame)`.
    graph : networkx.Graph
        Links the variables that share a margin. It is frozen.
    """

    g2: float
    df: int
    total: float
    graph: nx.Graph
    _cells: _Cells
    _margins: list[frozenset[Any]]

    def _sources(self, request: Request) -> list[Source]:
        return [observed(self, *self._cells, cov="fisher")]

    def _moved(self, **changes: Any) -> LogLinear:
        # The deviance depends on the table itself, and not through β alone.
        return replace(self, g2=math.nan, **changes)

    def _against(self, large: Any, weights: str | None) -> ChiSquared:
        if not isinstance(large, LogLinear):
            raise TypeError(f"A log-linear model is nested in no {type(large).__name__}.")
        _require_same_table(self, large)
        meaning = default_meaning(self._cells.counts) if weights is None else weights
        if meaning != "frequency":
            raise ValueError(
                "The likelihood-ratio test needs counts. If these are, though not whole, pass "
                "weights='frequency'. For sampling weights, see the larger model's summary().test."
            )
        if not self._is_within(large):
            if large._is_within(self):
                raise ValueError("The first model contains the second. Pass the smaller first.")
            raise ValueError(
                "The models are not nested: each margin of the first must lie within one of the "
                "second."
            )
        if self.df == large.df:
            raise ValueError("The two models are the same, so there is no test.")
        if large.report.status == "boundary":
            raise ValueError(
                "The larger model fits some cells as exactly 0, where the χ² law does not hold."
            )
        return chi_squared(self.g2 - large.g2, self.df - large.df)

    def _is_within(self, large: LogLinear) -> bool:
        return all(any(own <= other for other in large._margins) for own in self._margins)

    @property
    def p_value(self) -> float:
        """The χ² tail of `g2`. It needs large fitted counts, so it is NaN on a boundary."""
        if self.report.status == "boundary":
            return math.nan
        return float(chdtrc(float(min(self.df, 10**300)), self.g2)) if self.df else 1.0

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nG² = {self.g2:.6g} on {self.df:,} degrees of freedom"


class _Cells(NamedTuple):
    """The cells that have a count."""

    codes: Array
    counts: Array
    squares: Array
    """The sum of the squared counts of each cell's rows."""
    rows: int


def _require_same_table(small: LogLinear, large: LogLinear) -> None:
    names = small._variables.names
    if lone := set(names) ^ set(large._variables.names):
        summed = listing(sorted(map(repr, lone)))
        raise ValueError(
            f"The models are of different tables, since one sums over {summed}. "
            "Give it a margin of its own in that model."
        )
    first = _counts_by_cell(small, names)
    second = _counts_by_cell(large, names)
    has_same_cells = first.keys() == second.keys() and all(
        size == large._variables.sizes[large._variables.numbers[name]]
        for name, size in zip(names, small._variables.sizes, strict=True)
    )
    if not (has_same_cells and all(math.isclose(first[cell], second[cell]) for cell in first)):
        raise ValueError("The models were fitted to different tables.")


def _counts_by_cell(fitted: LogLinear, names: list[Any]) -> dict[tuple[Any, ...], float]:
    variables = fitted._variables
    columns = [variables.levels[j][fitted._cells.codes[j]].tolist() for j in variables.find(names)]
    return dict(zip(zip(*columns, strict=True), fitted._cells.counts.tolist(), strict=True))


class _Counted(Marginal):
    """Margins that were counted from the same rows agree, so none need be compared."""

    is_rounded = False


def loglinear(
    frame: Frame,
    margins: Sequence[NameOrNames],
    *,
    counts: ByRow | None = None,
    solver: str = "newton",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> LogLinear:
    """Fit the distribution of greatest entropy that has the data's margins.

    That is the maximum-likelihood fit of the hierarchical log-linear model with those terms.

    Parameters
    ----------
    frame : pandas, polars or pyarrow frame
        A row per observation or, with `counts`, per cell. Cells may repeat or be left out.
    margins : list of lists of column names
        Such as [["a", "b"], ["b", "c"]]. Columns in no margin are summed over.
    counts : column name or array, optional
    solver, tol, max_iter
        As in `solve`.

    Returns
    -------
    LogLinear

    Examples
    --------
    >>> cells = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [30, 10, 20, 40]})
    >>> round(me.loglinear(cells, [["a"], ["b"]], counts="n").g2, 2)
    17.26

    References
    ----------
    Bishop, Fienberg and Holland (1975). Discrete Multivariate Analysis: Theory and Practice. MIT
    Press.
    """
    if not frames.is_frame(frame):
        raise TypeError(
            f"frame must be a pandas, polars or pyarrow frame, not {type(frame).__name__}."
        )
    if isinstance(margins, str | Mapping) or not np.iterable(margins):
        raise TypeError('margins must be a list of lists of names, such as [["a", "b"], ["c"]].')
    known = dict.fromkeys(frames.column_names(frame))
    terms = [list(dict.fromkeys(named_in(margin, known))) for margin in margins]
    if not terms or not all(terms):
        raise ValueError("Give at least one margin, and at least one column in each.")
    named = dict.fromkeys(name for term in terms for name in term)
    if counts is not None and frames.is_name(counts) and counts in named:
        raise ValueError(f"{counts!r} holds the counts, so it cannot be in a margin.")
    if missing := missing_rows(frame, list(named)):
        raise missing_error(missing)
    frame, weights = _counted_rows(frame, list(named), counts)
    columns = {name: read_categories(frame[name], name) for name in known if name in named}

    support = Product({name: column.levels for name, column in columns.items()})
    variables = support.variables
    eliminate(variables, map(variables.find, terms))  # refuses before any table is counted
    used = np.count_nonzero(weights)
    rows, weights, squares = _distinct_rows(list(columns.values()), weights)
    codes = {name: column.codes[rows].astype(np.intp) for name, column in columns.items()}
    tables = []
    for term in terms:
        shape = variables.shape(variables.find(term))
        cells = np.ravel_multi_index([codes[name] for name in term], shape)
        labels = product(*(columns[name].levels for name in term))
        amounts = np.bincount(cells, weights, math.prod(shape))
        tables.append(_Counted(term, dict(zip(labels, amounts.tolist(), strict=True))))
    fitted = solve(support, tables, solver=solver, tol=tol, max_iter=max_iter)

    total = float(weights.sum())
    log_fitted = fitted._logpmf_of_codes(list(codes.values()))
    g2 = max(2 * float(weights @ (np.log(weights / total) - log_fitted)), 0.0)
    rank = 1 + len(fitted.beta) - len(fitted.report.redundant)
    graph = nx.empty_graph(columns)
    graph.add_edges_from(pair for term in terms for pair in combinations(term, 2))
    df = math.prod(variables.sizes) - rank
    narrow = np.min_scalar_type(max(variables.sizes))
    seen = _Cells(np.array(list(codes.values()), narrow), weights, squares, int(used))
    own = g2, df, total, nx.freeze(graph), seen, list(map(frozenset, terms))
    return fitted._as_model(LogLinear, *own)


def _counted_rows(frame: Any, variables: list[Any], counts: Any) -> tuple[Any, Array]:
    """The rows that are not totals of others, and the count of each."""
    weights = Points(frame).weights(counts, "counts")
    if counts is None:
        if (name := counts_column(frame)) is None or name in variables:
            name = counts_beside(frame, variables)
        if name is not None:
            raise ValueError(
                f"The frame has a row for each cell, and {name!r} seems to hold its count. Pass "
                f"counts={name!r} or, if each row is one observation, leave that column out."
            )
        return frame, weights
    kept = np.flatnonzero(~total_rows(frame, variables, weights))
    return frame if len(kept) == len(frame) else frames.take_rows(frame, kept), weights[kept]


def _distinct_rows(columns: Sequence[Categories], weights: Array) -> tuple[Array, Array, Array]:
    """One row for each cell that has a count, that count, and the sum of its rows' squares."""
    cells = np.zeros(len(weights), np.int64)
    bound = 1
    for column in columns:
        if bound * len(column.levels) >= 2**62:
            cells, bound = encode(cells, "")[0].astype(np.int64), len(cells)
        cells = cells * len(column.levels) + column.codes
        bound = bound * len(column.levels)
    cells = encode(cells, "")[0]
    totals = np.bincount(cells, weights)
    rows = np.empty(len(totals), np.intp)
    rows[cells] = np.arange(len(cells))
    return rows[totals > 0], totals[totals > 0], np.bincount(cells, weights**2)[totals > 0]
