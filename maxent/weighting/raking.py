"""Reweight the rows of a frame to known margins and means."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.report import Report
from maxent.data.frames import is_name
from maxent.data.labels import as_dict, by_label
from maxent.data.numbers import reject_non_finite
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.distribution import read_only
from maxent.distributions.information import effective_size
from maxent.distributions.marginal import Marginal
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.distributions.unchanged import Borrowed
from maxent.errors import listing
from maxent.linalg import Array, NonFiniteError, View, is_lazy, parallel, wrap
from maxent.linalg.lazy import kept_at_hand
from maxent.weighting import diagnostics, inputs
from maxent.weighting.calibration import Calibration, calibrate, moments_under
from maxent.weighting.cells import Cells, keeping_constant
from maxent.weighting.chunked import ChunkedPoints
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
    options, points = Options("newton", tol, max_iter), inputs.read_any_frame(frame)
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
        mass = float(masses.sum())
        evaluated = Constraints(labelled.evaluate(masses) + numeric)
        shares = keeping_constant(lambda values: values / mass, masses)
        try:
            with kept_at_hand(masses, cells.counts, evaluated):
                calibration = calibrate(evaluated, shares, limits, options, cells.counts)
        except NonFiniteError:
            _name_non_finite(numeric, points, np.flatnonzero(masses))
            raise
        wanted = float(total or (marginals[0].total if marginals else mass))
        weights = cells.spread(calibration.ratios * (wanted / mass))
        if base is not None:
            weights *= base
    report = replace(calibration.report, notes=labelled.notes)
    return Reweighted(
        weights if is_lazy(weights) else read_only(weights),
        report,
        points,
        base,
        cells,
        calibration,
        Borrowed([part.values for part in declared if not is_lazy(part.values)]),
    )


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
    values = inputs.require_finite_rows(points, inputs.read_numbers(points, column, what), what)
    return Moment(values, target, name=str(column)).evaluate(points, "")


def _name_non_finite(parts: Sequence[Evaluated], points: Points, rows: Array) -> None:
    for part in parts:
        used = rows if part.event is None else rows[part.event[rows]]

        def place(row: int, j: int, part: Evaluated = part, used: Array = used) -> str:
            where = "" if is_lazy(used) else f" at {points.describe(used[row])}"
            return f"The feature {part.targets.names[j]!r}{where}"

        reject_non_finite(View(wrap(part.values), used), place)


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

    _weights: Array
    report: Report
    _points: Points
    _base: Array | None
    _cells: Cells
    _calibration: Calibration
    _features: Borrowed

    @cached_property
    def weights(self) -> Any:
        if isinstance(self._points, ChunkedPoints):
            return self._points.as_collection(self._weights)
        return self._weights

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
    def _eligible(self) -> Array:
        return self._weights if self._base is None else self._weights[self._base > 0]

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return effective_size(self._weights)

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
        shares = self._weights / self._weights.sum()
        if given is not None:
            shares *= points.event(given, "given")
            if not shares.any():
                raise ValueError("No row in given= has any weight, so the mean is undefined.")
        with parallel():
            counted = shares > 0
            values = np.where(counted, inputs.read_numbers(points, column, what), 0.0).astype(float)
            value = shares @ inputs.require_finite_rows(points, values, what) / shares.sum()
            base = np.ones_like(shares) if self._base is None else self._base
            centred = (values - value) * counted / shares.sum()
            terms, slopes, df = self._regression.influence(centred, base / base.sum(), self._cells)
            constraints = self._calibration.constraints
            noise = slopes * constraints.targets.sigma[constraints.owner]
            design = Design(points, clusters, strata)
            df = min(df, design.df(np.flatnonzero(counted)))
            return Estimate.of(value, design.variance(terms) + noise @ noise, df)

    def _remarks(self) -> list[str]:
        lines = [diagnostics.account(self._eligible)]
        if clipped := int(self._cells.counts @ self._calibration.is_clipped):
            lines.append(f"Rows at a bound: {clipped:,}")
        if self.report.boundary:
            lines.append(f"Some rows have no weight, because of: {listing(self.report.boundary)}")
        return [*lines, *self.report.notes]
