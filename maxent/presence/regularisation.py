"""maxnet's penalties: how far each feature's mean may lie from its mean at the presences."""

import numpy as np

from maxent.linalg import Array
from maxent.presence.features import ALONE, FeatureSet

# Standard errors allowed, by the number of presences: linear between these, and flat outside.
_LINEAR = {10: 1.0, 30: 0.2, 100: 0.05}
_QUADRATIC = {0: 1.3, 10: 0.8, 17: 0.5, 30: 0.25, 100: 0.05}
_PRODUCT = {0: 2.6, 10: 1.6, 17: 0.9, 30: 0.55, 100: 0.05}
_THRESHOLD = {0: 2.0, 100: 1.0}
_CATEGORY = {0: 0.65, 10: 0.5, 17: 0.25}
_HINGE = 0.5
# No penalty is below this share of its feature's range.
_LEAST_SHARE = 0.001


def _at(table: dict[int, float], presences: int) -> float:
    return float(np.interp(presences, list(table), list(table.values())))


def _richest(monomials: Array) -> dict[int, float]:
    """All the monomials share the table of the richest class among them."""
    first, second = monomials.T
    if ((second != ALONE) & (second != first)).any():
        return _PRODUCT
    return _QUADRATIC if (second == first).any() else _LINEAR


def penalties(features: FeatureSet, deviations: Array, spans: Array, presences: int) -> Array:
    """λ for each feature.

    `deviations` are over the presences, with the divisor n. `spans` are the monomials' ranges.
    """
    of_monomials, of_ramps, of_levels = features.split(deviations / (presences - 1) ** 0.5)
    of_monomials = of_monomials * _at(_richest(features.monomials), presences)
    # A constant, such as the square of ±1, has no effect, and any penalty keeps it out.
    of_monomials = np.where(spans > 0, np.maximum(of_monomials, _LEAST_SHARE * spans), 1)
    as_hinges = _HINGE * np.maximum(of_ramps, 1 / presences)
    as_steps = np.where(of_ramps > 0, _at(_THRESHOLD, presences) * of_ramps, 1)
    of_ramps = np.where(features.ramps.low == features.ramps.high, as_steps, as_hinges)
    of_levels = of_levels * _at(_CATEGORY, presences)
    # Ramps and indicators range from 0 to 1.
    return np.concatenate([of_monomials, np.maximum(np.append(of_ramps, of_levels), _LEAST_SHARE)])
