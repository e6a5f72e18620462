"""The result of `reweight`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.report import Report
from maxent.distributions.points import Points
from maxent.distributions.unchanged import Borrowed
from maxent.errors import listing
from maxent.linalg import Array, InMemory, Rows, in_memory, parallel
from maxent.weighting import diagnostics, inputs
from maxent.weighting.area_targets import by_name, split
from maxent.weighting.areas import Areas
from maxent.weighting.estimates import Piece, estimate
from maxent.weighting.households import Households
from maxent.weighting.raked import Raked
from maxent.weighting.variance import Draws, Estimate

if TYPE_CHECKING:
    import pandas as pd

# With many areas, each may have a note. The report holds them all.
_SHOWN_NOTES = 8


def _positive_where(weights: Array, base: Array) -> Array:
    return weights[base > 0]


def _counted(values: Array, shares: Array) -> Array:
    """Values may be missing where they have no weight."""
    return np.where(shares > 0, values, 0.0).astype(float)


def _where(values: Array, codes: Array, code: int) -> Array:
    return np.where(codes == code, values, 0.0)


def _as_frame(estimates: list[Estimate | None], labels: Any, names: list[Any]) -> "pd.DataFrame":
    import pandas as pd

    known = [own or Estimate(np.nan, np.nan, 0) for own in estimates]
    rows = [(own.estimate, own.se, own.df, *own.interval()) for own in known]
    index = pd.Index(list(labels), tupleize_cols=len(names) > 1).set_names(names)
    return pd.DataFrame(rows, index, ["estimate", "se", "df", "low", "high"])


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

    @cached_property
    def weights(self) -> Any:
        return self._points.source.as_column(self._weights, "weight")

    @cached_property
    def report(self) -> Report:
        """The coefficients, the redundant targets, and any adjustment to the input."""
        return self._fitted.report() if isinstance(self._fitted, Areas) else self._fitted.report

    @property
    def _fits(self) -> list[Raked]:
        return self._fitted.fits() if isinstance(self._fitted, Areas) else [self._fitted]

    @property
    def table(self) -> "pd.DataFrame":
        """Each target, between its values `before` and `after`. A level's value is its share."""
        self._features.require_unchanged()
        inputs.unchanged(self._points)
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
    def spread(self) -> "pd.Series":
        """Quantiles of the weights, as multiples of their mean."""
        import pandas as pd

        return pd.Series(diagnostics.spread(self._eligible), name="weight")

    def mean(
        self,
        column: Any,
        *,
        given: Any = None,
        by: Any = None,
        clusters: Any = None,
        strata: Any = None,
    ) -> "Estimate | pd.DataFrame":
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

    def total(
        self,
        column: Any,
        *,
        given: Any = None,
        by: Any = None,
        clusters: Any = None,
        strata: Any = None,
    ) -> "Estimate | pd.DataFrame":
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
    ) -> "Estimate | pd.DataFrame":
        self._features.require_unchanged()
        points = inputs.unchanged(self._points)
        what = inputs.outcome_name(column)
        weights = self._weights
        if given is not None:
            weights = weights.map(np.multiply, points.event(given, "given"))
        with parallel():
            values = inputs.read_numbers(points, column, what).map(_counted, weights)
            inputs.require_finite_rows(points, values, what)
            draws = Draws(points, *design, self._households)
            if by is not None:
                codes, labels = inputs.read_groups(points, by, by_name(by))
                groups = self._groups(weights, values, codes, len(labels))
                found = [estimate(pieces, draws, is_mean) for pieces in groups]
                names = by if inputs.lists_columns(points, by) else [by_name(by)]
                return _as_frame(found, labels, names)
            everyone = inputs.ones(weights)
            (pieces,) = self._groups(weights, values, everyone.map(np.zeros_like, np.int8), 1)
            if (whole := estimate(pieces, draws, is_mean)) is None:
                raise ValueError("No row in given= has any weight, so the mean is undefined.")
            return whole

    def _groups(
        self, weights: Rows[Array], values: Rows[Array], codes: Rows[Array], count: int
    ) -> Iterator[list[Piece]]:
        """For each code, the problems that hold its rows."""
        if isinstance(self._fitted, Areas):
            for members in split(in_memory(codes)):
                yield _in_areas(self._fitted, weights, values, codes, members)
        elif count == 1:
            yield [Piece(self._fitted, weights, values)]
        else:
            for code in range(count):
                own = weights.map(_where, codes, code)
                yield [Piece(self._fitted, own, values.map(_counted, own))]

    def _remarks(self) -> list[str]:
        lines = [diagnostics.account(self._eligible)]
        if clipped := sum(fit.clipped_rows() for fit in self._fits):
            lines.append(f"Rows at a bound: {clipped:,}")
        if self.report.boundary:
            lines.append(f"Some rows have no weight, because of: {listing(self.report.boundary)}")
        notes = self.report.notes
        lines += notes[:_SHOWN_NOTES]
        if len(notes) > _SHOWN_NOTES:
            lines.append(f"There are {len(notes) - _SHOWN_NOTES:,} more in report.notes.")
        return lines


def _in_areas(
    areas: Areas, weights: Rows[Array], values: Rows[Array], codes: Rows[Array], members: Array
) -> list[Piece]:
    """A piece for each area that has some of these rows, which are all those of one code."""
    code = in_memory(codes)[members[0]]
    pieces = []
    for number in np.unique(areas.partition.codes[members]).tolist():
        rows = areas.partition.rows[number]
        own = _where(in_memory(weights)[rows], in_memory(codes)[rows], code)
        counted = _counted(in_memory(values)[rows], own)
        fit, draws = areas.area(number)
        pieces.append(Piece(fit, InMemory(own), InMemory(counted), draws))
    return pieces
