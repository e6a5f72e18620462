"""Reweight the rows of a frame to known margins, means and totals."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data.numbers import reject_non_finite
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.distribution import read_only
from maxent.distributions.marginal import Marginal
from maxent.distributions.moment import Moment
from maxent.distributions.pairing import by_point_in, require_one_order
from maxent.distributions.points import Points
from maxent.distributions.unchanged import Borrowed
from maxent.linalg import Array, NonFiniteError, Rows, View, parallel, wrap
from maxent.typing import Amounts, ByLabel, ByRow, Frame
from maxent.weighting import inputs
from maxent.weighting.area_targets import (
    AreaAims,
    read_area_aims,
    read_partition,
    refuse_other_areas,
)
from maxent.weighting.areas import Areas
from maxent.weighting.households import read_households
from maxent.weighting.margins import margin_tables, read_variables
from maxent.weighting.raked import Aims, Asked, Raked, Sample, rake
from maxent.weighting.reweighted import Reweighted


def reweight(
    frame: Frame,
    *,
    margins: ByLabel[Amounts] | None = None,
    means: ByLabel[Amounts] | Frame | None = None,
    totals: ByLabel[Amounts] | Frame | None = None,
    constraints: Moment | Marginal | Iterable[Moment | Marginal] = (),
    base_weights: ByRow | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    total: Amounts | None = None,
    by: ByRow | None = None,
    together: ByRow | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Reweighted:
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
    totals : dict, optional
        The weighted sum of each of these numeric columns. They do not set the weights' own total.
    constraints : Moment, Marginal, or a list of them
        Any other targets: bounded, noisy or conditional ones, or those on functions of the frame.
    base_weights : column name or array, optional
        Design weights. By default all rows start equal.
    bounds : (low, high), optional
        Limits on each weight, as multiples of its base weight once the base weights are scaled to
        the total. None leaves an end open.
    total : float, optional
        What the weights sum to. By default the first margin's total, or else the base weights' sum.
    by : column name or array, optional
        Solve a separate problem for each value, such as an area. Each margin is then a frame with
        a row for each value, and `total` and each mean and total are a dict or a Series by value.
    together : column name(s) or array, optional
        Rows with the same value, such as a household, get one weight. They need one base weight.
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

    Examples
    --------
    >>> import pandas as pd
    >>> import maxent as me
    >>> poll = pd.DataFrame({"sex": ["f", "f", "m"]})
    >>> me.reweight(poll, margins={"sex": {"f": 50, "m": 50}}).weights.round(6)
    array([25., 25., 50.])

    References
    ----------
    Deming and Stephan (1940). On a least squares adjustment of a sampled frequency table when the
    expected marginal totals are known. Annals of Mathematical Statistics 11.

    Deville and Särndal (1992). Calibration estimators in survey sampling. Journal of the American
    Statistical Association 87.
    """
    options = Options("newton", tol, max_iter)
    points = inputs.read_frame(frame, may_be_elsewhere=True)
    _require_in_memory(points, by=by, together=together)
    limits = inputs.read_bounds(bounds)
    marginals, moments = _sort_constraints(constraints)
    by_row = {"base_weights": base_weights, "by": by, "together": together}
    points = require_one_order([*by_row.items(), *by_point_in([*moments, *marginals])], points)
    asked = Asked(margin_tables(margins, points), marginals, means, totals, total)
    fitted: Raked | Areas
    with parallel():
        areas = None if by is None else read_partition(points, by)
        if areas is not None:
            refuse_other_areas(asked, by, points)
        aims = asked.for_all_rows() if areas is None else read_area_aims(asked, areas)
        sample = _read_sample(points, aims, moments, base_weights, together)
        try:
            if isinstance(aims, Aims):
                fitted = rake(sample, aims, limits, options)
            else:
                fitted = Areas(sample, aims, limits, options)
        except NonFiniteError:
            _name_non_finite(sample, points)
            raise
    weights = fitted.weights if fitted.weights.local is None else fitted.weights.map(read_only)
    arrays = [part.values for part in sample.moments if not isinstance(part.values, Rows)]
    features = Borrowed(arrays)
    return Reweighted(weights, points, sample.base, sample.households, fitted, features, tol)


def _require_in_memory(points: Points, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None and not points.source.is_in_memory:
            raise TypeError(
                f"{name}= needs a frame in memory, not a Dask one. Select the columns that the "
                "targets use, and call .compute()."
            )


def _sort_constraints(constraints: Any) -> tuple[list[Marginal], list[Moment]]:
    declared = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if strays := [c for c in declared if not isinstance(c, Moment | Marginal)]:
        raise TypeError(f"constraints must hold Moment or Marginal objects, not {strays[0]!r}.")
    marginals = [c for c in declared if isinstance(c, Marginal)]
    return marginals, [c for c in declared if isinstance(c, Moment)]


def _read_column(points: Points, column: Any, argument: str) -> Rows[Array]:
    what = f"The column {column!r} in {argument}"
    values = inputs.read_numbers(points, column, what)
    inputs.require_finite_rows(points, values, what)
    return values


def _read_sample(
    points: Points, aims: Aims | AreaAims, moments: list[Moment], base_weights: Any, together: Any
) -> Sample:
    base = inputs.read_base_weights(points, base_weights)
    arguments = dict.fromkeys(aims.totals, "totals") | dict.fromkeys(aims.means, "means")
    variables = [variable for marginal in aims.marginals for variable in marginal.variables]
    with inputs.naming_gaps(points, [*variables, *arguments, together]):
        labels = read_variables(aims.marginals, points)
        numbers = {name: _read_column(points, name, own) for name, own in arguments.items()}
        households = read_households(points, together)
    if households is not None and base is not None:
        base = households.one_base_weight(base)
    declared = list(Constraints.evaluate(moments, points).parts)
    like = next(iter(labels.values())).codes if labels else points.source.blank
    return Sample(len(points), inputs.ones(like), base, labels, numbers, declared, households)


def _counting(masses: Array, event: Array | None) -> Array:
    return np.flatnonzero(masses if event is None else masses * event)


def _rows_at(rows: Array, values: Any) -> View:
    return View(wrap(values), rows)


def _name_non_finite(sample: Sample, points: Points) -> None:
    for part in sample.moments:
        _require_finite(part, points, sample.ones if sample.base is None else sample.base)


def _require_finite(part: Evaluated, points: Points, masses: Rows[Array]) -> None:
    used = masses.map(_counting, part.event, is_filter=True)

    def place(row: int, column: int) -> str:
        where = "" if used.local is None else f" at {points.describe(used.local[row])}"
        return f"The feature {part.targets.names[column]!r}{where}"

    reject_non_finite(used.map(_rows_at, part.values), place)
