"""One problem of `reweight`: a sample, its targets, and the weights that meet them."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import getitem, imul
from typing import Any, NamedTuple

import numpy as np

from maxent.core.options import Options
from maxent.core.report import Report
from maxent.data.frames import is_name
from maxent.data.labels import as_dict, by_label
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.marginal import Marginal
from maxent.distributions.moment import Moment
from maxent.errors import InfeasibleError
from maxent.linalg import Array, Rows, unwrapped
from maxent.weighting.calibration import Calibration, calibrate, moments_under
from maxent.weighting.cells import Cells, keeping_constant
from maxent.weighting.households import Households
from maxent.weighting.inputs import Bounds, Labels, ones, read_total
from maxent.weighting.margins import Margins
from maxent.weighting.variance import Influence, Regression


class Sample(NamedTuple):
    """What the targets need of some rows."""

    size: int
    ones: Rows[Array]
    base: Rows[Array] | None
    labels: dict[Any, Labels]
    """The margins' variables, by key."""
    numbers: dict[Any, Rows[Array]]
    """The columns that have a mean or a total."""
    moments: list[Evaluated]
    households: Households | None

    @property
    def has_only_levels(self) -> bool:
        """Whether rows with the same levels get the same multiple of their base weight."""
        return not (self.numbers or self.moments or self.households)


class Aims(NamedTuple):
    marginals: list[Marginal]
    means: dict[Any, Any]
    totals: dict[Any, Any]
    total: float | None


class Asked(NamedTuple):
    """The targets as they were given."""

    margins: list[tuple[Any, Any]]
    """The variables and the table of each."""
    marginals: list[Marginal]
    means: Any
    totals: Any
    total: Any

    def for_all_rows(self) -> Aims:
        return Aims(
            [Marginal(*margin) for margin in self.margins] + self.marginals,
            {} if self.means is None else as_dict(self.means, "means"),
            {} if self.totals is None else as_dict(self.totals, "totals"),
            None if self.total is None else read_total(self.total),
        )


class Error(NamedTuple):
    """The sources of error in a weighted sum."""

    influence: Influence
    """By draw, which is a household or else a row."""
    growth: Rows[Array] | None
    """What each draw adds through the base weights' sum, if that set the weights' total."""
    noise: float
    """The variance that noisy targets add."""


@dataclass(frozen=True)
class Raked:
    calibration: Calibration
    report: Report
    cells: Cells
    base: Rows[Array] | None
    weights: Rows[Array]
    total: float
    is_total_known: bool
    """Whether it was given, and is not the base weights' sum."""
    totals: slice
    """Which of the moments are totals."""

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.calibration)

    def before(self) -> Array:
        return moments_under(self.calibration.constraints, self.calibration.base)

    def clipped_rows(self) -> int:
        return int(self.cells.counts.reduce(np.dot, self.calibration.is_clipped))

    def remarks(self) -> tuple[int, list[str], list[str]]:
        """The rows at a bound, and the report's boundary and notes."""
        return self.clipped_rows(), self.report.boundary, list(self.report.notes)

    def by_draw(self, values: Rows[Array]) -> Rows[Array]:
        """Add up one value per row."""
        return self.cells.sum(values) if isinstance(self.cells, Households) else values

    def error(self, outcome: Rows[Array], counted: Rows[Array]) -> Error:
        """That of the outcome's weighted mean over all the rows. It is 0 outside `counted`."""
        cells = self.cells
        if isinstance(cells, Households):
            outcome = cells.mean(outcome)
            counted = cells.sum(counted).map(np.greater, 0)
            base = self.calibration.base
            cells = Cells([], ones(base))
        elif self.base is None:
            base = ones(outcome).map(_divided, len(outcome))
        else:
            base = self.base.map(np.divide, self.base.reduce(np.sum))
        influence = self._regression.influence(outcome, counted, base, cells)
        slopes = influence.slopes
        constraints = self.calibration.constraints
        noise = float(slopes @ constraints.noise.times(slopes))
        if self.is_total_known:
            return Error(influence, None, noise)
        # A larger total scales the sum, and lowers the means that the totals ask for.
        mean = base.map(np.multiply, cells.spread(self.calibration.ratios)).reduce(np.dot, outcome)
        pull = constraints.by_moment(slopes)[self.totals] @ constraints.targets.target[self.totals]
        return Error(influence, base.map(np.multiply, mean - pull), noise)


def _divided(values: Array, divisor: float) -> Array:
    return keeping_constant(values, lambda own: own / divisor)


def _total_and_gaps(masses: Array) -> tuple[float, int]:
    return float(masses.sum()), len(masses) - int(np.count_nonzero(masses))


def total_name(column: Any) -> str:
    return f"total of {column}"


def _exact(values: Rows[Array], column: Any, target: Any, name: str, argument: str) -> Evaluated:
    if target is None:
        raise ValueError(f"The column {column!r} in {argument} has no target.")
    if is_name(column):
        target = by_label(target, [column], f"The target of {name!r}", "its columns")
    targets = Moment(name, target, name=name).targets(name, 1)
    return Evaluated(unwrapped(values.map(getitem, np.s_[:, None])), targets)


def _numeric(sample: Sample, aims: Aims, total: float) -> list[Evaluated]:
    """The means, and then the totals. Σ w·x is the mean of total·x, so errors keep its units."""
    parts = []
    for column, target in aims.means.items():
        parts.append(_exact(sample.numbers[column], column, target, str(column), "means"))
    for column, target in aims.totals.items():
        values = sample.numbers[column].map(np.multiply, np.float64(total))
        parts.append(_exact(values, column, target, total_name(column), "totals"))
    return parts


def _with_total(error: InfeasibleError, total: float) -> InfeasibleError:
    """Margins in shares make weights that sum to 1, which no population's totals fit."""
    message = f"{error} The weights sum to {total:.10g}; total= changes that."
    return InfeasibleError(message, error.constraints, error.closest)


def rake(sample: Sample, aims: Aims, bounds: Bounds | None, options: Options) -> Raked:
    """Call this inside `parallel`."""
    margins = Margins(aims.marginals, sample.labels, sample.ones, sample.has_only_levels)
    cells = margins.cells
    base = sample.base
    masses = cells.counts if base is None else cells.sum(base)
    mass, gaps = (sample.size, 0) if base is None else masses.reduce(_total_and_gaps)
    known = aims.total or (aims.marginals[0].total if aims.marginals else None)
    total = float(known or mass)

    parts = margins.evaluate(masses, has_gaps=gaps > 0) + _numeric(sample, aims, total)
    end = sum(len(part.targets.names) for part in parts)
    totals = slice(end - len(aims.totals), end)
    parts += sample.moments
    if sample.households is not None:
        cells = sample.households
        masses = cells.sum(masses)
        parts = cells.averaged(parts)

    constraints = Constraints(parts)
    shares = masses.map(_divided, mass)
    try:
        with constraints.held(masses, cells.counts):
            calibration = calibrate(constraints, shares, bounds, options, cells.counts)
    except InfeasibleError as error:
        if set(error.constraints).isdisjoint(map(total_name, aims.totals)):
            raise
        raise _with_total(error, total) from None
    weights = cells.spread(calibration.ratios.map(np.multiply, total / mass))
    if base is not None:
        weights = weights.map(imul, base)
    # As for a mean, a total's β multiplies the column itself.
    beta = calibration.report.beta.copy()
    beta[totals] *= total
    report = replace(calibration.report, beta=beta, notes=margins.notes)
    return Raked(calibration, report, cells, base, weights, total, known is not None, totals)
