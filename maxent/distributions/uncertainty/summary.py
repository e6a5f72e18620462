"""A distribution's summary: Cov(β) = (H + Σ)⁻¹ S (H + Σ)⁻¹, for the covariance S of its targets."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maxent.core.covariance import Covariance
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.distributions.constraints import Targets, joined_targets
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
from maxent.distributions.uncertainty.response import NO_VARIANCE, Response
from maxent.distributions.uncertainty.sources import Request, Sample
from maxent.errors import listing
from maxent.inference.analysis import Analysis
from maxent.inference.summary import Summary, coefficient_columns
from maxent.inference.wald import require_level
from maxent.linalg import Array, parallel

SHRUNK = "Noise shrinks β towards 0. The errors leave that bias out."
_CONSTANT = "constant in the samples"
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

    def original(self) -> Distribution:
        return self.fitted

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
    targets = joined_targets([own for _, own in fitted._declared])
    with parallel():
        samples = sources.read_samples(fitted._sources(request), request, targets.names)
        try:
            analysis = _analyse(fitted, targets, samples)
            notes = _notes(fitted, targets, samples)
        except NoValidErrors as reason:
            analysis = DistributionAnalysis(fitted, None, fitted.beta, None, str(reason))
            notes = [f"No errors are given. {reason}"]
    df = None
    if analysis.covariance is not None:
        remarks = _remarks(targets, analysis.covariance.take(analysis.shown))
        df = int(np.isin(remarks, ["", _CONSTANT]).sum())
    if fitted._gauge is not None:
        analysis = _gauged(analysis, fitted._gauge)
    index = pd.Index(targets.names, name="constraint")
    table = pd.DataFrame(coefficient_columns(analysis, level), index)
    if analysis.covariance is not None:
        remarks = _remarks(targets, analysis.covariance.take(analysis.shown))
        if (is_blank := remarks != "").any():
            table.loc[is_blank, "se":] = np.nan
            table["note"] = remarks
        if _CONSTANT in remarks:
            notes.append("The β of a feature that does not vary in the samples has no valid error.")
    nobs = round(sum(sample.size for sample in samples)) if samples else None
    return Summary(type(fitted).__name__, table, notes, level, analysis, nobs=nobs, df=df)


def _gauged(
    analysis: DistributionAnalysis, gauge: Callable[[Array], Array]
) -> DistributionAnalysis:
    """The same fit in a gauge, where no coefficient depends on which ones were held at 0."""
    errors = analysis.covariance
    if errors is not None:
        none = errors.null[:, :0]
        errors = replace(errors, axes=errors.mapped(gauge).axes, null=none, aliased=none)
    return replace(analysis, beta=gauge(analysis.beta), covariance=errors)


def _remarks(targets: Targets, errors: Covariance) -> Array:
    """Why each row of the table has no error, or nothing if it has one."""
    reasons = {
        "bound does not bind": targets.lower < targets.upper,
        "redundant": np.any(errors.aliased, axis=1),
        _CONSTANT: errors.is_blank(),
    }
    return np.select(list(reasons.values()), list(reasons), "")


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
    require_size(len(fitted.beta))


def require_size(constraints: int) -> None:
    if constraints > DENSE_LIMIT:
        raise ValueError(
            f"A summary takes at most {DENSE_LIMIT:,} constraints, and this fit has "
            f"{constraints:,}."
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
    response = Response(family, targets)
    implied = response.implied()
    spread = sources.target_covariance(targets, samples, implied)
    response.require_consistent(spread)
    is_unvarying = np.zeros(len(spread), bool)
    for sample in samples:
        own = sample.moments
        is_unvarying[own] = spread[own, own] * sample.size < NO_VARIANCE * implied[own, own]
    carried = response.carried(spread, is_unvarying)
    beta = np.append(fitted.beta, np.zeros(len(family.conditional)))
    why_blank = _UNVARYING if carried.unknown.size else _REDUNDANT
    return DistributionAnalysis(fitted, family, beta, carried, why_blank)


def _notes(fitted: Distribution, targets: Targets, samples: Sequence[Sample]) -> list[str]:
    notes = [sample.note for sample in samples]
    is_noisy = targets.sigma > 0
    is_measured = is_noisy.copy()
    for sample in samples:
        is_measured[sample.moments] = False
    if is_measured.any():
        notes.append(f"Measurement error of {listing(np.array(targets.names)[is_measured])}.")
    if is_noisy.any():
        notes.append(SHRUNK)
    if (is_exact := ~_has_error(targets, samples) & (targets.lower == targets.upper)).any():
        notes.append(f"Taken as exact: {listing(np.array(targets.names)[is_exact])}.")
    if fitted.report.redundant and fitted._gauge is None:
        notes.append("A redundant constraint has β = 0, and the others are measured from it.")
    return notes
