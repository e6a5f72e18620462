"""A distribution's summary: Cov(β) = (H + Σ)⁻¹ S (H + Σ)⁻¹, for the covariance S of its targets."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from maxent.core.covariance import Covariance, covariance, unit_directions
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.continuous.density import Integrated
from maxent.distributions.distribution import Distribution
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.listed import FiniteDistribution
from maxent.distributions.marginal import Marginal
from maxent.distributions.masses import Masses
from maxent.distributions.uncertainty import sources
from maxent.distributions.uncertainty.discrete import FactoredFamily, ListedFamily, MassesFamily
from maxent.distributions.uncertainty.family import Family, NoValidErrors
from maxent.distributions.uncertainty.integrated import IntegratedFamily
from maxent.distributions.uncertainty.sources import Request, Sample
from maxent.errors import listing
from maxent.inference.analysis import Analysis
from maxent.inference.summary import Summary, coefficient_columns
from maxent.inference.wald import require_level
from maxent.linalg import Array, parallel

# A variance below this share of the one that it is compared with is rounding.
_NO_VARIANCE = 1e-10
_UNVARYING = "It depends on the β of a feature that does not vary in the samples."
_REDUNDANT = "It depends on which of the redundant constraints has β = 0."


@dataclass
class DistributionAnalysis(Analysis):
    """`beta` has each moment's β, and then the shift in each conditional moment's target."""

    fitted: Distribution
    family: Family | None
    beta: Array
    covariance: Covariance | None
    why_blank: str

    def __post_init__(self) -> None:
        self.shown = slice(len(self.fitted.beta))

    def at(self, beta: Array) -> Distribution:
        if self.family is None:
            return self.fitted
        with parallel():
            return self.family.neighbour(*np.split(beta - self.beta, [len(self.fitted.beta)]))

    def rows_named(self, name: Hashable) -> Array | None:
        """All the columns of a moment with this name."""
        owners = [
            getattr(constraint, "name", None)
            for constraint, targets in self.fitted._declared
            for _ in targets.names
        ]
        rows = np.flatnonzero([isinstance(owner, str) and owner == name for owner in owners])
        return rows if rows.size and name not in self.fitted.report.names else None


def summarise(fitted: Distribution, request: Request, level: float) -> Summary:
    import pandas as pd

    require_level(level)
    _require_summary(fitted, request)
    targets = Constraints([Evaluated(None, own) for _, own in fitted._declared]).targets
    with parallel():
        samples = sources.read_samples(fitted._sources(request), request, targets.names)
        try:
            analysis = _analyse(fitted, targets, samples)
            notes = _notes(fitted, targets, samples)
        except NoValidErrors as reason:
            analysis = DistributionAnalysis(fitted, None, fitted.beta, None, str(reason))
            notes = [f"No errors are given. {reason}"]
    index = pd.Index(targets.names, name="constraint")
    table = pd.DataFrame(coefficient_columns(analysis, level), index)
    df = None
    if analysis.covariance is not None:
        is_slack = targets.lower < targets.upper
        is_redundant = analysis.covariance.take(analysis.shown).aliased.any(axis=1)
        reasons = [is_slack, is_redundant, table["se"].isna()]
        remarks = np.select(reasons, ["bound does not bind", "redundant", "no valid error"], "")
        table.loc[remarks != "", "se":] = np.nan
        if (remarks != "").any():
            table["note"] = remarks
        if (remarks == "no valid error").any():
            notes.append(f"Where there is no valid error: {_UNVARYING}")
        df = int((~is_slack & ~is_redundant).sum())
    nobs = round(sum(sample.size for sample in samples)) if samples else None
    return Summary(type(fitted).__name__, table, notes, level, analysis, nobs=nobs, df=df)


def _require_summary(fitted: Distribution, request: Request) -> None:
    if isinstance(fitted, Masses) and (request.counts or request.cov == "fisher"):
        raise ValueError(
            "Masses with a free total are no distribution to draw from, so they take neither "
            "counts=True nor cov='fisher'. Give the targets' errors as sigma= or cov=."
        )
    if fitted._exponent.conditions:
        raise ValueError(
            "A conditioned distribution has no summary of its own. Use that of the whole, as in "
            "whole.summary().estimate(lambda d: d.condition(values).expect(f))."
        )
    if len(fitted.beta) > DENSE_LIMIT:
        raise ValueError(
            f"A summary takes at most {DENSE_LIMIT:,} constraints, and this fit has "
            f"{len(fitted.beta):,}."
        )


def _has_error(targets: Targets, samples: Sequence[Sample]) -> Array:
    has_error = targets.sigma > 0
    for sample in samples:
        has_error[sample.moments] = True
    return has_error


def _require_regular(fitted: Distribution, targets: Targets, samples: Sequence[Sample]) -> None:
    """Raise unless β is a smooth function of targets that have an error."""
    report = fitted.report
    has_error = _has_error(targets, samples)
    if not has_error.any():
        tables = any(isinstance(constraint, Marginal) for constraint, _ in fitted._declared)
        raise NoValidErrors(
            "Every target is exact, so there is no error to carry. Take targets from_samples, or "
            "give their sigma= or cov=."
            + (" If the tables count samples, pass counts=True." if tables else "")
        )
    if report.status == "boundary":
        raise NoValidErrors(
            f"The fit is put on a boundary by {listing(report.boundary)}, where β is infinite."
        )
    is_bounded = targets.lower < targets.upper
    for faults, what in (report.beta != 0, "is at a bound"), (has_error, "has bounds and an error"):
        if (rows := np.flatnonzero(faults & is_bounded)).size:
            raise NoValidErrors(
                f"{targets.names[rows[0]]!r} {what}, so the fit is not a smooth function of the "
                "targets. To take a bound as binding, make it a target."
            )
    if any(sample.size < 2 for sample in samples):
        raise NoValidErrors("There are fewer than two samples.")


def _family(fitted: Distribution) -> Family:
    if isinstance(fitted, Masses):
        return MassesFamily(fitted)
    if isinstance(fitted, FiniteDistribution):
        return ListedFamily(fitted)
    if isinstance(fitted, FactoredDistribution):
        return FactoredFamily(fitted)
    assert isinstance(fitted, Integrated)
    return IntegratedFamily(fitted)


def _analyse(
    fitted: Distribution, targets: Targets, samples: Sequence[Sample]
) -> DistributionAnalysis:
    _require_regular(fitted, targets, samples)
    family = _family(fitted)
    response = _Response(family, targets)
    implied = response.implied()
    spread = sources.target_covariance(targets, samples, implied)
    response.require_consistent(spread)
    is_unvarying = np.zeros(len(spread), bool)
    for sample in samples:
        own = sample.moments
        is_unvarying[own] = spread[own, own] * sample.size < _NO_VARIANCE * implied[own, own]
    carried = response.carried(spread, is_unvarying)
    beta = np.append(fitted.beta, np.zeros(len(family.conditional)))
    why_blank = _UNVARYING if carried.unknown.size else _REDUNDANT
    return DistributionAnalysis(fitted, family, beta, carried, why_blank)


class _Response:
    """How the solution moves with the targets, to first order."""

    def __init__(self, family: Family, targets: Targets) -> None:
        objective = family.objective
        constraints = family.constraints
        size = len(targets.names)
        self._family = family
        self._names = targets.names
        self._own = constraints.coordinate(np.arange(size))
        self._is_exact = targets.lower == targets.upper
        self._factor = objective.units.factor
        self._hessian = objective.hessian(family.origin)

        free = np.zeros(objective.size, bool)
        free[self._own] = self._is_exact
        aliased = np.zeros(objective.size, bool)
        aliased[self._own] = np.isin(targets.names, family.fitted.report.redundant)
        ridge = None
        if targets.sigma.any():
            noise = constraints.with_events().noise.matrix()
            ridge = noise * np.outer(self._factor, self._factor) / family.mass
        self._inverse = covariance(objective, family.origin, free, ridge, aliased & free)

        # A conditional target counts in proportion to its event, and also moves its feature.
        self._weight = self._factor[self._own] / family.mass
        self._weight[family.conditional] *= family.event_masses
        self._forces = np.zeros((objective.size, size))
        self._forces[self._own, np.arange(size)] = self._weight
        events = slice(len(constraints.owner), None)
        tilts = family.fitted.beta[family.conditional] / self._factor[events]
        self._forces[:, family.conditional] += self._hessian[:, events] * tilts

    def implied(self) -> Array:
        """The covariance of the targets that one draw from the fit would give."""
        return self._hessian[np.ix_(self._own, self._own)] / np.outer(self._weight, self._weight)

    def require_consistent(self, spread: Array) -> None:
        """Features that repeat each other must have errors that do, or no β would meet them."""
        repeats = self._inverse.null.T @ self._forces
        variances = ((repeats @ spread) * repeats).sum(axis=1)
        most = (np.abs(repeats) @ np.sqrt(np.abs(spread.diagonal()))) ** 2
        # A repeat among exact targets involves the others only through rounding.
        floor = (spread.diagonal() / np.maximum(self.implied().diagonal(), 1e-300)).max()
        for column in np.flatnonzero(variances > _NO_VARIANCE * np.maximum(most, floor))[:1]:
            name = self._names[self._inverse.aliased[self._own, column].argmax()]
            raise NoValidErrors(
                f"{name!r} repeats other constraints, but its error does not repeat theirs, so "
                "other samples would conflict. Leave one of them out."
            )

    def carried(self, spread: Array, is_unknown: Array) -> Covariance:
        """Of β in the user's units, and of the conditional targets."""
        inverse = self._inverse
        conditional = self._family.conditional
        slopes = inverse.axes.T @ self._forces
        lengths = np.zeros(len(inverse.axes))
        lengths[self._own] = np.linalg.norm(inverse.axes[self._own], axis=1) * is_unknown
        inverse = inverse.without(unit_directions(lengths > 0) * lengths[:, None])
        in_user_units = inverse.along(inverse.directions * self._factor[:, None]).take(self._own)

        # A conditional target that has an error is a further axis, one deviation long.
        moves = spread[conditional, conditional] > 0
        deviations = np.sqrt(self.implied()[conditional, conditional])
        shifts = np.eye(len(spread))[conditional[moves]] / deviations[moves, None]
        slopes = np.vstack([slopes, shifts])
        padded = in_user_units.along(np.pad(in_user_units.directions, ((0, len(moves)), (0, 0))))
        axes = block_diag(in_user_units.axes, np.diag(deviations)[:, moves])
        return replace(padded, axes=axes, spread=slopes @ spread @ slopes.T)


def _notes(fitted: Distribution, targets: Targets, samples: Sequence[Sample]) -> list[str]:
    notes = [sample.note for sample in samples]
    is_noisy = targets.sigma > 0
    is_measured = is_noisy.copy()
    for sample in samples:
        is_measured[sample.moments] = False
    if is_measured.any():
        notes.append(f"Measurement error of {listing(np.array(targets.names)[is_measured])}.")
    if is_noisy.any():
        notes.append("Noise shrinks β towards 0. The errors leave that bias out.")
    if (is_exact := ~_has_error(targets, samples) & (targets.lower == targets.upper)).any():
        notes.append(f"Taken as exact: {listing(np.array(targets.names)[is_exact])}.")
    if fitted.report.redundant:
        notes.append("A redundant constraint has β = 0, and the others are measured from it.")
    return notes
