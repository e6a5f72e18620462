"""Probabilities with their errors, by the delta method with exact slopes.

Each function returns the columns `probability`, `se`, `low` and `high`, as rows. An interval is
made on the scale of the link, or of the log-odds of one class against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from maxent.core.covariance import Covariance
from maxent.linalg import Array, Dense, Matrix, View, row_blocks, triangle
from maxent.linalg.threads import end_to_end

COLUMNS = ["probability", "se", "low", "high"]
# From this width it pays to skip the quarter of a triangular root that is a block of zeros.
_HALVED_WIDTH = 24


def _errors(covariance: Covariance, slopes: Array) -> Array:
    """Given a column of slopes along the covariance's directions for each value."""
    return covariance.along(slopes.T).estimable_errors()


def _products(rows: Any, coefficients: Array) -> Array:
    """Scores, where a further first coefficient is the intercept."""
    if coefficients.shape[1] == rows.shape[1]:
        return rows.matvec(coefficients)
    scores = rows.matvec(coefficients[:, 1:])
    scores += coefficients[:, :1]
    return scores


def _scorer(
    coef: Array, covariance: Covariance, has_intercept: bool
) -> Callable[[Any], tuple[Array, Array]]:
    """A function that gives each row's score and its error."""
    has_blanks = covariance.null.size or covariance.unknown.size or covariance.unseen is not None
    if has_blanks or not covariance.axes.size:
        stack = np.vstack([coef, covariance.directions.T])

        def with_blanks(rows: Any) -> tuple[Array, Array]:
            scores = _products(rows, stack)
            return scores[0], _errors(covariance, scores[1:])

        return with_blanks
    # In a triangular root, the intercept enters the first row alone.
    stack = np.vstack([coef, triangle(covariance.root().T)])
    slopes = np.ascontiguousarray(stack[:, has_intercept:])
    intercepts = stack[:2, :1] * has_intercept
    half = len(stack) // 2
    zeros = half - 1 - has_intercept
    corner = np.ascontiguousarray(slopes[half:, zeros:])

    def whitened(rows: Any) -> tuple[Array, Array]:
        is_halved = isinstance(rows, Dense) and len(stack) >= _HALVED_WIDTH
        scores = rows.matvec(slopes[:half] if is_halved else slopes)
        scores[:2] += intercepts
        variances = _squares(scores[1:])
        if is_halved:
            variances += _squares(Dense(rows.data[:, zeros:]).matvec(corner))
        return scores[0], np.sqrt(variances)

    return whitened


def _squares(parts: Array) -> Array:
    return np.einsum("ij,ij->j", parts, parts)


def _logistic(scores: Array, errors: Array, z: float) -> Array:
    columns = np.empty((4, len(scores)))
    against = np.exp(-scores)
    reach = np.exp(z * errors)
    np.reciprocal(1 + against, out=columns[0])
    np.divide(errors, against + 2 + 1 / against, out=columns[1])
    np.reciprocal(1 + against * reach, out=columns[2])
    np.reciprocal(1 + against / reach, out=columns[3])
    if not np.isfinite(against.sum() + reach.sum()) or not against.all():
        columns[2:] = expit([scores - z * errors, scores + z * errors])
    return columns


def _normal(scores: Array, errors: Array, z: float) -> Array:
    density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
    ends = ndtr(scores - z * errors), ndtr(scores + z * errors)
    return np.array([ndtr(scores), density * errors, *ends])


def of_two_classes(
    matrix: Matrix,
    coef: Array,
    shifts: Array | None,
    covariance: Covariance,
    is_probit: bool,
    z: float,
) -> Array:
    score = _scorer(coef, covariance, has_intercept=len(coef) > matrix.shape[1])
    link = _normal if is_probit else _logistic

    def predict(cut: slice) -> Array:
        scores, errors = score(matrix.take(cut).load())
        if not np.isfinite(scores.sum()):
            scores[~np.isfinite(scores)] = np.nan
        return link(scores if shifts is None else scores + shifts[cut], errors, z).T

    return end_to_end(predict, row_blocks(matrix, len(coef) // 3 + 1)).T


def _within_groups(scores: Array, slopes: Array, covariance: Covariance, z: float) -> Array:
    """From (outcomes, groups) scores and (directions, outcomes, groups) slopes of them.

    The result is (groups, outcomes, 4).
    """
    groups = np.arange(scores.shape[1])
    best = scores.argmax(axis=0)
    # Measuring from the likeliest outcome keeps the digits of one that is nearly certain.
    masses = np.exp(scores - scores[best, groups])
    slopes = slopes - slopes[:, None, best, groups]
    masses[best, groups] = 0
    others = masses.sum(axis=0)
    masses[best, groups] = 1
    rest = 1 + others - masses
    rest[best, groups] = others
    p = masses / (1 + others)
    slopes -= np.einsum("dkg,kg->dg", slopes, p)[:, None]
    slopes[:, scores == -np.inf] = 0
    relative = _errors(covariance, slopes.reshape(len(slopes), p.size)).reshape(p.shape)
    log_odds = scores - scores[best, groups] - np.log(rest)
    reach = z * relative * np.where(rest > 0, (1 + others) / rest, 0)
    return np.array([p, p * relative, expit(log_odds - reach), expit(log_odds + reach)]).T


def of_many_classes(
    matrix: Matrix,
    coef: Array,
    reference: int,
    shifts: Array | None,
    covariance: Covariance,
    z: float,
) -> Array:
    """`coef` is the reference form, with a row for each class but the reference."""
    stack = np.vstack([coef.ravel(), covariance.directions.T]).reshape(-1, *coef.shape)
    flat = stack.reshape(-1, coef.shape[1])

    def predict(cut: slice) -> Array:
        scores = _products(matrix.take(cut).load(), flat).reshape(*stack.shape[:2], -1)
        scores = np.insert(scores, reference, 0, axis=1)
        if shifts is not None:
            scores[0] += shifts[:, cut]
        return _within_groups(scores[0], scores[1:], covariance, z)

    return end_to_end(predict, row_blocks(matrix, len(flat))).reshape(-1, len(COLUMNS)).T


def of_candidates(
    by_class: list[Matrix], shifts: Array | None, beta: Array, covariance: Covariance, z: float
) -> Array:
    """From a matrix of features for each class, and shifts of −inf where it is not allowed."""
    stack = np.vstack([beta, covariance.directions.T])

    def predict(cut: slice) -> Array:
        scores = np.stack([own.take(cut).load().matvec(stack) for own in by_class], axis=1)
        if shifts is not None:
            scores[0] += shifts[:, cut]
        return _within_groups(scores[0], scores[1:], covariance, z)

    cuts = row_blocks(by_class[0], len(stack) * len(by_class))
    return end_to_end(predict, cuts).reshape(-1, len(COLUMNS)).T


def of_choices(
    matrix: Matrix,
    codes: Array,
    shifts: Array | None,
    beta: Array,
    covariance: Covariance,
    z: float,
) -> Array:
    """From a row for each alternative, and the code of its set."""
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)[codes[order]]
    stack = np.vstack([beta, covariance.directions.T])
    columns = np.empty((len(codes), len(COLUMNS)))
    for size in np.unique(sizes).tolist():
        rows = order[sizes == size]
        view = View(matrix, rows)
        for cut in row_blocks(view, len(stack), together=size):
            own = rows[cut.start * size : cut.stop * size]
            scores = matrix.take(own).load().matvec(stack).reshape(len(stack), -1, size).mT
            if shifts is not None:
                scores[0] += shifts[own].reshape(-1, size).T
            columns[own] = _within_groups(scores[0], scores[1:], covariance, z).reshape(
                len(own), -1
            )
    return columns.T
