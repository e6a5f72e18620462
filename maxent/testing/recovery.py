"""Recover coefficients from probabilities."""

import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import linalg

from maxent.linalg import Array
from maxent.testing.case import Case

# Singular values below this share of the largest are rounding.
RANK = 1e-13


def _least_squares(rows: Array, log_odds: Array, least: Array, is_binary: bool) -> Array:
    """Fit the log-odds that can be trusted, given the smaller probability behind each."""
    # With two classes a probability is often made as 1 − p, which keeps no digits when small.
    trust = least / (least + 1e-4) if is_binary else (least > 1e-300) * 1.0
    return np.linalg.lstsq(rows * trust[:, None], log_odds * trust, RANK)[0]


def fit_log_odds(case: Case) -> Array:
    """Coefficients whose scores match the model's log-odds as nearly as any can."""
    p = np.maximum(case.probabilities, 1e-300)
    logs = np.log(p) - case.offset
    (n, k) = p.shape
    if case.is_own:
        top = (np.arange(n), p.argmax(axis=1))
        features = case.by_outcome(np.arange(n))
        rows = (features - features[top][:, None]).reshape(n * k, -1)
        return _least_squares(rows, (logs - logs[top][:, None]).ravel(), p.ravel(), k == 2)[:, None]
    base = 0 if k == 2 else int((p > 1e-300).sum(axis=0).argmax())
    fits = [
        _least_squares(case.design, logs[:, j] - logs[:, base], p[:, [j, base]].min(axis=1), k == 2)
        for j in range(k - case.shape[1], k)
    ]
    return np.array(fits).T


def readings(case: Case, coefficients: Array) -> Iterator[tuple[Array, Array]]:
    """The coefficients that could lie behind the same probabilities, and the terms they use.

    Collinear columns, and the symmetric form, leave a choice. A penalised fit takes the least
    penalty, either over all the terms or with unpenalised repeats of earlier columns left out.
    """
    everything = np.ones(len(case.terms), bool)
    if case.is_free.all():
        yield coefficients, everything
        return
    null = linalg.null_space(np.linalg.qr(case.design, mode="r"), RANK)
    yield _least_penalty(case, coefficients, null), everything
    used = everything.copy()
    for term in np.flatnonzero(case.is_free)[::-1]:
        if null.size and np.linalg.norm(null[term]) > 1e-7:
            used[term] = False
            coefficients = coefficients - np.outer(null @ null[term], coefficients[term]) / (
                null[term] @ null[term]
            )
            null = null @ linalg.null_space(null[term, None])
    if not used.all():
        yield _least_penalty(case, coefficients, null), used


def _least_penalty(case: Case, coefficients: Array, null: Array) -> Array:
    is_symmetric = case.shape[1] > 1
    if is_symmetric:
        coefficients = coefficients - coefficients.mean(axis=1, keepdims=True)
    null = null * (np.abs(null) > 1e-10)
    if case.has_kinks and null.size:
        coefficients = _least_kinked(case, coefficients, null)
    if case.has_kinks:
        return _least_shift(case, coefficients) if is_symmetric else coefficients
    if not null.size:
        return coefficients
    root = np.sqrt(case.l2)[:, None] * case.to_user
    misses = root @ coefficients - (np.sqrt(case.l2) * case.centre)[:, None]
    return coefficients - null @ np.linalg.lstsq(root @ null, misses)[0]


def _least_shift(case: Case, coefficients: Array) -> Array:
    """Shift each term's coefficients together. The best shift is at a kink, or is stationary."""
    user = case.to_user @ coefficients
    k = case.shape[1]
    l1 = case.l1[:, None]
    l2 = case.l2[:, None]
    slopes = l1 * np.arange(-k, k + 1, 2) / (2 * k * np.where(l2 > 0, l2, np.inf))
    shifts = np.hstack([-user, -user.mean(axis=1, keepdims=True) - slopes])
    shifted = user[:, None, :] + shifts[:, :, None]
    costs = l1 * np.abs(shifted).sum(axis=2) + l2 * np.square(shifted).sum(axis=2)
    best = shifts[np.arange(len(user)), costs.argmin(axis=1)]
    return coefficients + linalg.solve_triangular(case.to_user, best)[:, None]


def _least_kinked(case: Case, coefficients: Array, null: Array) -> Array:
    import cvxpy as cp

    terms, rows = case.shape
    # The shift that all classes share is a variable of its own, below.
    across = linalg.helmert(rows) if rows > 1 else np.ones((1, 1))
    moved = coefficients + null @ cp.Variable((null.shape[1], len(across))) @ across
    if rows > 1:
        moved = moved + cp.Variable((terms, 1)) @ np.ones((1, rows))
    user = case.to_user @ moved
    penalty = cp.sum(case.l1 @ cp.abs(user)) + cp.sum(
        case.l2 @ cp.square(user - case.centre[:, None])
    )
    floors = [user[term] >= case.low[term] for term in np.flatnonzero(np.isfinite(case.low))]
    ceilings = [user[term] <= case.high[term] for term in np.flatnonzero(np.isfinite(case.high))]
    problem = cp.Problem(cp.Minimize(penalty), floors + ceilings)
    # If the programme fails or is inaccurate, the residuals will tell.
    with warnings.catch_warnings(action="ignore", category=UserWarning), suppress(cp.SolverError):
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return coefficients if moved.value is None else np.asarray(moved.value)
