"""Fit an exponential form to a distribution, with SciPy and none of the library's own solver."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from maxent.errors import ConvergenceError
from maxent.linalg import Array

# Towards a boundary, a step divides the mass that must vanish by about e.
_MOST_STEPS = 200
_HALVINGS = 100
# The squared Newton decrement at which a last step leaves only rounding.
_CONVERGED = 1e-14
# Directions flatter than this are damped, since rounding alone would drive a step along them.
_FLATTEST = 1e-8


@dataclass(frozen=True)
class Projection:
    """Minimise log Σ q·exp(β·r) − β·(E_p r + gap) + ½βᵀΣβ, over least ≤ β ≤ most.

    The moments are those of p itself, or noisy, so the dual is bounded and no test of existence is
    needed. Where p lies on a boundary, β runs off and the probabilities still converge.
    """

    p: Array
    log_prior: Array
    features: Array
    gap: Array
    covariance: Array
    least: Array
    most: Array

    def probabilities(self, beta: Array) -> Array:
        return special.softmax(self.log_prior + self.features @ beta)

    def _value(self, beta: Array) -> tuple[float, float]:
        """The dual, and its rounding."""
        scores = self.features @ beta
        terms = [
            special.logsumexp(self.log_prior + scores),
            -self.p @ scores,
            -self.gap @ beta,
            beta @ self.covariance @ beta / 2,
        ]
        size = 1 + np.abs(terms).sum() + self.p @ np.abs(self.features) @ np.abs(beta)
        return np.sum(terms), 16 * np.finfo(float).eps * size

    def _scales(self, masses: Array) -> Array:
        squares = masses @ self.features**2 + self.covariance.diagonal()
        return np.sqrt(np.where(squares > 0, squares, 1))

    def _start(self) -> Array:
        """The regression of log(p / q) on the features, unless 0 is better."""
        seen = self.p > 0
        scales = self._scales(self.p)
        weights = np.sqrt(self.p[seen])
        design = np.column_stack([np.ones(seen.sum()), self.features[seen] / scales])
        logs = np.log(self.p[seen]) - self.log_prior[seen]
        fitted = np.linalg.lstsq(design * weights[:, None], logs * weights, _FLATTEST)[0]
        beta = np.clip(fitted[1:] / scales, self.least, self.most)
        return min(0 * beta, beta, key=self._value)

    def _step(self, beta: Array) -> tuple[Array, float]:
        """The Newton step within the bounds, and the fall that its slope promises."""
        masses = self.probabilities(beta)
        scales = self._scales((masses + self.p) / 2)
        gradient = (masses - self.p) @ self.features - self.gap + self.covariance @ beta
        rows = (self.features - masses @ self.features) * np.sqrt(masses)[:, None] / scales
        variances, axes = np.linalg.eigh(self.covariance / scales / scales[:, None])
        noise = np.sqrt(np.maximum(variances, 0))[:, None] * axes.T
        _, sizes, axes = np.linalg.svd(np.linalg.qr(np.vstack([rows, noise]), mode="r"))
        sizes = np.maximum(sizes, _FLATTEST)
        found = optimize.lsq_linear(
            sizes[:, None] * axes,
            -axes @ (gradient / scales) / sizes,
            ((self.least - beta) * scales, (self.most - beta) * scales),
            method="bvls",
            tol=_CONVERGED,
        )
        step = found.x / scales
        return step, -gradient @ step

    def _advance(self, beta: Array, step: Array, promised: float) -> Array:
        """Backtrack until the dual falls by a quarter of what was promised."""
        value, rounding = self._value(beta)
        for length in 0.5 ** np.arange(_HALVINGS):
            trial = np.clip(beta + length * step, self.least, self.most)
            if self._value(trial)[0] <= value - length * promised / 4 + rounding:
                return trial
        return beta

    def solve(self) -> Array:
        """β, with `least` below `most` in every coordinate."""
        if not self.gap.size:
            return self.gap
        beta = self._start()
        for _ in range(_MOST_STEPS):
            step, promised = self._step(beta)
            beta = self._advance(beta, step, promised)
            if promised < max(_CONVERGED, self._value(beta)[1]):
                return beta
        raise ConvergenceError(
            "The independent fit did not converge, so the distribution could not be judged. "
            "Centre the features, or drop nearly collinear ones."
        )
