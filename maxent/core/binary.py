"""Two classes need one score a row, and one exponential."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.core.contrasts import Contrasts, RowContrasts
from maxent.core.curvature import Blocked, Curvature, Recipe
from maxent.core.grouped import Grouped
from maxent.core.penalty import Penalty
from maxent.linalg import Array, WithIntercept, as_dense, is_small

_BLOCK = 48
_FACTORS = 16


@dataclass(frozen=True, eq=False)
class Binary(Grouped):
    """`Grouped` for labelled `PerClass` features of two classes, the first of which scores 0."""

    _latest: list[Array] = field(default_factory=list, init=False)
    """A small loss's last β and misses, which the Hessian there would only compute again."""

    @cached_property
    def _signs(self) -> Array:
        assert self.chosen is not None
        return 1.0 - 2.0 * self.chosen

    @cached_property
    def _signed_weights(self) -> Array:
        return self._signs * self.weights

    def _log_odds(self, features: Any, beta: Array) -> Array:
        odds = features.matrix.matvec(beta[None])[0]
        return odds if self.log_prior is None else odds + (self.log_prior[1] - self.log_prior[0])

    def _against(self, features: Any, beta: Array) -> Array:
        """The log-odds of the class that each row does not have."""
        against = self._log_odds(features, beta)
        against *= self._signs
        return against

    @cached_property
    def _is_small(self) -> bool:
        return is_small(self.features.matrix)

    @cached_property
    def _is_even(self) -> bool:
        return len(self.weights) > 2000 and self.weights.min() == self.weights.max()

    def _misses(self, features: Any, beta: Array) -> tuple[Array, float]:
        """The probability of each row's other class, and the weighted loss."""
        against = self._against(features, beta)
        is_tame = self._is_even and against.max() < 700 / _FACTORS
        odds = np.exp(against if is_tame else np.minimum(against, 700))
        normaliser = odds + 1
        odds /= normaliser
        if is_tame:
            # The logarithm of a product costs a fraction of the logarithms of its factors.
            rest = len(odds) % _FACTORS
            products = normaliser[rest:].reshape(_FACTORS, -1).prod(axis=0)
            return odds, (np.log(products).sum() + np.log(normaliser[:rest].prod())) * self.weights[
                0
            ]
        # Past 700 the exponential would overflow, and the loss is linear there to the last bit.
        losses = np.maximum(np.log(normaliser, out=normaliser), against, out=against)
        return odds, np.dot(losses, self.weights)

    def _terms(self, features: Any, beta: Array) -> tuple[float, Array]:
        misses, loss = self._misses(features, beta)
        if self._is_small:
            self._latest[:] = beta, misses
        return float(loss), features.matrix.rmatvec((misses * self._signed_weights)[None])[0]

    def contrasts(self, beta: Array) -> Contrasts:
        misses = self.by_group(lambda block, features: block._misses(features, beta)[0])
        return RowContrasts(
            self.features.matrix, misses * self.weights, self.scales, -self._signs, None
        )

    def _tally_terms(self, features: Any) -> Array:
        return features.matrix.rmatvec((self.chosen * self.weights)[None])

    def _variances(self, features: Any, beta: Array) -> Array:
        """The weighted second derivative of each row's loss."""
        if self._latest and self._latest[0] is beta:
            return self.weights * self._latest[1] * (1 - self._latest[1])
        odds = np.exp(-np.abs(self._log_odds(features, beta)))
        return odds * self.weights / np.square(1 + odds)

    def _hessian(self, features: Any, beta: Array, rough: bool) -> Array:
        return features.matrix.gram(self._variances(features, beta)[None], rough)[0]

    def _diagonal_terms(self, features: Any, beta: Array) -> Array:
        return features.power_sums(self._variances(features, beta)[None])

    def _root_rows(self, features: Any, beta: Array) -> Array:
        return (
            as_dense(features.matrix.stored()) * np.sqrt(self._variances(features, beta))[:, None]
        )

    def _row_gradients(self, features: Any, beta: Array) -> Array:
        return (self._misses(features, beta)[0] * self._signs)[None]

    def _blocked(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        sample, missed = self._sample(count)
        start = int(getattr(self.features, "has_intercept", False))
        columns = self.size - start
        padded = columns + -columns % _BLOCK

        def sums(part: Binary, features: Any) -> tuple[Array, Array]:
            matrix, variances = features.matrix, part._variances(features, beta)[None]
            is_bare = isinstance(matrix, WithIntercept)
            data = matrix.source.stored() if is_bare else matrix.stored()[:, start:]
            scaled = np.zeros((len(data), padded), np.float32)
            np.multiply(data, np.sqrt(variances).T, out=scaled[:, :columns], casting="same_kind")
            runs = scaled.reshape(len(data), -1, _BLOCK).transpose(1, 0, 2)
            return matrix.rmatvec(variances)[0], (runs.mT @ runs).astype(float)

        first, grams = sample.total(sums)
        ridge, means, each = penalty.ridge + missed, None, np.arange(_BLOCK)

        def by_run(values: Array) -> Array:
            return np.pad(values[start:], (0, padded - columns)).reshape(-1, _BLOCK)

        # Single precision leaves this much of a column's square in doubt.
        grams[:, each, each] = grams[:, each, each] * (1 + 1e-5) + by_run(ridge) + 1e-300
        if start:
            means = np.append(0, first[1:] / max(first[0], 1e-300))[None]
            grams -= by_run(means[0])[:, :, None] * by_run(first)[:, None]
        diagonal = grams[:, each, each]
        if means is not None:
            means = self._centre(means, diagonal.ravel()[:columns] / first[0] / count, beta)
        grams /= np.sqrt(diagonal[:, :, None]) * np.sqrt(diagonal[:, None])
        # Correlations that chance could give would only add their noise.
        is_chance = np.abs(grams - np.eye(_BLOCK)).max(axis=(1, 2)) < 5 / count**0.5
        grams[is_chance] = np.eye(_BLOCK)
        diagonal = np.append((first + ridge)[:start], diagonal.ravel()[:columns])
        return Blocked(diagonal[None], means, grams)

    def _centre(self, sampled: Array, noise: Array, beta: Array) -> Array:
        """The columns' weighted means. The errors of so many would add up, and cost steps."""
        if (sampled[0, 1:] ** 2 < 25 * noise).all():
            return 0 * sampled
        sums = self.total(lambda part, f: f.matrix.rmatvec(part._variances(f, beta)[None]))
        return sums / max(sums[0, 0], 1e-300) * (np.arange(self.size) > 0)

    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        work, count = self.work, min(self.work.rows, 2000)
        if (
            not work.is_sparse
            and self.size > 8 * _BLOCK
            and count > 20 * _BLOCK
            and penalty.is_smooth
        ):
            build = partial(self._blocked, penalty, count)
            return [Recipe(6 * count / work.rows, build, is_lasting=True)]
        return super()._structured_recipes(penalty)

    def first_stretch(self, decrement: float) -> float:
        # From the intercept alone, a Newton step is least squares with R² = decrement², and
        # dividing by 1 − R² makes it the discriminant, which is nearer the answer.
        return 1 / max(1 - decrement**2, 0.4)
