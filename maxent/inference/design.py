"""The spread of a sum of influences, from the way in which the rows were drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data.levels import encode, plain
from maxent.linalg import Array, Codes, Matrix, column_sums, moments, wrap


@dataclass(frozen=True)
class SamplingDesign:
    """Clusters drawn with replacement within strata. A stratum of G has the factor G/(G − 1)."""

    cluster: Array | None
    """The cluster of each row, from 0. None if each row is its own."""
    stratum: Array
    """The stratum of each cluster, from 0."""

    @classmethod
    def of(cls, rows: int, clusters: Array | None, strata: Array | None) -> "SamplingDesign":
        """From a label for each row. Clusters may be numbered afresh in each stratum."""
        stratum, names = (np.zeros(rows, np.intp), None) if strata is None else _coded(strata)
        cluster = None
        if clusters is not None:
            codes, labels = encode(clusters, "The clusters")
            cluster, pairs = encode(stratum * len(labels) + codes, "The clusters")
            stratum = pairs // len(labels)
        counts = np.bincount(stratum)
        if counts.min() < 2:
            where = "The sample" if names is None else f"Stratum {plain(names[counts.argmin()])!r}"
            raise ValueError(
                f"{where} has only one {'row' if clusters is None else 'cluster'}, so its "
                "variance cannot be estimated. Each stratum needs two or more; merge small ones."
            )
        return cls(cluster, stratum)

    @property
    def clusters(self) -> int:
        return len(self.stratum)

    @property
    def strata(self) -> int:
        return int(self.stratum.max()) + 1

    @property
    def df(self) -> int:
        """The greatest rank that the spread can have."""
        return self.clusters - self.strata

    def totals(self, influences: Array) -> Matrix:
        """Each cluster's sum of a (rows, d) array."""
        if self.cluster is None:
            return wrap(influences)
        return wrap(_members(self.cluster, self.clusters) @ influences)

    def spread(self, totals: Matrix) -> Array:
        """Σ G/(G − 1)·(t − t̄)(t − t̄)ᵀ, over the clusters' totals t and their stratum's mean t̄."""
        counts = np.bincount(self.stratum)
        factors = (counts / (counts - 1))[self.stratum]
        if totals.is_sparse and self.strata == 1:
            mean = column_sums(totals, np.full(self.clusters, 1 / self.clusters))
            return moments(totals, factors)[1] - factors.sum() * np.outer(mean, mean)
        stored = totals.load().stored()
        sums = _members(self.stratum, self.strata) @ stored
        if totals.is_sparse:
            # Centring would fill the matrix.
            return moments(totals, factors)[1] - moments(wrap(sums), 1 / (counts - 1))[1]
        return moments(wrap(stored - (sums / counts[:, None])[self.stratum]), factors)[1]


def _coded(strata: Array) -> tuple[Array, Array]:
    codes, names = encode(strata, "strata")
    return codes.astype(np.intp), names


def _members(codes: Array, count: int) -> Any:
    """The sparse matrix that sums rows by their codes."""
    return sparse.csr_array(Codes(codes, count, 0, np.ones(len(codes))).stored().T)
