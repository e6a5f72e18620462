"""Turn input into real numbers, or say what is wrong with it."""

from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames, series
from maxent.data.order import aligned
from maxent.linalg import Array, Matrix, Rows, as_rows, row_blocks


def _as_array(values: Any, what: str) -> Array:
    if frames.is_series(values):
        return series.values(values)
    if frames.is_frame(values):
        return frames.as_array(values)
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        values = [_as_array(row, what) for row in values]
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} must be a rectangular array of numbers.") from error


def as_numbers(values: Any, what: str) -> Array:
    """A real array, with NaN for missing values. One that is real already is not copied."""
    array = values if type(values) is np.ndarray else _as_array(values, what)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O":
        import pandas as pd

        array = np.where(pd.isna(array), np.nan, array)
    for value in array.flat:
        if sparse.issparse(value):
            raise TypeError(f"{what} must be dense, not sparse. Use .toarray().")
        if not isinstance(value, Number | np.bool_) or isinstance(value, complex | np.timedelta64):
            shown = str(value) if isinstance(value, str) else value
            raise TypeError(f"{what} must hold real numbers, but holds {shown!r}.")
    return array.astype(float)


def blank_at_gaps(values: Array, points: Array) -> Array:
    """The values, but NaN at each point that has one. A step has a value even there."""
    return np.where(np.isnan(points).any(axis=tuple(range(1, points.ndim))), np.nan, values)


def as_stored(values: Any, what: str) -> Any:
    """A real NumPy array or, if sparse, a CSR array with no repeated entries."""
    if not sparse.issparse(values):
        return as_numbers(values, what)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {values.dtype}.")
    matrix = sparse.csr_array(values if values.ndim == 2 else values.reshape(-1, 1))
    if not matrix.has_canonical_format:
        # SciPy adds up repeated entries in place, and the arrays may be the caller's.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def as_finite(values: Any, what: str) -> Array:
    array = as_numbers(values, what).astype(float, copy=False)
    if not (finite := np.isfinite(array)).all():
        position = np.argwhere(~finite)[0]
        where = f" at position {', '.join(map(str, position))}" if len(position) else ""
        raise ValueError(f"{what} is {spell(array[tuple(position)])}{where}; it must be finite.")
    return array


def one_number_each(values: Any, what: str, count: int | None = None) -> Array:
    """A finite number for each row, of which there are `count` if that is given."""
    numbers = as_finite(values, what)
    if numbers.shape != (count := len(numbers) if count is None else count,):
        raise ValueError(f"{what} must have shape ({count},), one per row, not {numbers.shape}.")
    return numbers


def as_non_negative(values: Any, what: str, count: int | None = None) -> Array:
    weights = one_number_each(values, what, count)
    if weights.min(initial=0) < 0:
        position = weights.argmin()
        raise ValueError(f"{what} is negative at position {position}: {weights[position]:g}.")
    return weights


def as_weights(values: Any, count: int, what: str, index: Any = None) -> Array:
    """One finite, non-negative weight per row, not all zero."""
    weights = as_non_negative(aligned(values, index, what), what, count)
    require_some_weight(weights.sum(), what)
    return weights


def require_some_weight(total: float, what: str) -> None:
    if not total:
        raise ValueError(f"{what} is zero everywhere; at least one weight must be positive.")


def spell(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinite (inf)"


def _earlier(left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
    return left[0] or right[0], left[1] + right[1]


def _non_finite(matrix: Matrix) -> tuple[Any, int]:
    """The row, column and value of the first entry that is not finite, and how many there are."""
    found: tuple[Any, int] = None, 0
    for cut in row_blocks(matrix):
        rows = matrix.take(cut).load().entrywise(lambda x: np.where(np.isfinite(x), 0, x))
        bad = sparse.coo_array(rows.stored())
        bad.eliminate_zeros()
        if bad.nnz:
            first = cut.start + int(bad.row[0]), int(bad.col[0]), bad.data[0]
            found = _earlier(found, (first, bad.nnz))
    return found


def reject_non_finite(matrix: Matrix | Rows[Matrix], place: Callable[[int, int], str]) -> None:
    """Raise an error that names the first entry that is not finite, by `place(row, column)`.

    The row counts from the start of its part.
    """
    first, count = as_rows(matrix).reduce(_non_finite, combine=_earlier)
    if first is not None:
        others = f", and {count - 1:,} more values are not finite" if count > 1 else ""
        raise ValueError(
            f"{place(*first[:2])} is {spell(first[2])}{others}. Remove or replace such values."
        ) from None
