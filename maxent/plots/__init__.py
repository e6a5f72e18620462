"""Pictures of fitted results. Each function draws on `ax`, or on new axes, and returns them.

They need matplotlib, which is imported when the first one is drawn.
"""

from maxent.plots.classifiers import coefficients, penalty_path, penalty_scores
from maxent.plots.distributions import distribution
from maxent.plots.graphs import graph
from maxent.plots.predictions import effect
from maxent.plots.presence import response
from maxent.plots.reliability import calibration
from maxent.plots.weighting import balance, weights

__all__ = [
    "balance",
    "calibration",
    "coefficients",
    "distribution",
    "effect",
    "graph",
    "penalty_path",
    "penalty_scores",
    "response",
    "weights",
]
