"""Means, variances and quantiles, alike on every support."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, cast

import numpy as np

from maxent.data.numbers import as_numbers
from maxent.linalg import Array
from maxent.typing import Amounts, Feature, Shaped

# Six sixths must reach a half at the third, whatever the rounding of their sum.
_SUM_ROUNDING = 1e-13


class Columns(ABC):
    """Some numbers at each point of a support, under a distribution."""

    names: list[Any] | None = None
    is_scalar = False
    """Whether a point has one bare number, so that answers have no axis for the columns."""

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def var(self) -> Array: ...

    @abstractmethod
    def cov(self) -> Array: ...

    @abstractmethod
    def quantile(self, column: int, levels: Array) -> Array: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def labelled(self, by_column: Array) -> Any:
        return by_column[0] if self.is_scalar else with_names(by_column, self.names)

    def labelled_pairs(self, matrix: Array) -> Any:
        return matrix[0, 0] if self.is_scalar else _table(matrix, self.names, self.names)


class WeightedColumns(Columns):
    """Listed values, each with a positive probability."""

    def __init__(self, values: Array, probabilities: Array, names: list[Any] | None = None) -> None:
        self.names = names
        self.is_scalar = values.ndim == 1
        self._values = values.reshape(len(values), -1)
        self._probabilities = probabilities

    def __len__(self) -> int:
        return self._values.shape[1]

    def mean(self) -> Array:
        # A second pass about the first estimate makes the mean of a constant exact.
        rough = self._probabilities @ self._values
        return rough + self._probabilities @ (self._values - rough)

    def var(self) -> Array:
        return self._probabilities @ (self._values - self.mean()) ** 2

    def cov(self) -> Array:
        scaled = (self._values - self.mean()) * np.sqrt(self._probabilities)[:, None]
        return scaled.T @ scaled

    def steps(self, column: int) -> tuple[Array, Array]:
        """The sorted values, and the mass up to each."""
        order = np.argsort(self._values[:, column], kind="stable")
        cumulative = np.cumsum(self._probabilities[order])
        return self._values[order, column], cumulative / cumulative[-1]

    def quantile(self, column: int, levels: Array) -> Array:
        values, cumulative = self.steps(column)
        places = np.searchsorted(cumulative, levels * (1 - _SUM_ROUNDING))
        # The last values may have too little mass to change the sum.
        return values[np.where(levels == 1, -1, places)]


class Numeric:
    """The summaries of numbers that every distribution has."""

    def _columns(self, f: Any) -> Columns:
        """The values of `f` or, without it, the points' own coordinates."""
        raise NotImplementedError

    def mean(self, f: Feature | None = None) -> Shaped:
        """The mean of each coordinate of the points: a Series, if they have names.

        Here and in `var`, `std`, `cov`, `corr` and `quantile`, `f` picks other numbers. It is
        spelled like the `r` of a `Moment`. On a `Product`, it names one variable or several.

        Parameters
        ----------
        f : callable, array or column name(s), optional

        Returns
        -------
        float, ndarray or Series
        """
        columns = self._columns(f)
        return columns.labelled(columns.mean())

    def var(self, f: Feature | None = None) -> Shaped:
        """The variance of each coordinate, or of `f`.

        Parameters
        ----------
        f : callable, array or column name(s), optional
            Other numbers than the coordinates, as in `mean`.

        Returns
        -------
        float, ndarray or Series
        """
        columns = self._columns(f)
        return columns.labelled(columns.var())

    def std(self, f: Feature | None = None) -> Shaped:
        """The standard deviation of each coordinate, or of `f`.

        Parameters
        ----------
        f : callable, array or column name(s), optional
            Other numbers than the coordinates, as in `mean`.

        Returns
        -------
        float, ndarray or Series
        """
        return np.sqrt(self.var(f))

    def cov(self, f: Feature | None = None) -> Shaped:
        """The covariance matrix: a frame if columns have names, and of one number its variance.

        Parameters
        ----------
        f : callable, array or column name(s), optional
            Other numbers than the coordinates, as in `mean`.

        Returns
        -------
        float, ndarray or DataFrame
        """
        columns = self._columns(f)
        return columns.labelled_pairs(columns.cov())

    def corr(self, f: Feature | None = None) -> Shaped:
        """The correlation matrix, laid out as `cov` is. A constant's correlations are NaN.

        Parameters
        ----------
        f : callable, array or column name(s), optional
            Other numbers than the coordinates, as in `mean`.

        Returns
        -------
        float, ndarray or DataFrame
        """
        columns = self._columns(f)
        covariance = columns.cov()
        deviations = np.sqrt(covariance.diagonal())
        with np.errstate(divide="ignore", invalid="ignore"):
            matrix = np.clip(covariance / deviations / deviations[:, None], -1, 1)
        return columns.labelled_pairs(matrix)

    def quantile(self, f: Feature | None = None, q: Amounts | None = None) -> Shaped:
        """The least value with at least probability q at or below it.

        `quantile(q)` is of each coordinate, and `quantile(f, q)` of each column of `f`. With
        several of both, there is a row for each q.

        Parameters
        ----------
        f : callable, array or column name(s), optional
            Other numbers than the coordinates, as in `mean`.
        q : float or array
            Probabilities.

        Returns
        -------
        float, ndarray, Series or DataFrame
        """
        if q is None:
            if f is None or callable(f) or isinstance(f, str):
                raise TypeError("quantile needs q, as in quantile(0.5) or quantile(f, 0.5).")
            return self.quantile(None, cast("Amounts", f))
        levels = as_probabilities(q)
        columns = self._columns(f)
        values = np.stack([columns.quantile(j, levels) for j in range(len(columns))], axis=-1)
        if columns.is_scalar:
            return values[..., 0][()]
        if levels.ndim == 1:
            return _table(values, levels.tolist(), columns.names)
        return values if levels.ndim else columns.labelled(values)


def with_names(values: Any, names: list[Any] | None) -> Any:
    if names is None:
        return values
    import pandas as pd

    return pd.Series(values, pd.Index(names, tupleize_cols=False))


def _table(values: Array, rows: list[Any] | None, columns: list[Any] | None) -> Any:
    if columns is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, *(pd.Index(axis, tupleize_cols=False) for axis in (rows, columns)))


def as_probabilities(q: Any) -> Array:
    levels = as_numbers(q, "q").astype(float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must lie between 0 and 1, not {q!r}.")
    return levels
