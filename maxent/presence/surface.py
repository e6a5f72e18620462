"""A fitted species model: the score β·f of any cell, and the outputs that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from maxent.linalg import Array, parallel
from maxent.linalg.matrix import BLOCK_ENTRIES
from maxent.linalg.threads import end_to_end
from maxent.presence.cells import Cells
from maxent.presence.features import FeatureSet
from maxent.presence.nodata import refuse_nodata

# A block holds so many numbers a cell for each variable: its value, its piece and its place there.
_ENTRIES_PER_VARIABLE = 3
# So many blocks' worth of numbers keeps the calls for each variable from outweighing its work.
_BLOCK_MULTIPLE = 2


@dataclass(frozen=True)
class Surface:
    """It keeps only the monomials and ramps whose coefficients are not 0."""

    features: FeatureSet
    beta: Array
    ranges: Array
    """The least and the greatest training value of each numeric variable."""
    bounds: Array
    """The same of each monomial."""
    typical: Array
    """At the presences: each numeric variable's mean, then each category's commonest code."""
    log_total: float = 0.0
    """log Σ exp(β·f) over the training background."""
    entropy: float = 0.0

    def _scores(self, cells: Cells, rows: slice, clamp: bool) -> Array:
        values = cells.values(rows)
        refuse_nodata(values, cells.names, self.ranges)
        if clamp:
            np.clip(values, self.ranges[:, :1], self.ranges[:, 1:], out=values)
        monomials = self.features.monomials_at(values)
        if clamp:
            np.clip(monomials, self.bounds[:, :1], self.bounds[:, 1:], out=monomials)
        matrix = self.features.matrix(monomials, values, [own[rows] for own in cells.codes])
        scores = matrix.load().matvec(self.beta[None])[0]
        if not np.isfinite(scores).all():
            raise ValueError("X holds values so large that the scores overflow. Use clamp=True.")
        return scores

    def output(self, cells: Cells, name: str, clamp: bool) -> Array:
        """One of `OUTPUTS`, a block of cells at a time."""
        finish = OUTPUTS[name]
        level = self.log_total if name == "raw" else self.log_total - self.entropy
        entries = len(self.bounds) + _ENTRIES_PER_VARIABLE * len(cells.names)
        step = max(_BLOCK_MULTIPLE * BLOCK_ENTRIES // entries, 1)
        count = len(cells)
        cuts = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        with parallel(None):
            return end_to_end(lambda cut: finish(self._scores(cells, cut, clamp) - level), cuts)


def _cloglog(link: Array) -> Array:
    return -np.expm1(-np.exp(link))


OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "cloglog": _cloglog,
    "logistic": expit,
    "raw": np.exp,
    "link": np.asarray,
}
