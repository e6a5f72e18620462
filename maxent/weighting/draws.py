"""The variance of a sum of influences, from the way in which the rows were drawn."""

from typing import Any

import numpy as np

from maxent.data.levels import encode, require_no_blank
from maxent.data.parts import encode_rows, pair_codes
from maxent.distributions.points import Points
from maxent.inference.design import SamplingDesign
from maxent.linalg import (
    Array,
    InMemory,
    Matrix,
    Rows,
    in_memory,
    taken,
    wrap,
)
from maxent.weighting.households import Households
from maxent.weighting.inputs import read_groups


def _as_column(values: Array) -> Matrix:
    return wrap(values[:, None])


def _read_design(points: Points, column: Any, name: str, households: Households | None) -> Any:
    """The label of each household, or else of each row."""
    if column is None:
        return None
    codes, levels = read_groups(points, column, name)
    require_no_blank(levels, name)
    if households is not None:
        remedy = "A household is drawn whole, so give its rows the same one."
        codes = InMemory(households.shared(in_memory(codes), f"label in {name}", remedy))
    return codes, levels


class Draws:
    """The rows or households of a sample, under the design that `clusters` and `strata` state."""

    def __init__(
        self, points: Points, clusters: Any, strata: Any, households: Households | None = None
    ) -> None:
        self._count = len(points if households is None else households.counts)
        self._design: SamplingDesign | None = None
        self._cluster: Rows[Array] | None = None
        if clusters is not None or strata is not None:
            self._design, self._cluster = SamplingDesign.coded(
                _read_design(points, clusters, "clusters", households),
                _read_design(points, strata, "strata", households),
            )

    def df(self, positions: Rows[Array]) -> int:
        """The most degrees of freedom that a mean over the draws at these positions can have."""
        if self._cluster is None:
            seen = len(positions)
        else:
            seen = len(encode_rows(taken(positions, self._cluster), "")[1])
        return seen - 1 if self._design is None else min(seen - 1, self._design.df)

    def as_influence(self, parts: Rows[Array]) -> Rows[Array]:
        """What the parts of a sum add to its error, centred and enlarged as residuals are."""
        count = len(parts) if self._design is None else self._count
        if self._design is None:
            parts = parts.map(np.subtract, parts.reduce(np.sum) / count)
        return parts.map(np.multiply, np.sqrt(count / max(count - 1, 1)))

    def variance(self, terms: Rows[Array]) -> float:
        """That of the sum of the draws' influences."""
        if self._design is None:
            return float(terms.reduce(np.dot, terms))
        if self._cluster is not None:
            terms = InMemory(self._cluster.reduce(np.bincount, terms, self._design.clusters))
        variance = self._design.spread(terms.map(_as_column)).item()
        # The residuals have been enlarged for the overall mean already.
        return float(variance * (self._count - 1) / self._count)

    def of_sums(
        self, sums: Array, positions: Array, terms: Array, is_counted: Array, count: int
    ) -> tuple[Array, Array]:
        """`variance` and `df` for many sums. Each term has a sum, and the position of its draw."""
        if self._design is None:
            return np.bincount(sums, terms**2, count), np.bincount(sums, is_counted, count) - 1
        if self._cluster is not None:
            width = self._design.clusters
            cell, cells = encode(pair_codes(sums, in_memory(self._cluster)[positions], width), "")
            terms, is_counted = np.bincount(cell, terms), np.bincount(cell, is_counted) > 0
            sums, positions = np.divmod(cells, width)
        variances = self._design.spreads(sums, positions, terms, count)
        df = np.minimum(np.bincount(sums, is_counted, count) - 1, self._design.df)
        return variances * (self._count - 1) / self._count, df
