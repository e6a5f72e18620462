"""How uneven a set of weights is, and how a result is shown."""

from typing import ClassVar

import numpy as np

from maxent.core.display import Displayed
from maxent.distributions.information import effective_size
from maxent.linalg import Array, Dense, is_lazy
from maxent.linalg.fetch import sample_rows
from maxent.linalg.lazy import LazyMatrix, in_chunks

_QUANTILES = {"min": 0, "1%": 0.01, "25%": 0.25, "50%": 0.5, "75%": 0.75, "99%": 0.99, "max": 1}
_SAMPLED_WEIGHTS = 200_000


def spread(weights: Array) -> dict[str, float]:
    """Quantiles of the weights, as multiples of their mean. Chunks give a sample's inner ones."""
    known = weights
    if is_lazy(weights):
        column = LazyMatrix(in_chunks(lambda own: Dense(own[:, None]), weights), 1, 1, False)
        known = sample_rows([column], _SAMPLED_WEIGHTS)[0].stored()
    quantiles = np.quantile(known, list(_QUANTILES.values()))
    quantiles[[0, -1]] = weights.min(), weights.max()
    quantiles /= weights.mean()
    return dict(zip(_QUANTILES, quantiles.tolist(), strict=True))


def account(weights: Array) -> str:
    size, mean = effective_size(weights), weights.mean()
    return (
        f"{len(weights):,} rows; effective size {size:,.1f}; design effect "
        f"{len(weights) / size:.3f}; weights {weights.min() / mean:.3g} to "
        f"{weights.max() / mean:.3g} times their mean"
    )


class Weighted(Displayed):
    """Its table mixes shares with means in any unit, so each figure has its own exponent."""

    _style: ClassVar = Displayed._style | {"float_format": "{:.6g}".format}
