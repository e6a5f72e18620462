"""Estimate a model's moments from chains, with far less noise than their plain means have."""

import numpy as np

from maxent.graphs.pairwise.chains import advanced, in_batches
from maxent.graphs.pairwise.observed import Observed, batch_size
from maxent.graphs.pairwise.space import Binary, Energy
from maxent.linalg import Array
from maxent.linalg.factor import STEP_PIVOT, cholesky

# The regression on the residuals needs so many rows for each spin, which it draws in batches.
_ROWS_PER_SPIN = 24
_BATCH = 8192
# This share of each residual's variance is added to it, against the regression's own noise.
_LOADING = 0.01


class Estimator:
    """For models near one of this energy. It is unbiased for any, which `energy` only tunes.

    A feature's residual, its distance from its mean given the other sites, averages 0, so it is a
    control variate. It is taken from one factor of each centred product. The means of spins lose
    their whole regression on all the residuals, which holds most of the slow, collective noise.
    """

    def __init__(self, observed: Observed, energy: Energy, rng: np.random.Generator) -> None:
        self._observed = observed
        self._factor = None
        space = observed.space
        rows = _ROWS_PER_SPIN * space.width
        if not isinstance(space, Binary) or rows * (observed.shares @ observed.shares) > 1:
            return
        products = np.zeros((space.width, space.width))
        for _ in range(0, rows, _BATCH):
            # The samples themselves may lack residuals that the model has.
            states = advanced(space, energy, observed.draw(_BATCH, rng), 1, rng)
            residuals = states - space.expected(space.local_fields(energy, states))
            products += residuals @ residuals.T
        # A residual is uncorrelated with every spin but its own, so this is all that they share.
        self._shared = (1 + _LOADING) * products.diagonal() + space.gap**2
        np.fill_diagonal(products, self._shared)
        self._factor = cholesky(products, STEP_PIVOT)

    def misses(self, energy: Energy, states: Array) -> Array:
        """The model's moments less the samples', from chains that have its distribution."""
        observed = self._observed
        space = observed.space
        means = observed.means.astype(np.float32)

        def sums(chains: slice) -> tuple[Array, Array, Array]:
            own = states[:, chains]
            expected = space.expected(space.local_fields(energy, own))
            expected -= means[:, None]
            plain = own.sum(axis=1) - own.shape[1] * observed.means
            return plain, expected.sum(axis=1), space.crossed(own, means, expected)

        count = states.shape[1]
        plain, singles, pairs = in_batches(space, sums, count, batch_size(space))
        if self._factor is not None:
            singles = plain - self._shared * self._factor.solve(plain - singles)
        pairs += np.outer(2 * singles.astype(np.float32), observed.gauged_means.astype(np.float32))
        misses = space.pack(singles / count, (pairs + pairs.T) / (2 * count))
        misses[space.width :] -= observed.pair_covariances
        return misses
