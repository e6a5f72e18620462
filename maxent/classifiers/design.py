"""A classifier's features in well-conditioned units, and the way back to the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from scipy import sparse

from maxent.core.features import PerClass, PerOutcome, reference_contrast, symmetric_contrast
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.linalg import Array, Centred, Matrix, View, WithIntercept, describe, settle, wrap

INTERCEPT = "Intercept"
# Within this many deviations of zero, as years and epochs are, products keep digits enough.
_NEAR = 1000


@dataclass(frozen=True)
class Terms(Sequence[str]):
    """Names of terms, once for each class, made on demand since there may be millions."""

    columns: int
    names: Sequence[Any] | None = None
    prefix: str = "x"
    has_intercept: bool = False
    classes: Sequence[Any] = (None,)

    def __len__(self) -> int:
        return (self.columns + self.has_intercept) * len(self.classes)

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, position: int) -> str: ...

    @overload
    def __getitem__(self, position: slice) -> list[str]: ...

    def __getitem__(self, position: int | slice) -> str | list[str]:
        if isinstance(position, slice):
            return [self[i] for i in range(len(self))[position]]
        label, column = divmod(position, self.columns + self.has_intercept)
        (term,) = self.at(np.array([column]))
        return term if self.classes[label] is None else f"{self.classes[label]}: {term}"

    def at(self, columns: Array) -> list[str]:
        """The names of some columns, counting the intercept as the first."""
        names, prefix = self.names, self.prefix
        return [
            INTERCEPT if j < 0 else f"{prefix}{j}" if names is None else str(names[j])
            for j in (columns - self.has_intercept).tolist()
        ]


@dataclass(frozen=True)
class Design:
    """β is a (c, d) array, flattened. The features hold (x − shift)·factor for each of d terms."""

    features: PerClass | PerOutcome
    terms: Terms
    source: Matrix
    """The columns as the user gave them, without the intercept."""
    scales: Scales
    shift: Array
    factor: Array
    constant: Array
    """Terms that only repeat the intercept."""
    shares: Array
    """The weight of each row of the source."""

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def has_intercept(self) -> bool:
        return self.terms.has_intercept

    def tiled(self, by_term: Array) -> Array:
        return by_term if self.width == 1 else np.tile(by_term, self.width)

    def by_term(self, by_column: Any) -> Array:
        """A value for each of the user's columns, with 0 for the intercept."""
        values = np.zeros(len(self.factor))
        values[self.has_intercept :] = by_column
        return values

    def loss_scales(self) -> Scales:
        if self.width == 1:
            return self.scales
        scales = self.scales.take(self.tiled(np.arange(len(self.factor))))
        scales.unit[:] /= self.width**0.5  # a class's residual mixes those of all the contrasts
        return scales

    def penalty(self, l2: Any, l1: Any, total_weight: float) -> Penalty:
        ridge = self.by_term(l2) * self.factor * self.factor * (2 / total_weight)
        slope = self.tiled(self.by_term(l1) * self.factor / total_weight)
        return Penalty(
            self.tiled(np.minimum(ridge, 1e250)), slope, slope, self.tiled(self.constant)
        )

    def _by_class(self, flat: Array) -> Array:
        stack = flat.reshape(self.width, -1)
        return stack if self.width == 1 else self.features.contrast @ stack  # type: ignore[union-attr]

    def coefficients(self, beta: Array) -> Array:
        """In the user's units: one row, or a row for each of three or more classes."""
        coefficients = self._by_class(beta) * self.factor
        if self.has_intercept:
            coefficients[:, 0] -= coefficients @ self.shift
        return coefficients

    def moments(self, gradient: Array) -> Array:
        """A gradient in the user's units, laid out like `coefficients`."""
        sums = self._by_class(gradient) / self.factor
        return sums + sums[:, :1] * self.shift if self.has_intercept else sums

    def unscaled(self, means: Array) -> Array:
        """Rows of feature means in the user's units."""
        return means / self.factor + self.shift * (means[:, :1] if self.has_intercept else 1)

    def scaled_targets(self, targets: Array) -> Array:
        return np.clip((targets - self.shift) * self.factor, -1e60, 1e60)


def per_class(matrix: Matrix, terms: Terms, shares: Array, classes: int, is_lasso: bool) -> Design:
    """The features 1[y=j]·(1, x) of logistic regression."""
    source, matrix, has_intercept = matrix, settle(matrix), terms.has_intercept
    columns = describe(matrix, shares)
    constant = (columns.deviation == 0) & (has_intercept | (columns.mean == 0))
    factor, shift = columns.factor(), columns.mean * (columns.far & ~constant & has_intercept)
    sizes = Scales.of(columns, factor).stacked
    if is_shifted := bool(shift.any()) or (factor != 1).any():
        is_near = (factor == 1).all() and (np.abs(shift) <= _NEAR * columns.least_deviation).all()
        matrix = Centred(matrix, shift) if is_near else View(matrix, shift=shift, factor=factor)
    if has_intercept:
        matrix, sizes = WithIntercept(matrix), np.concatenate([np.ones((4, 1)), sizes], axis=1)
        shift, factor = np.concatenate([[0], shift]), np.concatenate([[1], factor])
        constant = np.concatenate([[False], constant])
    scales = Scales(sizes)
    if not has_intercept:
        scales.spread[:] = np.hypot(scales.spread, scales.offset * ~constant)
    elif is_shifted:
        # The intercept's residual enters that of a shifted column, times the shift.
        # Past a thousand deviations, that column is judged as if centred.
        nearness = scales.unit / np.maximum(np.abs(shift) * factor, scales.unit)
        scales.unit[0] = max(nearness.min(), 1e-3)
    if classes == 2:
        contrast = reference_contrast(2)
    else:
        # A lasso's zeros belong to classes, so they cannot be found among contrasts.
        contrast = np.eye(classes) if is_lasso else symmetric_contrast(classes)
    return Design(
        PerClass(settle(matrix), contrast, has_intercept),
        terms,
        source,
        scales,
        shift,
        factor,
        constant,
        shares,
    )


def interleave(by_class: Sequence[Any]) -> Matrix:
    """Stack k matrices of (n, m) so that the rows of each group lie side by side."""
    k, (n, m) = len(by_class), by_class[0].shape
    if len(widths := {part.shape[1] for part in by_class}) > 1:
        raise ValueError(f"features must give every label the same columns, not {sorted(widths)}.")
    if not any(sparse.issparse(part) for part in by_class):
        return wrap(np.stack(by_class, axis=1, dtype=float).reshape(n * k, m))
    stacked = sparse.vstack([sparse.csr_array(part) for part in by_class], "csr", dtype=float)
    return wrap(stacked[np.arange(n * k).reshape(k, n).T.ravel()])


def per_outcome(matrix: Matrix, terms: Terms, shares: Array, classes: int) -> Design:
    """Users' own features, from `interleave`. A shift changes no probability here.

    With one "class", the rows are differences within groups, which must not be shifted.
    """
    source, matrix, shares = matrix, settle(matrix), np.repeat(shares / classes, classes)
    columns = describe(matrix, shares)
    factor, shift = columns.factor(), columns.mean * (columns.far & (classes > 1))
    if shift.any() or (factor != 1).any():
        matrix = settle(View(matrix, shift=shift, factor=factor))
    scales, constant = Scales.of(columns, factor), np.zeros(len(factor), bool)
    return Design(
        PerOutcome(matrix, classes), terms, source, scales, shift, factor, constant, shares
    )
