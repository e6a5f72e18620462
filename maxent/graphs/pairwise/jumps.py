"""Moves between the samples' modes, which a change of one site at a time would seldom make.

A jump proposes a whole state from a mixture of independent models, and the Metropolis–Hastings rule
accepts or refuses it. So a poor mixture costs time, but leaves the distribution as it is.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from maxent.graphs.pairwise.chains import drawn_apart
from maxent.graphs.pairwise.curvature import leading
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.space import Energy
from maxent.linalg import Array

# The mixture starts from the rows on either side of so many principal axes.
_AXES = 3
_ROWS = 8192
_EM_STEPS = 20


class Jumps:
    """A mixture that is fitted to the samples, and the move that it proposes."""

    def __init__(self, observed: Observed, rng: np.random.Generator) -> None:
        self._space = observed.space
        rows = observed.draw(_ROWS, rng)
        axes = leading(observed.covariance.astype(np.float32), _AXES)[1]
        sides = axes.T @ rows > (axes.T @ observed.means)[:, None]
        clusters = 2 ** np.arange(len(sides)) @ sides
        self._fit(observed, rows, (clusters == np.unique(clusters)[:, None]).astype(np.float32))
        for _ in range(_EM_STEPS):
            self._fit(observed, rows, softmax(self._joint_logs(rows), axis=0))

    def _fit(self, observed: Observed, rows: Array, memberships: Array) -> None:
        sizes = memberships.sum(axis=1, dtype=float)
        sums = (memberships @ rows.T).astype(float)
        fields = [observed.smoothed_fields(*own) for own in zip(sums, sizes, strict=True)]
        self._fields = np.array(fields, np.float32)
        self._shares = (sizes + 1) / (sizes + 1).sum()
        log_z = self._space.log_normalisers(self._fields.T.astype(float)).sum(axis=0)
        self._offsets = (np.log(self._shares) - log_z).astype(np.float32)

    def _joint_logs(self, states: Array) -> Array:
        """The log probability of each component with each state."""
        return self._fields @ states + self._offsets[:, None]

    def _log_ratios(self, energy: Energy, states: Array) -> Array:
        return self._space.scores(energy, states) - logsumexp(self._joint_logs(states), axis=0)

    def move(self, energy: Energy, states: Array, rng: np.random.Generator) -> float:
        """Offer each chain one jump, in place. Returns the share that took it."""
        count = states.shape[1]
        local = self._fields.T[:, rng.choice(len(self._shares), count, p=self._shares)]
        proposed = drawn_apart(self._space, local, rng)
        falls = self._log_ratios(energy, states) - self._log_ratios(energy, proposed)
        is_taken = falls < rng.standard_exponential(count)
        np.copyto(states, proposed, where=is_taken)
        return float(is_taken.mean())
