"""The names that public signatures use for what they take and return.

Frames, sparse matrices and distributions are described by their methods, so no library has to be
imported, or even installed, to check a call.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_Value = TypeVar("_Value")


class HasArray(Protocol):
    """What NumPy can read: an array, a memory map, or a pandas, polars, Arrow or Dask column."""

    def __array__(self) -> object: ...


class Frame(Protocol):
    """A pandas, polars or pyarrow frame or, where the docstring says so, a Dask one."""

    @property
    def columns(self) -> object: ...

    def __getitem__(self, key: Any, /) -> object: ...


class SparseMatrix(Protocol):
    """A SciPy sparse array or matrix, in any format."""

    def tocsr(self) -> object: ...


class HasPdf(Protocol):
    """A continuous distribution, from `scipy.stats` or from `solve`."""

    @property
    def pdf(self) -> object: ...


class HasPmf(Protocol):
    """A discrete distribution, from `scipy.stats` or from `solve`."""

    @property
    def pmf(self) -> object: ...


class Classifier(Protocol):
    """A fitted classifier from any library."""

    @property
    def predict_proba(self) -> object: ...


class Predictor(Protocol):
    """A fitted model from any library, such as a result of statsmodels."""

    @property
    def predict(self) -> object: ...


class Splitter(Protocol):
    """A scikit-learn splitter, such as `GroupKFold`."""

    @property
    def split(self) -> object: ...


Array: TypeAlias = NDArray[Any]
"""A NumPy array."""

Values: TypeAlias = HasArray | Sequence[object]
"""An array, a Series or a list."""

Data: TypeAlias = Values | Frame | SparseMatrix
"""Rows, as an array, a list, a frame or a sparse matrix."""

ByRow: TypeAlias = Values | Frame | str | float
"""A value for each row or, where the docstring says so, a column's name or one number for all."""

# A mapping is invariant in its keys, so `Hashable` here would refuse a `dict[str, float]`.
ByLabel: TypeAlias = Mapping[Any, _Value]
"""A dict whose keys are labels of any type."""

Amounts: TypeAlias = float | Values | Frame | ByLabel[object]
"""Numbers: one, or several in order, or several by label in a dict, a Series or a frame."""

Limits: TypeAlias = Values | ByLabel[object]
"""A pair (low, high) with None for an open end, a pair per column, or pairs by term or variable."""

# mypy would merge `Sequence[Hashable]` into `Hashable`, and then refuse a list.
NameOrNames: TypeAlias = Hashable | list[Any] | HasArray
"""The name of a column, a variable or a term, or a list of them."""

Function: TypeAlias = Callable[..., object]
"""A function, whose arguments the docstring describes."""

Feature: TypeAlias = Function | Amounts | SparseMatrix | str
"""A function of the points, its values at them, or the names of columns."""

Prior: TypeAlias = Feature | HasPdf | HasPmf
"""A feature that gives each point's weight, a SciPy distribution, or an earlier result."""

Outcomes: TypeAlias = Hashable | Data | ByLabel[object]
"""One point of a support, or several."""

Seed: TypeAlias = (
    int | np.integer[Any] | np.random.Generator | np.random.BitGenerator | np.random.SeedSequence
)
"""A generator, or a seed for one."""

Shaped: TypeAlias = Any
"""A result in the shape of its input: a number for one point or feature, an array for several, and
a Series or a frame where there are labels. Only the values decide which, so a type checker allows
any use of it."""
