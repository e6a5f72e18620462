"""The spread of a sum of influences, from the way in which the rows were drawn."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from maxent.data.levels import encode, plain
from maxent.data.parts import encode_rows, pair_codes
from maxent.linalg import (
    Array,
    Codes,
    InMemory,
    Matrix,
    Rows,
    as_rows,
    column_sums,
    in_memory,
    moments,
    unwrapped,
    wrap,
)

Coded: TypeAlias = tuple[Rows[Array], Any]
"""A code for each row, and the labels that the codes stand for."""


@dataclass(frozen=True)
class SamplingDesign:
    """Clusters drawn with replacement within strata. A stratum of G has the factor G/(G − 1)."""

    cluster: Array | None
    """The cluster of each row, from 0. None if each row is its own."""
    stratum: Array | Rows[Array]
    """The stratum of each cluster, from 0. Rows that are their own clusters may be in parts."""

    @classmethod
    def of(cls, rows: int, clusters: Array | None, strata: Array | None) -> "SamplingDesign":
        """From a label for each row."""
        if clusters is None and strata is None:
            return cls(None, np.zeros(rows, np.intp))._checked(None, "row")
        design, cluster = cls.coded(
            None if clusters is None else encode_rows(InMemory(clusters), "The clusters"),
            None if strata is None else encode_rows(InMemory(strata), "strata"),
        )
        return design if cluster is None else replace(design, cluster=in_memory(cluster))

    @classmethod
    def coded(
        cls, clusters: Coded | None, strata: Coded | None
    ) -> tuple["SamplingDesign", Rows[Array] | None]:
        """The design of the clusters' totals, and the cluster of each row if there are any."""
        if clusters is None:
            assert strata is not None
            return cls(None, unwrapped(strata[0]))._checked(strata[1], "row"), None
        cluster, labels = clusters
        if strata is None:
            return cls(None, np.zeros(len(labels), np.intp))._checked(None, "cluster"), cluster
        # Surveys often number their clusters afresh in each stratum.
        cluster, pairs = encode_rows(strata[0].map(pair_codes, cluster, len(labels)), "clusters")
        return cls(None, pairs // len(labels))._checked(strata[1], "cluster"), cluster

    def _checked(self, names: Any, draw: str) -> "SamplingDesign":
        if self._counts.min() < 2:
            lone = self._counts.argmin()
            where = "The sample" if names is None else f"Stratum {plain(names[lone])!r}"
            raise ValueError(
                f"{where} has only one {draw}, so its variance cannot be estimated. Each stratum "
                "needs two or more; merge small ones."
            )
        return self

    @cached_property
    def _counts(self) -> Array:
        stratum = as_rows(self.stratum)
        return stratum.reduce(np.bincount, None, int(stratum.reduce(np.max, combine=max)) + 1)

    @property
    def clusters(self) -> int:
        return int(self._counts.sum())

    @property
    def strata(self) -> int:
        return len(self._counts)

    @property
    def df(self) -> int:
        """The greatest rank that the spread can have."""
        return self.clusters - self.strata

    def totals(self, influences: Array) -> Matrix:
        """Each cluster's sum of a (rows, d) array."""
        if self.cluster is None:
            return wrap(influences)
        return wrap(_members(self.cluster, self.clusters) @ influences)

    def spread(self, totals: Matrix | Rows[Matrix]) -> Array:
        """Σ G/(G − 1)·(t − t̄)(t − t̄)ᵀ, over the clusters' totals t and their stratum's mean t̄."""
        counts = self._counts
        factors = counts / (counts - 1)
        parts = as_rows(totals)
        if parts.local is not None and parts.local.is_sparse:
            return self._sparse_spread(parts.local, factors[in_memory(as_rows(self.stratum))])
        means = parts.reduce(_sums, self.stratum, self.strata) / counts[:, None]
        return parts.reduce(_centred_products, self.stratum, means, factors)

    def spreads(self, quantities: Array, clusters: Array, totals: Array, count: int) -> Array:
        """The diagonal of `spread`, given each nonzero total with its quantity and its cluster."""
        strata = in_memory(as_rows(self.stratum))[clusters]
        cell, cells = encode(pair_codes(quantities, strata, self.strata), "")
        quantity, stratum = np.divmod(cells, self.strata)
        counts = self._counts[stratum]
        means = np.bincount(cell, totals) / counts
        squares = np.bincount(cell, (totals - means[cell]) ** 2)
        of_zeros = (counts - np.bincount(cell)) * means**2
        return np.bincount(quantity, (squares + of_zeros) * counts / (counts - 1), count)

    def _sparse_spread(self, totals: Matrix, factors: Array) -> Array:
        """Centring would fill the matrix."""
        products = moments(totals, factors)[1]
        if self.strata == 1:
            mean = column_sums(totals, np.full(self.clusters, 1 / self.clusters))
            return products - factors.sum() * np.outer(mean, mean)
        sums = _sums(totals, in_memory(as_rows(self.stratum)), self.strata)
        return products - moments(wrap(sums), 1 / (self._counts - 1))[1]


def _sums(totals: Matrix, stratum: Array, count: int) -> Any:
    return _members(stratum, count) @ totals.load().stored()


def _centred_products(totals: Matrix, stratum: Array, means: Array, factors: Array) -> Array:
    return moments(wrap(totals.load().stored() - means[stratum]), factors[stratum])[1]


def _members(codes: Array, count: int) -> Any:
    """The sparse matrix that sums rows by their codes."""
    return sparse.csr_array(Codes(codes, count, 0, np.ones(len(codes))).stored().T)
