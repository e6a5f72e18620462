"""Draw from a density on a box by rejection."""

from collections.abc import Callable, Sequence

import numpy as np

from maxent.distributions.continuous.box.cubature import Proposal
from maxent.distributions.continuous.box.frame import Frame, stretch
from maxent.errors import ConvergenceError
from maxent.linalg import Array

_BATCH = 1 << 15
# The ceiling lies this far above the highest log ratio seen, so that it seldom has to rise.
_HEADROOM = 0.1
# Sampling is given up at this many tries a draw, with credit for some draws at the start.
_MOST_TRIES = 2000
_CREDIT = 1000


class RejectionSampler:
    """It uses whichever proposal has the lowest ceiling on the ratio of the density to it."""

    def __init__(
        self, frame: Frame, log_density: Callable[[Array], Array], proposals: Sequence[Proposal]
    ) -> None:
        self._frame = frame
        self._log_density = log_density
        rng = np.random.default_rng(0)
        highest = [self._propose(proposal, rng)[1].max() for proposal in proposals]
        self._proposal = proposals[int(np.argmin(highest))]
        self._ceiling = min(highest) + _HEADROOM

    def _propose(self, proposal: Proposal, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log ratio of the density to the proposal's."""
        u, log_proposal = proposal(_BATCH, rng)
        g, log_slopes = stretch(u)
        x, log_volumes = self._frame.place(g)
        ratios = self._log_density(x) + log_volumes - log_proposal + log_slopes.sum(axis=0)
        return x, np.where(np.isfinite(ratios), ratios, -np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        ceiling = self._ceiling
        batches = [(np.empty((0, len(self._frame.centre))), np.empty(0))]
        while (drawn := sum(len(x) for x, _ in batches)) < count:
            if _BATCH * len(batches) > _MOST_TRIES * (drawn + _CREDIT):
                raise ConvergenceError(
                    "The density is too far from any bell shape to sample by rejection. Pass "
                    "logpdf to a Markov-chain sampler."
                )
            x, ratios = self._propose(self._proposal, rng)
            if ratios.max() > ceiling:
                # A higher ceiling holds for the draws already made too.
                ceiling = ratios.max() + _HEADROOM
                batches = [_accepted(*batch, ceiling) for batch in batches]
            batches.append(_accepted(x, ratios + rng.standard_exponential(_BATCH), ceiling))
        return np.concatenate([x for x, _ in batches])[:count]


def _accepted(x: Array, margins: Array, ceiling: float) -> tuple[Array, Array]:
    is_kept = margins > ceiling
    return x[is_kept], margins[is_kept]
