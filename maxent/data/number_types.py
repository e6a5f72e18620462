"""The types in which a user's function gets a frame's numbers.

They are wide enough not to overflow. New rows come in the types that the function saw in the fit,
since code tells 2 from 2.0 once it makes them text, and NaN from a null in any comparison.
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


def has_float32(frame: Any) -> bool:
    return nw.Float32 in nw.from_native(frame, eager_only=True).schema.values()


def for_code(frame: Any) -> Any:
    """The frame, with each column that Arrow holds for pandas as `series.for_code` gives it."""
    kinds = () if frames.index_of(frame) is None else frame.dtypes.tolist()
    held = [j for j, kind in enumerate(kinds) if hasattr(kind, "pyarrow_dtype")]
    frame = frames.snapshot(frame) if held else frame
    for position in held:
        frame.isetitem(position, series.for_code(frame.iloc[:, position]).array)
    return frame


def with_float_columns(frame: Any, widens_floats: bool = True) -> Any:
    """A new frame with integers as floats, where that is exact, so that powers cannot overflow."""
    table = nw.from_native(frame, eager_only=True)
    narrow = [
        table.get_column(name).cast(nw.Float64)
        for name, kind in table.schema.items()
        if kind == nw.Decimal
        or (kind == nw.Float32 and widens_floats)
        or (kind.is_integer() and _fits_a_float(table.get_column(name)))
    ]
    return table.with_columns(*narrow).to_native() if narrow else frames.snapshot(frame)


def with_wide_integers(frame: Any) -> Any:
    """The frame with signed integers of 64 bits, so that a square or a difference cannot wrap."""
    if frames.index_of(frame) is not None:
        # pandas tells this sooner than narwhals, which also takes no repeated names.
        kinds = frame.dtypes.tolist()
        has_narrow = any(kind.kind in "iu" and kind != np.int64 for kind in kinds)
        if not (has_narrow and frame.columns.is_unique):
            return frame
    table = nw.from_native(frame, eager_only=True)
    narrow = [
        table.get_column(name).cast(nw.Int64)
        for name, kind in table.schema.items()
        if kind.is_integer() and kind != nw.Int64 and _fits_a_float(table.get_column(name))
    ]
    return table.with_columns(*narrow).to_native() if narrow else frame


def _fits_a_float(integers: Any) -> bool:
    known = integers.drop_nulls()
    return not len(known) or max(int(known.max()), -int(known.min())) <= EXACT_FLOATS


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
    if own == wanted or any(kind.name.startswith("Sparse") for kind in (own, wanted)):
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
