"""Fit a logistic regression at a falling sequence of penalties, each from the one before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Unpack

import numpy as np

from maxent.classifiers.design import Design, Terms
from maxent.classifiers.fitting import Fitted, as_fitted, fix_gauge, penalised
from maxent.classifiers.inputs import Cases
from maxent.classifiers.keywords import PathOptions
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.penalties import Penalties, read_penalties
from maxent.core.existence.face import Face
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.solution import Solution, Steps
from maxent.core.solvers.lasso_path import follow_path
from maxent.core.solvers.runs import Stretch
from maxent.data.numbers import as_finite
from maxent.linalg import Array, require_finite
from maxent.typing import Amounts, ByRow, Data, Limits, Values

# The weakest lasso and ridge of a grid, as shares of those that flatten the narrowest column.
_WEAKEST_LASSO = 1e-3
_WEAKEST_RIDGE = 1e-5
# With less weight than this, a still weaker ridge would leave separated terms all but free.
_LEAST_WEIGHT = 1e3
# With this share of lasso, most coefficients of wide data are 0.
_SPARSE_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class LogisticPath:
    """The fits of `logistic_path`.

    Attributes
    ----------
    strengths : ndarray
        From the strongest.
    coefs : ndarray of shape (strengths, rows of `coef_`, columns)
    intercepts : ndarray of shape (strengths, rows of `coef_`)
    terms : sequence of str
        The name of each column.
    classes : ndarray
    """

    strengths: Array
    coefs: Array
    intercepts: Array
    terms: list[str]
    classes: Array


def logistic_path(
    X: Data,
    y: ByRow,
    strengths: int | Values = 100,
    l1_ratio: float = 1,
    sample_weight: ByRow | None = None,
    *,
    offset: ByRow | None = None,
    **params: Unpack[PathOptions],
) -> LogisticPath:
    """Fit a logistic regression at each strength of a lasso, an elastic net or a ridge.

    The penalty is strength·(l1_ratio·Σ|b| + (1 − l1_ratio)·Σ(b − prior_mean)²). Each fit passes the
    same final check as one of `LogisticRegression`.

    Parameters
    ----------
    X, y, sample_weight, offset
        As in `LogisticRegression.fit`.
    strengths : int or sequence of float
        The strengths, or how many to space between a model with no slopes and a nearly
        unpenalised one. If no column could have a slope, a count gives just one.
    l1_ratio : float
        0 is a ridge, 1 a lasso, and anything between an elastic net.
    **params
        Those of `LogisticRegression`, but for `l2`, `l1` and `firth`.

    Returns
    -------
    LogisticPath

    Examples
    --------
    >>> path = me.logistic_path([[0], [1], [2], [3]], [0, 1, 0, 1], strengths=[2, 0.5])
    >>> path.coefs.ravel().round(2)
    array([0.  , 0.41])

    References
    ----------
    Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via
    coordinate descent. Journal of Statistical Software 33.
    """
    if taken := sorted(params.keys() & {"l2", "l1", "firth"}):
        raise TypeError(
            f"logistic_path takes no {taken[0]}: strengths and l1_ratio set the penalty."
        )
    model = _Tracer(**params)
    model.strengths = strengths
    model.l1_ratio = l1_ratio
    model.fit(X, y, sample_weight, offset)
    first = int(model._terms.has_intercept)
    intercepts = model.tables[:, :, :first].sum(axis=2)
    coefs = model.tables[:, :, first:]
    return LogisticPath(model.strengths_, coefs, intercepts, model.terms_, model.classes_)


class AlongPath:
    """Gives a logistic regression the penalty that `strengths` and `l1_ratio` set."""

    strengths: int | Values
    l1_ratio: float
    prior_mean: Amounts | None
    bounds: Limits | None
    standardize: bool

    def _lasso_share(self) -> float:
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        return float(self.l1_ratio)

    def _is_lasso(self) -> bool:
        return self._lasso_share() > 0

    def _penalties(self, terms: Terms) -> Penalties:
        """At a strength of 1."""
        l1 = self._lasso_share()
        unit = read_penalties(terms, 1 - l1, l1, self.prior_mean, self.bounds, self.standardize)
        if l1 == 1 and unit.centre is not None:
            raise ValueError("prior_mean is the centre of a ridge, so it needs l1_ratio below 1.")
        return unit


class _Tracer(AlongPath, LogisticRegression):
    """Reads its data as any fit does, and keeps the coefficients at every strength."""

    def _minimise(self, design: Design, rows: Cases, options: Options) -> Fitted:
        unit = self._penalties(design.terms)
        self.strengths_ = read_strengths(self.strengths, design, rows, unit)
        unit = unit.on(design)
        penalties = unit.times(self.strengths_[-1])
        problem = penalised(design, rows, penalties)
        stretches: Iterable[Stretch] = follow(design, rows, unit, self.strengths_, options)
        if self.l1_ratio >= _SPARSE_RATIO:
            # These take little room, so the solver can free its own before the tables are made.
            stretches = list(stretches)
        self.tables = np.zeros((len(self.strengths_), design.shown_classes, len(design.terms)))
        done = 0
        for stretch in stretches:
            count = len(stretch.tables)
            self.tables[done : done + count, :, stretch.columns] = shown(design, stretch)
            done += count
        beta = stretch.beta(-1, design.dual.size)
        fix_gauge(self.tables, design, problem, penalties)
        # Only the tables are shown, but a fit ends with one solution.
        solution = Solution(problem, Face(), problem.at(beta), Steps(options.solver, 0), ())
        return as_fitted(design, rows, solution, penalties, None)


def follow(
    design: Design, rows: Cases, unit: Penalties, strengths: Array, options: Options
) -> Iterator[Stretch]:
    """The dual's β at each multiple of a penalty. Call this inside `parallel`."""
    unit = unit.on(design)
    return follow_path(lambda s: penalised(design, rows, unit.times(s)), strengths, options)


def shown(design: Design, stretch: Stretch) -> Array:
    """The tables of a stretch in the user's units, with the rows that `coef_` has."""
    betas = stretch.tables.reshape(len(stretch.tables), -1)
    return design.dual.units.take(stretch.columns).coefficients(betas)[:, -design.shown_classes :]


def read_strengths(strengths: int | Values, design: Design, rows: Cases, unit: Penalties) -> Array:
    """From the strongest."""
    if not isinstance(strengths, Integral):
        listed = as_finite(strengths, "strengths")
        if listed.ndim != 1 or not len(listed) or listed.min() <= 0:
            raise ValueError("strengths must be a count, or a list of positive numbers.")
        return np.sort(listed)[::-1] * 1.0
    if int(strengths) < 1:
        raise ValueError(f"strengths must be at least 1, not {strengths}.")
    ends = _ends(design, rows, unit)
    return np.ones(1) if ends is None else np.geomspace(*ends, int(strengths))


def _ends(design: Design, rows: Cases, unit: Penalties) -> tuple[float, float] | None:
    """From flattening the widest column, to barely touching the narrowest."""
    dual = design.dual
    first = int(design.has_intercept)
    # What the penalty takes for one unit of each column.
    units = np.ones(len(design.terms))
    if unit.is_standardized:
        units[first:] = design.deviations()
    used = ~np.asarray(dual.units.constant) & (units > 0)
    used[:first] = False
    if not used.any():
        return None
    scales = dual.scales.take(np.flatnonzero(used))
    factor = (dual.units.factor * units)[used]
    # A rare dummy is as wide as a common one here, unless it is standardised.
    is_spread = (scales.offset > 0) | unit.is_standardized
    sizes = np.where(is_spread, scales.spread, scales.typical) / factor
    if not unit.l1:
        widest = ((scales.spread / factor) ** 2).max()
        narrowest = min(sizes.min() ** 2, widest)
        return rows.weight * widest, _WEAKEST_RIDGE * max(rows.weight, _LEAST_WEIGHT) * narrowest
    thresholds = _thresholds(design, rows, unit.on(design))[used] / units[used] / unit.l1
    if not thresholds.any():
        return None
    return thresholds.max(), _WEAKEST_LASSO * (thresholds / sizes).max() * sizes.min()


def _thresholds(design: Design, rows: Cases, unit: Penalties) -> Array:
    """The lasso that holds each column's coefficients as near 0 as their bounds allow."""
    dual = design.dual
    first = int(design.has_intercept)
    low, high = unit.bounds or (np.array(-np.inf), np.array(np.inf))
    nearest = np.clip(np.zeros(design.terms.columns), low, high)
    beta = dual.start()
    if nearest.any():
        fixed = replace(Penalties.none(), bounds=(nearest, nearest))
        beta = fit(penalised(design, rows, fixed), Options()).point.beta
    elif design.has_offset and design.has_intercept:
        slopes = dual.units.tiled(np.arange(len(design.terms)) > 0)
        beta = fit(penalised(design, rows, Penalties.none()).holding(slopes), Options()).point.beta
    gradient = dual.units.sums(require_finite(dual.evaluate(beta)[1]))
    gradient[:, first:] *= np.where(gradient[:, first:] < 0, nearest < high, nearest > low)
    return rows.weight * np.abs(gradient).max(axis=0)
