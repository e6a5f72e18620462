"""Guess a path's next solution from its latest ones."""

from collections.abc import Sequence

import numpy as np

from maxent.linalg import Array

# A start is extrapolated from so many solutions, and no further than this times their least gap.
PREDICTOR_POINTS = 3
_MOST_REACH = 1.5


def extrapolated(
    strengths: Sequence[float], betas: Sequence[Array], wanted: Array | float
) -> Array:
    """The polynomial in the log strength through some solutions, at one strength or at several."""
    logs = np.log(strengths).tolist()
    at = np.log(wanted)
    shares = np.ones((len(logs), *at.shape))
    for row, own in enumerate(logs):
        for other in logs[:row] + logs[row + 1 :]:
            shares[row] *= (at - other) / (own - other)
    return shares.T @ np.array(betas)


def next_start(strengths: Sequence[float], betas: Sequence[Array], wanted: float) -> Array:
    """From the solutions at falling strengths. It is the last, if the wanted one is far off."""
    known = strengths[-PREDICTOR_POINTS:]
    *gaps, reach = -np.diff(np.log([*known, wanted]))
    if not gaps or reach >= _MOST_REACH * min(gaps):
        return betas[-1]
    return extrapolated(known, betas[-PREDICTOR_POINTS:], wanted)
