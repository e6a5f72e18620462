"""How uneven a set of weights is, and how a result is shown."""

from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from maxent.matrices import Array, Dense, is_lazy
from maxent.matrices.fetch import sample_rows
from maxent.matrices.lazy import LazyMatrix, in_chunks

if TYPE_CHECKING:
    import pandas as pd

_QUANTILES = {"min": 0, "1%": 0.01, "25%": 0.25, "50%": 0.5, "75%": 0.75, "99%": 0.99, "max": 1}
_SAMPLED_WEIGHTS = 200_000


def effective_size(weights: Array) -> float:
    """Kish's (Σw)² / Σw²."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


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


class Shown(ABC):
    """A result that prints as its table, followed by remarks."""

    @property
    @abstractmethod
    def table(self) -> "pd.DataFrame": ...

    @abstractmethod
    def _remarks(self) -> list[str]: ...

    def __repr__(self) -> str:
        table = self.table.to_string(max_rows=60, na_rep="", float_format=_figure)
        return "\n".join([table if len(self.table) else "No constraints", *self._remarks()])

    def _repr_html_(self) -> str:
        table = self.table.to_html(max_rows=60, na_rep="", float_format=_figure)
        return "<p>".join([table, *(f"{escape(line)}</p>" for line in self._remarks())])


def _figure(value: float) -> str:
    return f"{value:.6g}"
