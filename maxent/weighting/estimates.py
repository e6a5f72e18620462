"""A weighted mean or total over some rows of one problem."""

import numpy as np

from maxent.linalg import Array, Rows
from maxent.weighting.draws import Draws
from maxent.weighting.raked import Error, Raked
from maxent.weighting.variance import Estimate


def _linearised(values: Array, weights: Array, centre: float, factor: float) -> Array:
    return (values - centre) * (weights > 0) * factor


def error_of(
    fit: Raked, weights: Rows[Array], values: Rows[Array], centre: float, mass: float
) -> Error:
    """That of Σ weights·(values − centre) / mass."""
    outcome = values.map(_linearised, weights, centre, fit.total / mass)
    return fit.error(outcome, weights.map(np.greater, 0))


def estimate(
    fit: Raked, weights: Rows[Array], values: Rows[Array], draws: Draws, is_mean: bool
) -> tuple[float, float, int]:
    """It, its standard error and its degrees of freedom. Call this inside `parallel`.

    The weights and the values are 0 in the rows that do not count.
    """
    if not (mass := float(weights.reduce(np.sum))):
        return np.nan if is_mean else 0.0, np.nan, 0
    # A total is found as a share of the mass too, so that its variance cannot overflow.
    value = weights.map(np.divide, mass).reduce(np.dot, values)
    influence, growth, noise = error_of(fit, weights, values, value if is_mean else 0.0, mass)
    terms = influence.rows
    if growth is not None:
        terms = terms.map(np.add, draws.as_influence(growth))
    seen = draws.df(fit.by_draw(weights).map(np.flatnonzero, is_filter=True))
    df = 0 if influence.is_exact else min(influence.df, seen)
    found = Estimate._of(value, draws.variance(terms) + noise, df)
    scale = 1.0 if is_mean else mass
    return found.estimate * scale, found.se * scale, found.df
