"""Reweight the rows of a frame to known margins and means."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from operator import getitem, imul
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.report import Report
from maxent.data.frames import is_name
from maxent.data.labels import as_dict, by_label
from maxent.data.numbers import reject_non_finite
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.distribution import read_only
from maxent.distributions.marginal import Marginal
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.distributions.unchanged import Borrowed
from maxent.errors import listing
from maxent.linalg import Array, NonFiniteError, Rows, View, parallel, unwrapped, wrap
from maxent.weighting import diagnostics, inputs
from maxent.weighting.calibration import Calibration, calibrate, moments_under
from maxent.weighting.cells import Cells, keeping_constant
from maxent.weighting.margins import Margins, declared_margins
from maxent.weighting.variance import Design, Estimate, Regression

if TYPE_CHECKING:
    import pandas as pd


def reweight(
    frame: Any,
    *,
    margins: Mapping[Any, Any] | None = None,
    means: Mapping[Any, float] | None = None,
    constraints: Moment | Marginal | Iterable[Moment | Marginal] = (),
    base_weights: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    total: float | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> "Reweighted":
    """Find the weights nearest the base weights, in KL divergence, that meet the targets.

    With margins alone, this is raking.

    Parameters
    ----------
    frame : pandas, polars, pyarrow or Dask DataFrame
    margins : dict, optional
        For each column, a table of counts, shares or percentages by level, as `Marginal` takes.
        A tuple of columns gives a crossed margin.
    means : dict, optional
        The weighted mean of each of these numeric columns.
    constraints : Moment, Marginal, or a list of them
        Any other targets: bounded, noisy or conditional ones, or those on functions of the frame.
    base_weights : column name or array, optional
        Design weights. By default all rows start equal.
    bounds : (low, high), optional
        Limits on each weight, as multiples of its base weight once the base weights are scaled to
        the total. None leaves an end open.
    total : float, optional
        What the weights sum to. By default the first margin's total, or else the base weights' sum.
    tol : float
        The largest residual allowed, in standard deviations of its feature.
    max_iter : int

    Returns
    -------
    Reweighted

    Raises
    ------
    InfeasibleError
        If no weights within the bounds meet the targets.
    ConvergenceError
        If the answer fails the final check.
    """
    options = Options("newton", tol, max_iter)
    points = inputs.read_frame(frame, may_be_elsewhere=True)
    limits = inputs.read_bounds(bounds)
    if total is not None and not (isinstance(total, Real) and 0 < total < np.inf):
        raise ValueError(f"total must be a positive number, not {total!r}.")
    marginals, moments = _sort_constraints(constraints)
    marginals = declared_margins(margins, points) + marginals
    targets = {} if means is None else as_dict(means, "means")
    with parallel():
        base = inputs.read_base_weights(points, base_weights)
        named = [*(variable for m in marginals for variable in m.variables), *targets]
        with inputs.naming_gaps(points, named):
            labelled = Margins(marginals, points, may_merge=not (targets or moments))
            numeric = [_mean(points, column, target) for column, target in targets.items()]
        declared = Constraints.evaluate(moments, points).parts
        numeric += declared
        cells = labelled.cells
        masses = cells.counts if base is None else cells.sum(base)
        mass, gaps = (len(points), 0) if base is None else masses.reduce(_total_and_gaps)
        evaluated = Constraints(labelled.evaluate(masses, has_gaps=gaps > 0) + numeric)
        shares = masses.map(keeping_constant, lambda values: values / mass)
        try:
            with evaluated.held(masses, cells.counts):
                calibration = calibrate(evaluated, shares, limits, options, cells.counts)
        except NonFiniteError:
            for part in numeric:
                _name_non_finite(part, points, masses)
            raise
        wanted = float(total or (marginals[0].total if marginals else mass))
        weights = cells.spread(calibration.ratios.map(np.multiply, wanted / mass))
        if base is not None:
            weights = weights.map(imul, base)
    report = replace(calibration.report, notes=labelled.notes)
    borrowed = Borrowed([part.values for part in declared if not isinstance(part.values, Rows)])
    if weights.local is not None:
        weights = weights.map(read_only)
    return Reweighted(weights, report, points, base, cells, calibration, borrowed)


def _total_and_gaps(masses: Array) -> tuple[float, int]:
    return float(masses.sum()), len(masses) - int(np.count_nonzero(masses))


def _sort_constraints(constraints: Any) -> tuple[list[Marginal], list[Moment]]:
    declared = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if strays := [c for c in declared if not isinstance(c, Moment | Marginal)]:
        raise TypeError(f"constraints must hold Moment or Marginal objects, not {strays[0]!r}.")
    marginals = [c for c in declared if isinstance(c, Marginal)]
    return marginals, [c for c in declared if isinstance(c, Moment)]


def _mean(points: Points, column: Any, target: Any) -> Evaluated:
    what = f"The column {column!r} in means"
    if target is None:
        raise ValueError(f"{what} has no target.")
    if is_name(column):
        target = by_label(target, [column], f"The mean of {column!r}", "its columns")
    values = inputs.read_numbers(points, column, what)
    inputs.require_finite_rows(points, values, what)
    name = str(column)
    targets = Moment(name, target, name=name).targets(name, 1)
    return Evaluated(unwrapped(values.map(getitem, np.s_[:, None])), targets)


def _counting(masses: Array, event: Array | None) -> Array:
    return np.flatnonzero(masses if event is None else masses * event)


def _rows_at(rows: Array, values: Any) -> View:
    return View(wrap(values), rows)


def _name_non_finite(part: Evaluated, points: Points, masses: Rows[Array]) -> None:
    used = masses.map(_counting, part.event, is_filter=True)

    def place(row: int, column: int) -> str:
        where = "" if used.local is None else f" at {points.describe(used.local[row])}"
        return f"The feature {part.targets.names[column]!r}{where}"

    reject_non_finite(used.map(_rows_at, part.values), place)


def _positive_where(weights: Array, base: Array) -> Array:
    return weights[base > 0]


def _counted(values: Array, shares: Array) -> Array:
    """Values may be missing where they have no weight."""
    return np.where(shares > 0, values, 0.0).astype(float)


def _centred(values: Array, shares: Array, mean: float, mass: float) -> Array:
    return (values - mean) * (shares > 0) / mass


@dataclass(frozen=True, repr=False, eq=False)
class Reweighted(diagnostics.Weighted):
    """The result of `reweight`.

    Attributes
    ----------
    weights : ndarray
        One per row, in order. For a Dask frame, a lazy Series or array that `assign` takes.
    report : Report
        The coefficients, the redundant targets, and any adjustment to the input.
    """

    _weights: Rows[Array]
    report: Report
    _points: Points
    _base: Rows[Array] | None
    _cells: Cells
    _calibration: Calibration
    _features: Borrowed

    @cached_property
    def weights(self) -> Any:
        return self._points.source.as_column(self._weights, "weight")

    @property
    def table(self) -> "pd.DataFrame":
        """Each target, between its values `before` and `after`. A level's value is its share."""
        self._features.require_unchanged()
        inputs.unchanged(self._points)
        table = self.report.table.drop(columns="beta").rename(columns={"achieved": "after"})
        with parallel():
            before = moments_under(self._calibration.constraints, self._calibration.base)
        table.insert(0, "before", before)
        return table

    @property
    def _eligible(self) -> Rows[Array]:
        if self._base is None:
            return self._weights
        return self._weights.map(_positive_where, self._base, is_filter=True)

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return diagnostics.effective_size(self._weights)

    @property
    def design_effect(self) -> float:
        """Kish's: the number of rows with a positive base weight, over the effective size."""
        return len(self._eligible) / self.effective_size

    @property
    def spread(self) -> "pd.Series":
        """Quantiles of the weights, as multiples of their mean."""
        import pandas as pd

        return pd.Series(diagnostics.spread(self._eligible), name="weight")

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self._calibration)

    def mean(
        self, column: Any, *, given: Any = None, clusters: Any = None, strata: Any = None
    ) -> Estimate:
        """The weighted mean, with a standard error that accounts for the fitted weights.

        Parameters
        ----------
        column : column name, array, or function of the frame
        given : column name, array, or function of the frame, optional
            The rows to average over. Values may be missing in the others.
        clusters, strata : column name or array, optional
            The sampling design. By default rows were drawn independently.

        Returns
        -------
        Estimate
        """
        self._features.require_unchanged()
        points = inputs.unchanged(self._points)
        what = inputs.outcome_name(column)
        shares = self._weights.map(np.divide, self._weights.reduce(np.sum))
        if given is not None:
            shares = shares.map(np.multiply, points.event(given, "given"))
        if not (mass := shares.reduce(np.sum)):
            raise ValueError("No row in given= has any weight, so the mean is undefined.")
        with parallel():
            values = inputs.read_numbers(points, column, what).map(_counted, shares)
            inputs.require_finite_rows(points, values, what)
            value = shares.reduce(np.dot, values) / mass
            base = inputs.ones(shares) if self._base is None else self._base
            base = base.map(np.divide, len(base) if self._base is None else base.reduce(np.sum))
            centred = values.map(_centred, shares, value, mass)
            terms, slopes, df = self._regression.influence(centred, base, self._cells)
            noise = slopes @ self._calibration.constraints.noise.times(slopes)
            design = Design(points, clusters, strata)
            df = min(df, design.df(shares.map(np.flatnonzero, is_filter=True)))
            return Estimate.of(value, design.variance(terms) + noise, df)

    def _remarks(self) -> list[str]:
        lines = [diagnostics.account(self._eligible)]
        if clipped := int(self._cells.counts.reduce(np.dot, self._calibration.is_clipped)):
            lines.append(f"Rows at a bound: {clipped:,}")
        if self.report.boundary:
            lines.append(f"Some rows have no weight, because of: {listing(self.report.boundary)}")
        return [*lines, *self.report.notes]
