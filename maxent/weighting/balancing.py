"""Entropy balancing: weight the arms of a study so that their covariates match."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.report import Report
from maxent.data.frames import is_frame, is_name, is_series
from maxent.data.levels import as_labels
from maxent.distributions.distribution import read_only
from maxent.distributions.pairing import require_one_order
from maxent.distributions.points import Points
from maxent.errors import InfeasibleError, listing
from maxent.linalg import (
    TINY,
    Array,
    InMemory,
    NonFiniteError,
    Rows,
    in_memory,
    parallel,
    require_finite,
)
from maxent.typing import ByLabel, ByRow, Feature, Frame, NameOrNames
from maxent.weighting import diagnostics, inputs
from maxent.weighting.calibration import Calibration, calibrate
from maxent.weighting.cells import Cells
from maxent.weighting.covariates import Covariates, Group, per_covariate
from maxent.weighting.draws import Draws
from maxent.weighting.study import Study, read_study
from maxent.weighting.variance import Estimate, Influence, Regression

if TYPE_CHECKING:
    import pandas as pd

# Rounding to well below any tolerance keeps 1e-17 and -0 out of printed tables.
_SMD_DECIMALS = 12


def balance(
    frame: Frame,
    treatment: ByRow,
    covariates: NameOrNames,
    *,
    estimand: str = "ATT",
    moments: int | ByLabel[int] = 1,
    tolerance: float | ByLabel[float] = 0.0,
    treated: Hashable = None,
    base_weights: ByRow | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Balanced:
    """Find the weights of greatest entropy that give every arm the same covariate means.

    Parameters
    ----------
    frame : pandas or polars DataFrame, or pyarrow Table
    treatment : column name or array
        0 and 1, booleans, any two labels of which `treated` names one, or up to 100 labels.
    covariates : list of column names
        Numeric columns are matched in mean, and text or categorical ones in each level's share.
    estimand : {"ATT", "ATC", "ATE"}
        Whom the effect is for. The controls are weighted to match the treated, the treated to
        match the controls, or each arm to match the whole sample. With three or more arms, the ATT
        matches every other arm to `treated`, and there is no ATC.
    moments : int, or a dict by covariate
        2 also matches the variances of numeric covariates, 3 their skewness, and so on.
    tolerance : float, or a dict by covariate
        The standardised mean difference that may remain.
    treated : label, optional
        The value of `treatment` that marks the treated rows.
    base_weights : column name or array, optional
        Sampling weights. They define the population to match, and the weights stay near them.
    bounds : (low, high), optional
        Limits on each weight, as multiples of its base weight's share of its arm.
    tol : float
        The largest residual allowed, in standard deviations of its term.
    max_iter : int

    Returns
    -------
    Balanced

    Raises
    ------
    InfeasibleError
        If the arms overlap too little for any weights to balance them.
    ConvergenceError
        If the answer fails the final check.

    Examples
    --------
    >>> import pandas as pd
    >>> import maxent as me
    >>> study = pd.DataFrame({"treated": [1, 0, 0], "age": [30, 20, 60]})
    >>> me.balance(study, "treated", ["age"]).weights.round(6)
    array([1.  , 0.75, 0.25])

    References
    ----------
    Hainmueller (2012). Entropy balancing for causal effects: a multivariate reweighting method to
    produce balanced samples in observational studies. Political Analysis 20.
    """
    options = Options("newton", tol, max_iter)
    points = inputs.read_frame(frame)
    by_row = [("The treatment", treatment), ("base_weights", base_weights)]
    points = require_one_order(by_row, points)
    limits = inputs.read_bounds(bounds)
    names = _read_names(covariates, treatment)
    allowed = _read_tolerance(tolerance, names)
    with parallel(), inputs.naming_gaps(points, [treatment, *names]):
        given = inputs.read_base_weights(points, base_weights)
        base = None if given is None else in_memory(given)
        study = read_study(points, treatment, treated, base, estimand)
        terms = Covariates(points, names, moments, study.population)
        try:
            target = require_finite(terms.means(study.population))
            aims = target, _slack(study, terms, allowed)
            fits = {
                arm: _fit_arm(study, arm, terms, aims, limits, options) for arm in study.weighted
            }
        except NonFiniteError:
            terms.name_non_finite(points)
        weights = np.zeros(len(points))
        for arm, group in study.arms.items():
            weights[group.rows] = in_memory(fits[arm].shares) if arm in fits else group.shares
    return Balanced(read_only(weights), points, study, terms, target, fits)


def _read_tolerance(tolerance: Any, names: list[Any]) -> dict[Any, Any]:
    allowed = per_covariate(tolerance, names, 0.0, "tolerance")
    if wrong := [v for v in allowed.values() if not (isinstance(v, Real) and float(v) >= 0)]:
        raise ValueError(f"tolerance must be a number that is 0 or more, not {wrong[0]!r}.")
    return allowed


def _slack(study: Study, terms: Covariates, allowed: dict[Any, Any]) -> Array:
    """How far each weighted arm's mean of each term may be from the target."""
    slack = np.array([allowed[name] for name in terms.owners], float)
    if not slack.any():
        return slack
    # A constant term has no deviation, and an infinite tolerance times 0 would be NaN.
    slack *= np.maximum(require_finite(study.deviations(terms)), TINY)
    # Two arms that each stray half the tolerance differ by no more than all of it.
    return slack / 2 if study.focal is None else slack


def _read_names(covariates: Any, treatment: Any) -> list[Any]:
    if isinstance(covariates, Mapping):
        raise TypeError("covariates must be a list. moments= and tolerance= take a dict by name.")
    is_one = isinstance(covariates, str) or not np.iterable(covariates)
    covariates = as_labels(covariates).tolist() if is_series(covariates) else covariates
    names = [covariates] if is_one else list(covariates)
    if is_frame(covariates) or getattr(covariates, "ndim", 1) != 1 or not all(map(is_name, names)):
        raise TypeError("covariates must be a list of column names. Add new columns to the frame.")
    if not names:
        raise ValueError("There are no covariates to balance.")
    if is_name(treatment) and treatment in names:
        raise ValueError(f"The treatment {treatment!r} cannot be one of the covariates.")
    return list(dict.fromkeys(names))


def _fit_arm(
    study: Study,
    arm: Any,
    terms: Covariates,
    aims: Sequence[Array],
    bounds: inputs.Bounds | None,
    options: Options,
) -> Calibration:
    group = study.arms[arm]
    lead = f"The {study.title(arm)} cannot be weighted to match the {study.title(study.focal)}."
    remedy = "Allow some imbalance with tolerance=, or drop the rows or terms that do not overlap."
    constraints = terms.constraints(group.rows, *aims)
    levels = constraints.parts[bool(terms.powers) :]
    for column, part in zip(terms.categorical.values(), levels, strict=True):
        absent = (group.level_shares(column) == 0) & (part.targets.lower > 0)
        if names := [part.targets.names[level] for level in np.flatnonzero(absent)]:
            message = f"{lead} None of them has {listing(names)}. Merge levels, or drop those rows."
            raise InfeasibleError(message, names[:1])
    try:
        return calibrate(constraints, InMemory(group.shares), bounds, options)
    except InfeasibleError as error:
        # The targets come from the data here, so the advice to change one would be no use.
        message = f"{lead} {error.cause} {remedy}"
        raise InfeasibleError(message, error.constraints, error.closest) from None


@dataclass(frozen=True, repr=False, eq=False)
class Balanced(diagnostics.Weighted):
    """The result of `balance`.

    Attributes
    ----------
    weights : ndarray
        One per row, in order, summing to 1 in each arm.
    """

    weights: Array
    _points: Points
    _study: Study
    _terms: Covariates
    _target: Array
    _fits: dict[Any, Calibration]

    @property
    def estimand(self) -> str:
        """Whom the effect is for: ATT, ATC or ATE."""
        return self._study.estimand

    @property
    def reports(self) -> dict[Hashable, Report]:
        """The solver's report for each arm that was reweighted. Two are "treated" and "control"."""
        return {arm: fit.report for arm, fit in self._fits.items()}

    @cached_property
    def _columns(self) -> dict[str, Array]:
        with parallel():
            before = {arm: self._terms.means(group) for arm, group in self._study.arms.items()}
            after = before | {arm: fit.report.achieved for arm, fit in self._fits.items()}
            deviations = self._study.deviations(self._terms)
            columns = dict[str, Array]()
            for stage, means in ("before", before), ("after", after):
                gap = self._study.gaps(means)
                columns |= {f"{arm}_{stage}": values for arm, values in means.items()}
                smd = np.where(deviations > 0, gap / deviations, 0).round(_SMD_DECIMALS) + 0.0
                columns |= {f"smd_{stage}": smd, "target": self._target}
        return columns

    @property
    def table(self) -> pd.DataFrame:
        """For each term, the arms' means and their standardised difference, before and after."""
        import pandas as pd

        return pd.DataFrame(self._columns, pd.Index(self._terms.names, name="term"))

    @property
    def _by_arm(self) -> dict[Any, Rows[Array]]:
        return {arm: InMemory(self.weights[group.rows]) for arm, group in self._study.arms.items()}

    @property
    def effective_size(self) -> pd.Series:
        """Kish's effective sample size, by arm."""
        import pandas as pd

        return pd.Series({arm: diagnostics.effective_size(w) for arm, w in self._by_arm.items()})

    @property
    def design_effect(self) -> pd.Series:
        """Kish's, by arm: the rows with a positive base weight, over the effective size."""
        return [len(group.rows) for group in self._study.arms.values()] / self.effective_size

    @property
    def spread(self) -> pd.DataFrame:
        """Quantiles of each arm's weights, as multiples of their mean."""
        import pandas as pd

        return pd.DataFrame({arm: diagnostics.spread(w) for arm, w in self._by_arm.items()})

    @cached_property
    def _regressions(self) -> dict[Any, Regression]:
        return {arm: Regression(fit) for arm, fit in self._fits.items()}

    def _influence(self, arm: Any, group: Group, centred: Array) -> Influence:
        if arm in self._fits:
            base = InMemory(group.shares)
            cells = Cells([], inputs.ones(base))
            return self._regressions[arm].influence(
                InMemory(centred), InMemory(centred != 0), base, cells
            )
        terms = group.shares * centred / np.sqrt(1 - group.shares)
        return Influence(InMemory(terms), np.zeros(len(self._target)), len(centred) - 1)

    def _read_outcome(self, points: Points, outcome: Any, arms: list[Any]) -> Array:
        """With 0 in the rows that do not count."""
        what = inputs.outcome_name(outcome)
        numbers = in_memory(inputs.read_numbers(points, outcome, what))
        values = np.zeros(len(points))
        for arm in arms:
            rows = self._study.arms[arm].rows
            values[rows] = np.where(self.weights[rows] > 0, numbers[rows], 0.0)
        inputs.require_finite_rows(points, InMemory(values), what)
        return values

    def effect(
        self,
        outcome: Feature,
        *,
        contrast: tuple[Hashable, Hashable] | None = None,
        clusters: ByRow | None = None,
        strata: ByRow | None = None,
    ) -> Estimate:
        """The weighted mean of one arm less that of another.

        The standard error accounts for the fitted weights, and for the targets being estimates.

        Parameters
        ----------
        outcome : column name, array, or function of the frame
            It may be missing in the other arms.
        contrast : (a, b), optional
            Two values of the treatment, for arm a less arm b. With two arms, the default is the
            treated less the controls.
        clusters, strata : column name(s) or array, optional
            The sampling design. By default rows were drawn independently.

        Returns
        -------
        Estimate
        """
        points = inputs.unchanged(self._points)
        require_one_order(
            {"outcome": outcome, "clusters": clusters, "strata": strata}.items(), points
        )
        population = self._study.population
        arms = self._study.contrasted(contrast)
        with parallel():
            values = self._read_outcome(points, outcome, arms)
            effect = 0.0
            terms = np.zeros(len(points))
            slopes = np.zeros(len(self._target))
            draws = Draws(points, clusters, strata)
            dfs = list[int]()
            for sign, arm in zip((1, -1), arms, strict=True):
                group = self._study.arms[arm]
                mean = self.weights[group.rows] @ values[group.rows]
                own = self._influence(arm, group, values[group.rows] - mean)
                terms[group.rows] = sign * in_memory(own.rows)
                effect += sign * mean
                slopes += sign * own.slopes
                dfs += own.df, draws.df(InMemory(group.rows))
            shares = population.shares
            rows = population.rows
            moved = self._terms.scores(rows, slopes, self._target)
            terms[rows] += shares * moved / np.sqrt(1 - shares)
            return Estimate._of(effect, draws.variance(InMemory(terms)), min(dfs))

    def _remarks(self) -> list[str]:
        return [f"{arm}: {diagnostics.account(w)}" for arm, w in self._by_arm.items()]
