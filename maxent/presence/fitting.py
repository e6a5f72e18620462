"""State the species model as a distribution whose means lie within λ of the presences'."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from maxent.core.block import Block
from maxent.core.cumulants import LogSumExp, normalise
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Settled
from maxent.core.features import PerRow
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.standardise import Declared, standardise
from maxent.linalg import Array, InMemory, Matrix, Weighted, describe
from maxent.presence.cells import Cells, Variables, background_rows
from maxent.presence.features import FeatureSet
from maxent.presence.nodata import refuse_nodata
from maxent.presence.regularisation import penalties
from maxent.presence.surface import Surface


def fit_surface(
    variables: Variables,
    cells: Cells,
    is_presence: Array,
    letters: str,
    regularization: float,
    options: Options,
) -> tuple[Surface, Report]:
    """Call this inside `parallel`."""
    ranges = _training_ranges(cells)
    levels = [len(own) for own in variables.categorical.values()]
    features = FeatureSet.of(letters, ranges, levels, len(cells))
    _require_variation(features, cells, letters)
    names = features.names(variables)

    background = cells.take(background_rows(cells, is_presence))
    matrix, bounds = _matrix(features, background)
    spans = bounds[:, 1] - bounds[:, 0]
    if not np.isfinite(spans).all():
        name = names[np.isfinite(spans).argmin()]
        raise ValueError(f"The feature {name!r} overflows. Rescale its variables.")

    presences = cells.take(is_presence)
    count = len(presences)
    sample = Weighted(_matrix(features, presences)[0], np.full(count, 1 / count))
    seen = describe(InMemory(sample), exact=True)
    within = regularization * penalties(features, seen.deviation, spans, count)
    report = _solve(matrix, seen.mean, within, features.follows(), names, options)

    surface = _pruned(Surface(features, report.beta, ranges, bounds, _typical(presences)))
    probabilities, log_total = normalise(surface.output(background, "link", clamp=False))
    entropy = float(entr(probabilities).sum())
    return replace(surface, log_total=float(log_total), entropy=entropy), report


def _training_ranges(cells: Cells) -> Array:
    values = cells.values()
    refuse_nodata(values, cells.names)
    return _ranges(values)


def _ranges(rows: Array) -> Array:
    return np.column_stack([rows.min(axis=1), rows.max(axis=1)])


def _require_variation(features: FeatureSet, cells: Cells, letters: str) -> None:
    if all(column.min() == column.max() for column in cells.columns):
        raise ValueError("Every variable of X is constant, so nothing tells the cells apart.")
    if not len(features):
        raise ValueError(
            f"features={letters!r} makes no features: a product needs two variables that vary."
        )


def _matrix(features: FeatureSet, cells: Cells) -> tuple[Matrix, Array]:
    """The features of some cells, and the range of each monomial."""
    values = cells.values()
    monomials = features.monomials_at(values)
    return features.matrix(monomials, values, cells.codes), _ranges(monomials)


def _solve(
    matrix: Matrix, means: Array, within: Array, follows: Array, names: list[str], options: Options
) -> Report:
    count = matrix.shape[0]
    block = Block(PerRow(matrix), np.full(count, 1 / count), offset=np.zeros(count))
    lower = means - within
    upper = means + within
    dual = standardise(InMemory(block), LogSumExp(), declared=Declared(lower, upper))
    penalty = dual.units.loosening(lower, upper, np.zeros(len(means)))
    # Hinges are collinear, and the lasso is what chooses among them.
    problem = Problem(dual, penalty, safeguard="damped", names=names, follows=follows)
    # The background holds every presence, so the means are attainable. Each has room on both
    # sides, which puts the answer in the interior.
    solution = fit(problem, options, dual.start(), oracle=lambda own: Settled(own, Face()))
    report = solution.report
    columns = {"lower": lower, "upper": upper, "active": report.beta != 0}
    return replace(report, target=means, columns=columns)


def _typical(presences: Cells) -> Array:
    commonest = [np.bincount(codes).argmax() for codes in presences.codes]
    return np.append(presences.values().mean(axis=1), commonest)


def _pruned(surface: Surface) -> Surface:
    features = surface.features
    is_kept = surface.beta != 0
    monomials, ramps, indicators = features.split(is_kept)
    indicators[:] = True
    fewer = FeatureSet(features.monomials[monomials], features.ramps.take(ramps), features.levels)
    bounds = surface.bounds[monomials]
    return replace(surface, features=fewer, beta=surface.beta[is_kept], bounds=bounds)
