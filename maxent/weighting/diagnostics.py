"""How uneven a set of weights is, and how a result is shown."""

from typing import ClassVar, NamedTuple

import numpy as np

from maxent import linalg
from maxent.core.display import Displayed
from maxent.linalg import Array, Dense, Rows

_QUANTILES = {"min": 0, "1%": 0.01, "25%": 0.25, "50%": 0.5, "75%": 0.75, "99%": 0.99, "max": 1}
# Enough to place the 1% quantile within about a fiftieth of a percentile.
_SAMPLED_WEIGHTS = 200_000


class Extent(NamedTuple):
    """What one pass shows of some weights."""

    rows: int
    total: float
    least: float
    greatest: float

    @property
    def mean(self) -> float:
        return self.total / self.rows

    def join(self, other: "Extent") -> "Extent":
        ends = min(self.least, other.least), max(self.greatest, other.greatest)
        return Extent(self.rows + other.rows, self.total + other.total, *ends)


def _extent(weights: Array) -> Extent:
    return Extent(len(weights), weights.sum(), weights.min(), weights.max())


def extent(weights: Rows[Array]) -> Extent:
    return weights.reduce(_extent, combine=Extent.join)


def _squares(weights: Array, total: float) -> float:
    shares = weights / total
    return float(shares @ shares)


def effective_size(weights: Rows[Array]) -> float:
    """Kish's (Σw)² / Σw²."""
    return float(1 / weights.reduce(_squares, weights.reduce(np.sum)))


def _portable(weights: Array) -> linalg.Weighted:
    return linalg.Weighted(Dense(weights[:, None]), weights)


def spread(weights: Rows[Array]) -> dict[str, float]:
    """Quantiles of the weights, as multiples of their mean. Chunks give a sample's inner ones."""
    known = weights.local
    if known is None:
        known = weights.map(_portable).sample(_SAMPLED_WEIGHTS).weights
    whole = extent(weights)
    quantiles = np.quantile(known, list(_QUANTILES.values()))
    quantiles[[0, -1]] = whole.least, whole.greatest
    quantiles /= whole.mean
    return dict(zip(_QUANTILES, quantiles.tolist(), strict=True))


def account(weights: Rows[Array]) -> str:
    size = effective_size(weights)
    whole = extent(weights)
    return (
        f"{whole.rows:,} rows; effective size {size:,.1f}; design effect "
        f"{whole.rows / size:.3f}; weights {whole.least / whole.mean:.3g} to "
        f"{whole.greatest / whole.mean:.3g} times their mean"
    )


class Weighted(Displayed):
    """Its table mixes shares with means in any unit, so each figure has its own exponent."""

    _style: ClassVar = Displayed._style | {"float_format": "{:.6g}".format}
