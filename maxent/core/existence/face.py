"""The face of the attainable set that the targets lie on, as an oracle reports it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from maxent.core.block import Block
from maxent.core.penalty import Penalty
from maxent.linalg import Array


@dataclass(frozen=True)
class Face:
    """What the existence test found, in the coordinates of β. None stands for nothing."""

    status: Literal["interior", "boundary", "infeasible"] = "interior"
    vanishing: Array | None = None
    """The rows of the recession cone whose probability goes to 0."""
    direction: Array | None = None
    """The ray along which β diverges, 0 at the aliased coordinates."""
    span: Array | None = None
    """A basis, in columns, of all such rays. None if they span everything."""
    aliased: Array | None = None
    """Coordinates whose features repeat earlier ones."""
    idle: Array | None = None
    """Likewise on the face alone, so with the aliased ones included."""
    slack: Array | None = None
    """A basis of the changes to β that change no probability on the face."""
    null: Array | None = None
    """A basis of those that change no probability at all."""
    pinned: Array | None = None
    """1 or -1 where every feasible distribution sits at the lower or the upper bound."""
    is_delicate: bool = False
    """Whether the features are so nearly collinear that only exact Hessians will do."""
    rises: Callable[[Block], Array] | None = None
    """For rows that are not in memory: which of a block's rows vanish. `vanishing` is then that
    of a sample."""
    least_rise: float | None = None
    """With `rises`: the margin along the ray that a row must pass to vanish."""

    def survivors(self, block: Block) -> Array:
        """A mask of the rows that keep their mass, where each has one score."""
        if self.rises is not None:
            return ~self.rises(block)
        if self.vanishing is None:
            return np.ones(len(block), bool)
        return ~self.vanishing[: len(block)]

    def placed(self, index: Array, size: int) -> "Face":
        """The face of a problem of some coordinates, in those of the whole."""

        def widened(values: Array | None) -> Any:
            if values is None:
                return None
            wide = np.zeros((size, *values.shape[1:]), values.dtype)
            wide[index] = values
            return wide

        names = "direction", "span", "aliased", "idle", "slack", "null", "pinned"
        return replace(self, **{name: widened(getattr(self, name)) for name in names})

    def without_idle(self, beta: Array) -> Array:
        """The β with the same probabilities on the face and no weight on idle coordinates."""
        if self.slack is None or self.idle is None:
            return beta
        return cancel(beta, self.slack, self.idle)

    def with_signs(self, beta: Array, penalty: Penalty) -> Array:
        """Move along the ray, which changes nothing on the face, until each bound's sign fits."""
        if self.pinned is None or self.direction is None:
            return beta
        kinks = penalty.last_kink(self.pinned)
        pinned = self.pinned * self.direction > 0
        length = ((kinks - beta)[pinned] / self.direction[pinned]).max(initial=0)
        moved = beta + length * self.direction
        return np.where(self.pinned * (moved - kinks) < 0, kinks, moved)


def cancel(vector: Array, basis: Array, coordinates: Array) -> Array:
    """Subtract the combination of the basis that zeroes these coordinates."""
    if not coordinates.any():
        return vector
    size = np.abs(basis[coordinates]).max(axis=1)
    mix = np.linalg.lstsq(basis[coordinates] / size[:, None], vector[coordinates] / size)[0]
    return np.where(coordinates, 0.0, vector - basis @ mix)
