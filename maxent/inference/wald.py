"""Tests and intervals from the normal approximation."""

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from maxent.core.covariance import Covariance
from maxent.linalg import Array

# Slopes from differences are good to about eight digits, so a smaller singular value is a zero.
_DEPENDENT = 1e-6
# A sandwich whose variances differ by this factor has too few clusters to fill its rank.
_SINGULAR = 1e-10


class ChiSquared(NamedTuple):
    """A test whose statistic is χ² if the hypothesis holds.

    Parameters
    ----------
    statistic : float
        Wald's, or twice the gain in log-likelihood.
    df : int
        The number of independent restrictions.
    p : float
        The chance of a larger statistic, if the hypothesis holds.
    """

    statistic: float
    df: int
    p: float


def chi_squared(statistic: float, df: int) -> ChiSquared:
    statistic = max(float(statistic), 0.0)
    return ChiSquared(statistic, int(df), float(chdtrc(df, statistic)) if df else np.nan)


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def quantile(level: float) -> float:
    """How many standard errors an interval reaches on each side."""
    return float(ndtri(0.5 + level / 2))


def wald_columns(estimates: Array, errors: Array, level: float) -> dict[str, Array]:
    """`se`, `z`, `p`, `low` and `high`. What has an error of 0 has no test."""
    with np.errstate(all="ignore"):
        z = np.where(errors > 0, estimates / errors, np.nan)
    margin = quantile(level) * errors
    return {
        "se": errors,
        "z": z,
        "p": 2 * ndtr(-np.abs(z)),
        "low": estimates - margin,
        "high": estimates + margin,
    }


def wald_test(values: Array, covariance: Covariance) -> ChiSquared:
    """That the values are all 0. Those that repeat others add no degree of freedom."""
    sizes = np.linalg.norm(covariance.axes, axis=1)
    sizes[sizes == 0] = 1
    left, singular, right = np.linalg.svd(covariance.axes / sizes[:, None], full_matrices=False)
    kept = singular > _DEPENDENT
    scaled = values / sizes
    within = left[:, kept].T @ scaled
    left_over = np.linalg.norm(scaled - left[:, kept] @ within)
    if not kept.any() or left_over > _DEPENDENT * max(float(np.linalg.norm(scaled)), 1):
        raise ValueError(
            "This cannot be tested, since it, or a combination of its values, does not vary with "
            "the data."
        )
    none = np.zeros((int(kept.sum()), 0))
    independent = replace(covariance, axes=right[kept], null=none, aliased=none, unknown=none)
    variances, vectors = np.linalg.eigh(independent.matrix())
    if variances[0] <= _SINGULAR * variances[-1]:
        raise ValueError(
            f"These {len(variances)} values cannot be tested together, since their covariance is "
            "singular. There are too few clusters, or too few targets with an error."
        )
    rotated = vectors.T @ (within / singular[kept])
    return chi_squared(rotated**2 @ (1 / variances), len(variances))
