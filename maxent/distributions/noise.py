"""The errors of measured targets: standard errors, and the correlations between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.labels import is_labelled, with_labels
from maxent.data.numbers import as_numbers, spell
from maxent.errors import listing
from maxent.linalg import Array, as_dense
from maxent.linalg.factor import STEP_PIVOT, cholesky

# Mirrored correlations may differ by this much, as after sums in single precision.
_ASYMMETRY = 1e-6
# Rounding alone can make an eigenvalue of a singular correlation matrix this negative.
_NEGATIVE = -1e-10
# An error names the targets with at least this share of the greatest weight in a combination.
_NAMED_SHARE = 0.05


@dataclass(frozen=True)
class Noise:
    """The covariance Σ of some targets' errors."""

    sigma: Array
    correlation: Any = None
    """A sparse array with 0 on its diagonal, or None if the errors are independent."""

    def times(self, beta: Array) -> Array:
        """Σβ, by which each target is missed at the solution."""
        scaled = self.sigma * beta
        if self.correlation is not None:
            scaled = scaled + self.correlation @ scaled
        return self.sigma * scaled

    def chi2(self, beta: Array) -> float:
        """The misses' size, missᵀΣ⁻¹miss. As βᵀΣβ it keeps its digits however small Σ is."""
        return float(beta @ self.times(beta)) if np.count_nonzero(self.sigma) else 0.0

    def take(self, index: Array) -> "Noise":
        correlation = None if self.correlation is None else self.correlation[index][:, index]
        return Noise(self.sigma[index], correlation)

    def _correlations(self) -> Array:
        matrix = np.eye(len(self.sigma))
        return matrix if self.correlation is None else matrix + self.correlation.toarray()

    def matrix(self) -> Array:
        return self._correlations() * np.outer(self.sigma, self.sigma)

    def root(self) -> Array:
        """An upper-triangular R with RᵀR = Σ."""
        if self.correlation is None:
            return np.diag(self.sigma)
        factor = cholesky(self._correlations(), 0.0)
        assert factor is not None
        return factor.root * self.sigma


def joined(parts: Sequence[Noise]) -> Any:
    """The correlations of several groups of targets, each independent of the others."""
    if all(part.correlation is None for part in parts):
        return None
    blocks = [
        sparse.csr_array((len(part.sigma),) * 2) if part.correlation is None else part.correlation
        for part in parts
    ]
    return sparse.csr_array(sparse.block_diag(blocks))


def read_covariance(
    given: Any, what: str, names: list[str], in_order: Callable[[Any], Any]
) -> Noise:
    """A covariance as users give it. `in_order` puts a Series in the order of the names."""
    matrix = _as_matrix(given, what, len(names), in_order)
    for row, column in np.argwhere(~np.isfinite(matrix))[:1]:
        value = spell(matrix[row, column])
        raise ValueError(f"{what} is {value} for {names[row]!r} and {names[column]!r}.")
    if (is_negative := matrix.diagonal() < 0).any():
        name = names[is_negative.argmax()]
        raise ValueError(f"{what} is not positive definite: {name!r} has a negative variance.")
    sigma = np.sqrt(matrix.diagonal())
    limits = np.outer(sigma, sigma)
    for row, column in np.argwhere(np.abs(matrix - matrix.T) > _ASYMMETRY * limits)[:1]:
        raise ValueError(
            f"{what} is not symmetric: it has {matrix[row, column]:.9g} for {names[row]!r} and "
            f"{names[column]!r}, but {matrix[column, row]:.9g} the other way round."
        )
    for row, column in np.argwhere(np.abs(matrix) > (1 + _ASYMMETRY) * limits)[:1]:
        raise ValueError(
            f"{what} is not positive definite: {names[row]!r} and {names[column]!r} have a "
            "correlation beyond ±1."
        )
    correlation = (matrix + matrix.T) / 2 / np.where(limits > 0, limits, 1)
    np.fill_diagonal(correlation, 1)
    _require_positive(correlation, what, names)
    np.fill_diagonal(correlation, 0)
    return Noise(sigma, sparse.csr_array(correlation) if correlation.any() else None)


def _as_matrix(given: Any, what: str, width: int, in_order: Callable[[Any], Any]) -> Array:
    import pandas as pd

    if isinstance(given, Mapping) and all(map(is_labelled, given.values())):
        given = pd.DataFrame(given)
    given = with_labels(given, keeps_names=True)
    is_flat = isinstance(given, Mapping) or np.ndim(given) < 2
    if is_flat and width > 1 and not frames.is_frame(given):
        raise ValueError(
            f"{what} must be a matrix, {width} by {width}. For independent errors, give their "
            "standard deviations as sigma=."
        )
    numbers = in_order(given) if isinstance(given, Mapping) else given
    numbers = as_dense(numbers) if sparse.issparse(numbers) else as_numbers(numbers, what)
    matrix = np.atleast_2d(numbers).astype(float)
    if matrix.shape != (width, width):
        raise ValueError(
            f"{what} has shape {matrix.shape}, but the feature has {width} column(s), so it must "
            f"be {width} by {width}."
        )
    if not frames.is_frame(given):
        return matrix
    rows, columns = (
        np.ravel(in_order(pd.Series(range(width), pd.Index(labels, tupleize_cols=False))))
        for labels in _axes(given)
    )
    return matrix[np.ix_(rows.astype(int), columns.astype(int))]


def _axes(frame: Any) -> tuple[list[Any], list[Any]]:
    """The labels of the rows and of the columns. An axis without any has those of the other."""
    columns = frames.column_names(frame)
    index = frames.index_of(frame)
    rows = columns if index is None else list(index)
    if set(rows) == set(columns):
        return rows, columns
    numbering = list(range(len(columns)))
    if rows == numbering:
        return columns, columns
    return rows, rows if columns == numbering else columns


def _require_positive(correlation: Array, what: str, names: list[str]) -> None:
    if cholesky(correlation, STEP_PIVOT) is not None:
        return
    variances, combinations = np.linalg.eigh(correlation)
    weights = np.abs(combinations[:, 0])
    blamed = listing(repr(names[j]) for j in np.flatnonzero(weights > _NAMED_SHARE * weights.max()))
    if variances[0] < _NEGATIVE:
        raise ValueError(
            f"{what} is not positive definite: it gives a combination of {blamed} a negative "
            "variance. Check its entries, or shrink it towards its diagonal."
        )
    raise ValueError(
        f"{what} is singular, not positive definite: it gives a combination of {blamed} no error, "
        "as for shares that sum to 1. Leave one of them out, or add a little to the diagonal."
    )
