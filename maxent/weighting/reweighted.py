"""The result of `reweight`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from maxent.core.report import Report
from maxent.distributions.pairing import require_one_order
from maxent.distributions.points import Points
from maxent.distributions.unchanged import Borrowed
from maxent.errors import listing
from maxent.linalg import Array, Rows, in_memory, parallel
from maxent.typing import ByRow, Feature, Shaped
from maxent.weighting import diagnostics, inputs
from maxent.weighting.area_estimates import Counted, estimates_in_areas
from maxent.weighting.area_targets import grouping_name
from maxent.weighting.areas import Areas
from maxent.weighting.draws import Draws
from maxent.weighting.estimates import estimate
from maxent.weighting.households import Households
from maxent.weighting.raked import Raked
from maxent.weighting.variance import Estimate, half_width

if TYPE_CHECKING:
    import pandas as pd

# With many areas, each may have a note. The report holds them all.
_SHOWN_NOTES = 8
# A fit leaves the weights' sum nearer to the total than this, as a share of it.
_DRIFT_IN_TOLS = 10
_LEAST_DRIFT = 1e-7


def _positive_where(weights: Array, base: Array) -> Array:
    return weights[base > 0]


def _counted(values: Array, shares: Array) -> Array:
    """Values may be missing where they have no weight."""
    return np.where(shares > 0, values, 0.0).astype(float)


def _where(values: Array, codes: Array, code: int) -> Array:
    return np.where(codes == code, values, 0.0)


def _as_frame(found: Array, labels: Any, names: list[Any]) -> pd.DataFrame:
    import pandas as pd

    value, se, df = found.T
    reach = half_width(se, df)
    index = pd.Index(list(labels), tupleize_cols=len(names) > 1).set_names(names)
    columns = {"estimate": value, "se": se, "df": df.astype(np.int64)}
    return pd.DataFrame(columns | {"low": value - reach, "high": value + reach}, index)


@dataclass(frozen=True, repr=False, eq=False)
class Reweighted(diagnostics.Weighted):
    """The result of `reweight`.

    Attributes
    ----------
    weights : ndarray
        One per row, in order. For a Dask frame, a lazy Series or array that `assign` takes.
    """

    _weights: Rows[Array]
    _points: Points
    _base: Rows[Array] | None
    _households: Households | None
    _fitted: Raked | Areas
    _features: Borrowed
    _tol: float

    def _unchanged(self) -> Points:
        """The rows of the fit. Chunks are read anew, and other rows would give another total."""
        self._features.require_unchanged()
        if self._weights.local is None and isinstance(self._fitted, Raked):
            drift = abs(self._weights.reduce(np.sum) / self._fitted.total - 1)
            if not drift <= max(_DRIFT_IN_TOLS * self._tol, _LEAST_DRIFT):
                raise ValueError(
                    "The source of the Dask frame has changed since the fit, so the weights no "
                    "longer meet their targets. Call reweight again."
                )
        return inputs.unchanged(self._points)

    @cached_property
    def weights(self) -> Shaped:
        return self._points.source.as_column(self._weights, "weight")

    @cached_property
    def report(self) -> Report:
        """The coefficients, the redundant targets, and any adjustment to the input."""
        return self._fitted.report() if isinstance(self._fitted, Areas) else self._fitted.report

    @property
    def _fits(self) -> list[Raked]:
        return self._fitted.fits() if isinstance(self._fitted, Areas) else [self._fitted]

    @property
    def table(self) -> pd.DataFrame:
        """Each target, between its values `before` and `after`. A level's value is its share."""
        self._unchanged()
        table = self.report.table.drop(columns="beta").rename(columns={"achieved": "after"})
        fits = self._fits
        with parallel():
            table.insert(0, "before", np.concatenate([fit.before() for fit in fits]))
        if isinstance(self._fitted, Areas):
            table.index = self._fitted.index()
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
    def spread(self) -> pd.Series:
        """Quantiles of the weights, as multiples of their mean."""
        import pandas as pd

        return pd.Series(diagnostics.spread(self._eligible), name="weight")

    @overload
    def mean(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: None = None,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> Estimate: ...

    @overload
    def mean(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: ByRow,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> pd.DataFrame: ...

    def mean(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: ByRow | None = None,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> Estimate | pd.DataFrame:
        """The weighted mean, with a standard error that accounts for the fitted weights.

        Parameters
        ----------
        column : column name, array, or function of the frame
        given : column name, array, or function of the frame, optional
            The rows that count. Values may be missing in the others.
        by : column name(s) or array, optional
            Give an estimate for each value of this.
        clusters, strata : column name(s) or array, optional
            The sampling design. By default rows, or those weighted `together`, were drawn
            independently.

        Returns
        -------
        Estimate or DataFrame
            With `by`, a row for each value, with `estimate`, `se`, `df`, and the `low` and `high`
            ends of the 95% interval.
        """
        return self._estimate(column, given, by, (clusters, strata), is_mean=True)

    @overload
    def total(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: None = None,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> Estimate: ...

    @overload
    def total(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: ByRow,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> pd.DataFrame: ...

    def total(
        self,
        column: Feature,
        *,
        given: Feature | None = None,
        by: ByRow | None = None,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> Estimate | pd.DataFrame:
        """The weighted sum, with a standard error that accounts for the fitted weights.

        Parameters
        ----------
        column : column name, array, or function of the frame
        given : column name, array, or function of the frame, optional
            The rows that count. Values may be missing in the others.
        by : column name(s) or array, optional
            Give an estimate for each value of this.
        clusters, strata : column name(s) or array, optional
            The sampling design. By default rows, or those weighted `together`, were drawn
            independently.

        Returns
        -------
        Estimate or DataFrame
            With `by`, a row for each value, with `estimate`, `se`, `df`, and the `low` and `high`
            ends of the 95% interval.
        """
        return self._estimate(column, given, by, (clusters, strata), is_mean=False)

    def _estimate(
        self, column: Any, given: Any, by: Any, design: tuple[Any, Any], is_mean: bool
    ) -> Estimate | pd.DataFrame:
        points = self._unchanged()
        arguments = "The outcome", "given", "by", "clusters", "strata"
        require_one_order(zip(arguments, (column, given, by, *design), strict=True), points)
        what = inputs.outcome_name(column)
        weights = self._weights
        if given is not None:
            weights = weights.map(np.multiply, points.event(given, "given"))
        with parallel():
            values = inputs.read_numbers(points, column, what).map(_counted, weights)
            # Dropping the rows and fitting again would change the weights and the design.
            inputs.require_finite_rows(points, values, what, "leave them out with given=")
            draws = Draws(points, *design, self._households)
            if by is not None:
                codes, labels = inputs.read_groups(points, by, grouping_name(by))
                found = self._by_code(weights, values, codes, len(labels), draws, is_mean)
                names = by if inputs.lists_columns(points, by) else [grouping_name(by)]
                return _as_frame(found, labels, names)
            everyone = inputs.ones(weights).map(np.zeros_like, np.int8)
            ((value, se, df),) = self._by_code(weights, values, everyone, 1, draws, is_mean)
            if np.isnan(value):
                raise ValueError("No row in given= has any weight, so the mean is undefined.")
            return Estimate(float(value), float(se), int(df))

    def _by_code(
        self,
        weights: Rows[Array],
        values: Rows[Array],
        codes: Rows[Array],
        count: int,
        draws: Draws,
        is_mean: bool,
    ) -> Array:
        """The estimate, its standard error and its degrees of freedom, in a row for each code."""
        fitted = self._fitted
        if isinstance(fitted, Areas):
            rows = Counted(in_memory(weights), in_memory(values), in_memory(codes), count)
            return estimates_in_areas(fitted, self._households, rows, draws, is_mean)
        if count == 1:
            return np.array([estimate(fitted, weights, values, draws, is_mean)])
        own = (weights.map(_where, codes, code) for code in range(count))
        return np.array([estimate(fitted, w, values.map(_counted, w), draws, is_mean) for w in own])

    def _remarks(self) -> list[str]:
        lines = [diagnostics.account(self._eligible)]
        clipped, boundary, notes = self._fitted.remarks()
        if clipped:
            lines.append(f"Rows at a bound: {clipped:,}")
        if boundary:
            lines.append(f"Some rows have no weight, because of: {listing(boundary)}")
        lines += notes[:_SHOWN_NOTES]
        if len(notes) > _SHOWN_NOTES:
            lines.append(f"There are {len(notes) - _SHOWN_NOTES:,} more in report.notes.")
        return lines
