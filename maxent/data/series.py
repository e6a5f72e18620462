"""Read one column, whichever library holds it. `frames` does the same for whole frames.

Arrow's columns become plain pandas ones first. Plain pandas and polars columns are then asked
directly for their values and gaps: that is ten times as fast as narwhals, which a wide frame feels.
"""

import sys
from functools import lru_cache
from typing import Any, Literal

import narwhals as nw
import numpy as np

from maxent.linalg import Array

Kind = Literal["number", "category", "time", "nested", "other"]
_COLUMN_TYPES = {"pandas": ["Series"], "polars": ["Series"], "pyarrow": ["ChunkedArray", "Array"]}


def is_a(data: Any, library: str, kind: str) -> bool:
    """`isinstance`, without importing the library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, getattr(module, kind, ()))


@lru_cache(256)
def _library(kind: type) -> str | None:
    """Whose type of column this is. A wide frame asks many times."""
    for library, names in _COLUMN_TYPES.items():
        if any(issubclass(kind, getattr(sys.modules.get(library), name, ())) for name in names):
            return library
    return None


def is_series(data: Any) -> bool:
    return _library(data.__class__) is not None


def _is_arrow(data: Any) -> bool:
    return _library(data.__class__) == "pyarrow"


def _is_polars(series: Any) -> bool:
    return _library(series.__class__) == "polars"


def _holds_arrow(series: Any) -> bool:
    if _library(series.__class__) != "pandas":
        return _is_arrow(series)
    return hasattr(series.dtype, "pyarrow_dtype")


def _without_arrow(series: Any) -> Any:
    """A polars series, or a pandas one whose type is not Arrow's."""
    if not _holds_arrow(series):
        return series
    import pyarrow as pa
    import pyarrow.compute as pc

    arrow = series if _is_arrow(series) else pa.array(series)
    if pa.types.is_dictionary(arrow.type):
        parts = getattr(arrow, "chunks", [arrow])
        gaps = (part.dictionary.is_null(nan_is_null=True) for part in parts)
        if any(own.true_count for own in gaps):  # pandas has no such category
            values = arrow.cast(arrow.type.value_type)
            arrow = pc.if_else(values.is_null(nan_is_null=True), None, values).dictionary_encode()
    # Integers beside nulls would otherwise be rounded to floats.
    converted = arrow.to_pandas(integer_object_nulls=True)
    zone = getattr(getattr(arrow.type, "value_type", None), "tz", None)
    if zone and converted.dtype.name == "category" and converted.cat.categories.tz is None:
        # pyarrow drops the zone of a dictionary's times.
        times = converted.cat.categories.tz_localize("UTC").tz_convert(zone)
        converted = converted.cat.rename_categories(times)
    if converted.dtype.name == "category" and not converted.cat.ordered:
        # An unordered dictionary is only a way of storing values, in the order they were met.
        return converted.cat.reorder_categories(converted.cat.categories.sort_values())
    return converted


def kind(series: Any) -> Kind:
    """What a column's type says of it. Booleans and decimals count as numbers."""
    if _is_polars(series):
        return _kind_of(series.dtype, sys.modules["polars"])
    if _holds_arrow(series):
        return _kind_of(_wrapped(series).dtype, nw)
    dtype = series.dtype
    if dtype.kind in "biufmM":
        return "time" if dtype.kind in "mM" else "number"
    return "category" if dtype.name == "category" else "other"


def _wrapped(series: Any) -> Any:
    if is_a(series, "pyarrow", "Array"):
        series = sys.modules["pyarrow"].chunked_array([series])
    return nw.from_native(series, series_only=True)


def _kind_of(dtype: Any, library: Any) -> Kind:
    """narwhals names its types as polars does, so the library may be either."""
    if dtype.is_numeric() or dtype == library.Boolean:
        return "number"
    if dtype in (library.Categorical, library.Enum):
        return "category"
    if dtype.is_nested():
        return "nested"
    return "time" if dtype.is_temporal() else "other"


def values(series: Any) -> Array:
    """The column as an array, with NaN or None for a missing value. Integers stay exact."""
    series = _without_arrow(series)
    if not _is_polars(series):
        # pandas takes several times as long to answer `np.asarray`.
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else np.asarray(series)
    if zone := getattr(series.dtype, "time_zone", None):
        import pandas as pd

        # NumPy's times have no zone, so these are objects, as those of pandas are.
        return np.asarray(pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone), object)
    # NumPy has no integers of 128 bits, and polars rounds those beside a null to floats.
    dtype = series.dtype
    if dtype.is_integer() and (series.null_count() or "128" in type(dtype).__name__):
        return np.array(series.to_list(), object)
    return series.to_numpy()


def is_missing(series: Any) -> Array:
    """True for a null and for a NaN."""
    series = _without_arrow(series)
    if _is_polars(series):
        if series.dtype.is_float():
            return np.isnan(series.to_numpy())
        return series.is_null().to_numpy() if series.null_count() else np.zeros(len(series), bool)
    dtype = series.dtype
    if dtype.kind == "f" and not isinstance(dtype, np.dtype):
        # A nullable float can hold NaN as well as its own missing value.
        return np.isnan(series.to_numpy(float, na_value=np.nan))
    return np.asarray(series.array.isna())


def categories(series: Any) -> list[Any] | None:
    """The declared levels of a categorical column, in order, or None if it declares none."""
    if is_a(series, "pandas", "Categorical") or is_a(series, "pandas", "CategoricalIndex"):
        return list(series.categories)
    if is_a(series, "pandas.arrays", "ArrowExtensionArray"):
        series = sys.modules["pandas"].Series(series)
    if not is_series(series) or kind(series) != "category":
        return None
    if not _is_polars(series):
        return list(_without_arrow(series).cat.categories)
    dtype = _wrapped(series).dtype
    return list(dtype.categories) if isinstance(dtype, nw.Enum) else None


def factorize(series: Any) -> tuple[Array, list[Any]]:
    """Codes, with −1 for a missing value, and the labels that occur, in any order."""
    series = _without_arrow(series)
    if _is_polars(series):
        return _factorize_polars(_wrapped(series))
    if series.dtype.name != "category":
        codes, found = series.array.factorize()
        return codes, found.tolist()
    codes, found = series.array.codes, series.array.categories
    # The first rows usually show that every declared category occurs.
    if codes.min(initial=0) < 0 or np.bincount(codes[:4096], minlength=len(found)).all():
        return codes, found.tolist()
    used = np.bincount(codes, minlength=len(found)) > 0
    return (np.cumsum(used) - 1).astype(codes.dtype)[codes], found[used].tolist()


def _factorize_polars(series: Any) -> tuple[Array, list[Any]]:
    if series.null_count():
        return -series.is_null().to_numpy().astype(np.int8), []
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    found = series.unique().to_list()
    return series.replace_strict(found, range(len(found)), return_dtype=nw.Int32).to_numpy(), found


def for_code(series: Any) -> Any:
    """A pandas column held by Arrow in pandas' own type, if code would tell the two apart.

    Arrow compares ordered categories as text, and has no % for numbers.
    """
    if not _holds_arrow(series):
        return series
    has_no_gaps = series.dtype.kind in "biuf" and not series.hasnans
    if not (has_no_gaps or kind(series) == "category"):
        return series
    return _without_arrow(series).set_axis(series.index).rename(series.name)
