"""The noise on the moments of a pairwise model: the user's, or enough to keep it finite."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from maxent.core.penalty import Penalty
from maxent.errors import SeparationWarning, listing, warn
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.space import Binary, Space
from maxent.progress import clear_line

# The weak ridge on a Potts field, in samples. It only has to hold a state that a site never has.
_FIELD_SAMPLES = 0.1


class Ridge(NamedTuple):
    """σ² of each mean, and of each pair's moment."""

    fields: float = 0.0
    couplings: float = 0.0

    @classmethod
    def weak(cls, observed: Observed) -> "Ridge":
        """A standard normal prior on each log odds ratio of two spins.

        Sites with many states have far more couplings than the samples can fix, so theirs is
        tighter: at 21 states it has the precision of 10 that is usual for protein families.
        """
        if isinstance(observed.space, Binary):
            return cls(0.0, observed.space.gap**4 / observed.count)
        precision = max((observed.space.span - 1) / 2, 1)
        return cls(_FIELD_SAMPLES / observed.count, precision / observed.count)

    def penalty(self, space: Space) -> Penalty:
        fields = np.full(space.width, self.fields)
        if self.fields and not isinstance(space, Binary):
            # Outside the zero-sum gauge, a field spreads over the site's couplings at less cost.
            spread = space.links.sum(axis=1).repeat(space.span) / space.span
            fields = 1 / (1 / self.fields + spread / self.couplings)
        none = Penalty.none(space.size)
        return Penalty(space.filled(fields, self.couplings), none.rise, none.fall, none.held)


def require_one_sigma(sigma: float | None) -> None:
    if sigma is not None and (not isinstance(sigma, Real) or not 0 <= sigma < np.inf):
        raise ValueError(f"sigma must be one finite number that is not negative, not {sigma!r}.")


def choose_ridge(observed: Observed, sigma: float | None) -> tuple[Ridge, tuple[str, ...]]:
    """The ridge that the samples and `sigma` call for, and a note if it is not the user's."""
    require_one_sigma(sigma)
    if sigma:
        return Ridge(float(sigma) ** 2, float(sigma) ** 2), ()
    if constants := observed.constants():
        raise ValueError(
            f"The variables {listing(map(repr, constants))} are constant in the samples, so their "
            "fields are infinite and their couplings unknown. Drop them, or pass sigma=."
        )
    if (state := observed.unseen()) is not None:
        return add_weak_ridge(observed, f"No sample has {state}")
    return Ridge(), ()


def add_weak_ridge(observed: Observed, cause: str) -> tuple[Ridge, tuple[str, ...]]:
    ridge = Ridge.weak(observed)
    note = (
        f"{cause}, so some parameters would be infinite. A weak ridge keeps them finite: each "
        f"pair's moment has a standard error of {ridge.couplings**0.5:.2g}. Pass sigma= to "
        "choose it."
    )
    clear_line()
    warn(note, SeparationWarning)
    return ridge, (note,)
