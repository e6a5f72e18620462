"""Give new rows' numbers the types that a function saw, where no value changes by it.

Code tells 2 from 2.0 once it makes them text, and NaN from a null in any comparison.
"""

from typing import Any

import narwhals as nw
import numpy as np

from maxent.data import frames, series
from maxent.data.levels import EXACT_FLOATS
from maxent.data.numbers import as_numbers

# By the model's kind of number: NumPy's type, pandas' nullable one, and Arrow's.
_PANDAS_TYPES = {
    "i": ("int64", "Int64", "int64[pyarrow]"),
    "f": ("float64", "Float64", "double[pyarrow]"),
}


def with_numbers_of(frame: Any, model: Any) -> Any:
    """The frame itself, if it has those types or is of another library."""
    if type(frame) is not type(model):
        return frame
    if frames.index_of(frame) is not None:
        shared = (name for name in model.columns if name in frame.columns)
        kinds = {name: _pandas_type(frame[name], model[name].dtype) for name in shared}
        changed = {name: kind for name, kind in kinds.items() if kind is not None}
        return frame.astype(changed) if changed else frame
    table = nw.from_native(frame, eager_only=True)
    own = table.schema
    converted = []
    for name, wanted in nw.from_native(model, eager_only=True).schema.items():
        if name not in own:
            continue
        is_widened = wanted == nw.Float64 and own[name].is_integer()
        is_narrowed = wanted.is_integer() and own[name] == nw.Float64
        if (is_widened or is_narrowed) and _are_whole(values := frames.column(frame, name)):
            has_nan = series.is_missing(values).sum() > table.get_column(name).null_count()
            if not has_nan:
                converted.append(table.get_column(name).cast(wanted if is_widened else nw.Int64))
    return table.with_columns(*converted).to_native() if converted else frame


def _pandas_type(values: Any, wanted: Any) -> Any:
    own = values.dtype
    if own == wanted:
        return None
    if wanted.name == "boolean":
        return wanted if own.kind == "b" or _holds_booleans(values) else None
    is_single = any(kind.kind == "f" and kind.itemsize < 8 for kind in (own, wanted))
    if is_single or own.kind not in "iuf" or wanted.kind not in "iuf":
        return None
    plain, nullable, arrow = _PANDAS_TYPES["f" if wanted.kind == "f" else "i"]
    if not (own.kind == wanted.kind == "f" or _are_whole(values)):
        return None
    if isinstance(wanted, np.dtype):
        return None if wanted.kind != "f" and values.hasnans else plain
    return arrow if hasattr(wanted, "pyarrow_dtype") else nullable


def _holds_booleans(values: Any) -> bool:
    from pandas.api.types import infer_dtype

    return bool(infer_dtype(values) == "boolean")


def _are_whole(values: Any) -> bool:
    """Whether floats and integers both hold them exactly."""
    numbers = as_numbers(values, "A column").astype(float)
    known = numbers[~np.isnan(numbers)]
    return bool((np.abs(known) < EXACT_FLOATS).all() and (known == np.rint(known)).all())
