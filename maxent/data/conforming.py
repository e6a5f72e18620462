"""Give new rows the layout and the types of those that a user's function was written for."""

from typing import Any
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np

from maxent.data import series
from maxent.data.frames import (
    all_names,
    column,
    column_names,
    each_column,
    has_column,
    index_of,
    require_column,
    select,
    take,
)
from maxent.data.levels import as_labels
from maxent.data.number_types import for_code, with_numbers_of

_ZONED = "times in a zone"
_UNZONED = "times with no zone"
_TEXT_TYPES = {"str", "string", "string[pyarrow]", "large_string[pyarrow]"}
_NUMERIC = {"booleans", "numbers"}
# What pandas finds in a column of objects.
_INFERRED = {
    "boolean": "booleans",
    "string": "text",
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
}


def without_rows(frame: Any) -> Any:
    """A frame that keeps the columns' types. Objects that are text get a type that says so."""
    empty = take(for_code(frame), np.arange(0))
    if index_of(frame) is None:
        return empty
    objects = (name for name, kind in frame.dtypes.items() if kind == np.dtype(object))
    text = [name for name in objects if _sort_of_objects(frame[name]) == "text"]
    return empty.astype(dict.fromkeys(text, "string")) if text else empty


def with_types_of(frame: Any, model: Any) -> Any:
    """The frame with the model's booleans, time zones and units of time, or itself if it has them.

    Code can tell these apart, as `~x` and `t.dt.hour` do, where a reader sees the same values.
    """
    frame = with_numbers_of(_without_dates(frame, model), model)
    table = nw.from_native(frame, eager_only=True)
    own = _types(frame)
    converted = []
    for name, wanted in _types(model).items():
        if name not in own or (wanted == own[name] and wanted != nw.String):
            continue
        before = _sort(column(model, name), wanted)
        now = _sort(values := column(frame, name), own[name])
        if before is None or now is None or before == now == "text":
            continue
        if (gaps := series.is_missing(values)).all():
            continue
        if before != now and {before, now} != _NUMERIC:
            raise ValueError(
                f"Column {name!r} holds {now} in some rows that a function gets, and {before} in "
                "the others. Give it one type, or leave it out."
            )
        part = table.get_column(name)
        if before == _ZONED and index_of(frame) is None:  # pandas converts as it casts
            part = part.dt.convert_time_zone(wanted.time_zone)
        if isinstance(wanted, nw.Datetime | nw.Duration) or _are_days(part, wanted):
            converted.append(part.cast(wanted))
        elif before == "booleans" and not gaps.any() and np.isin(as_labels(values), (0, 1)).all():
            converted.append(part.cast(nw.Boolean))
        elif before == "numbers" and now == "booleans" and not gaps.any():
            converted.append(part.cast(wanted))
    return table.with_columns(*converted).to_native() if converted else frame


def _without_dates(frame: Any, model: Any) -> Any:
    """Python's dates as the times that a pandas model has, since no text equals one of them."""
    if index_of(frame) is None or index_of(model) is None:
        return frame
    import pandas as pd

    objects = (name for name, kind in frame.dtypes.items() if kind == np.dtype(object))
    times = (name for name in objects if name in model and model[name].dtype.kind == "M")
    dates = [name for name in times if pd.api.types.infer_dtype(frame[name]) == "date"]
    return frame.astype(dict.fromkeys(dates, "datetime64[us]")) if dates else frame


def _are_days(times: Any, wanted: Any) -> bool:
    if wanted != nw.Date or not isinstance(times.dtype, nw.Datetime):
        return False
    return bool((times.cast(nw.Date).cast(times.dtype) == times).drop_nulls().all())


def _types(frame: Any) -> dict[Any, Any]:
    types = dict(nw.from_native(frame, eager_only=True).schema)
    for name, kind in () if index_of(frame) is None else frame.dtypes.items():
        # Older narwhals does not read a zone with an underscore, as America/New_York has.
        stored = getattr(kind, "pyarrow_dtype", kind)
        if getattr(stored, "tz", None) is not None:
            types[name] = nw.Datetime(stored.unit, str(stored.tz))
    return types


def _sort(values: Any, dtype: Any) -> str | None:
    """What a column holds, or None if that does not show or does not matter."""
    if index_of(values) is not None and values.dtype == object:
        # Most such columns are text, and are spared the pass.
        starts_with_text = len(values) > 0 and isinstance(values.iloc[0], str)
        return "text" if starts_with_text else _sort_of_objects(values)
    if isinstance(dtype, nw.Datetime):
        return _UNZONED if dtype.time_zone is None else _ZONED
    if dtype == nw.Date:
        return _UNZONED
    if isinstance(dtype, nw.Duration):
        return "durations"
    if dtype == nw.Boolean:
        return "booleans"
    if dtype == nw.String:
        return "text"
    return "numbers" if dtype.is_numeric() else None


def _sort_of_objects(values: Any) -> str | None:
    import pandas as pd

    return _INFERRED.get(pd.api.types.infer_dtype(values))


def like(frame: Any, model: Any) -> Any:
    """The frame's columns that the model has, in its order, its library and its categories."""
    names = [name for name in column_names(model) if has_column(frame, name)]
    if not names:
        require_column(frame, column_names(model)[0])
    if type(frame) is not type(model) and (index_of(frame) is None or index_of(model) is None):
        has_nulls = index_of(model) is None
        values = {name: _portable(column(frame, name), has_nulls) for name in names}
        frame = nw.from_dict(values, backend=nw.get_native_namespace(model)).to_native()
    elif names != list(all_names(frame)):
        frame = select(frame, names)
    if index_of(model) is None:
        return _with_enums(frame, model)
    if plain := {name: own for name in names if (own := _plain_type(frame[name], model[name]))}:
        frame = frame.astype(plain)
    declared = {
        name: _covering(kind, frame[name])
        for name, kind in model.dtypes.items()
        if kind.name == "category" and name in names
    }
    return frame.astype(dict.fromkeys(declared, object)).astype(declared) if declared else frame


def typed_like(frame: Any, model: Any) -> Any:
    """As `like`, in the model's types, and with a column categorical only if the model's is."""
    frame = with_types_of(like(for_code(frame), model), model)
    names = [name for name, part in each_column(frame) if series.kind(part) == "category"]
    undeclared = [name for name in names if series.kind(model[name]) != "category"]
    if index_of(frame) is not None:
        return frame.astype({name: frame[name].cat.categories.dtype for name in undeclared})
    if series.is_a(frame, "pyarrow", "Table"):
        return frame
    return frame.cast({name: model.schema[name] for name in undeclared})


def _plain_type(values: Any, model: Any) -> Any:
    """NumPy's type for numbers in Arrow, which lack some operations, if the model has NumPy's.

    Text gets the model's type, which says whether a test of a gap is False or missing.
    """
    # "string" may stand for objects, as `without_rows` leaves them.
    is_known = model.dtype.name in _TEXT_TYPES - {"string"}
    if is_known and values.dtype != model.dtype and values.dtype.name in _TEXT_TYPES:
        return model.dtype
    is_arrow = hasattr(values.dtype, "pyarrow_dtype") and values.dtype.kind in "biuf"
    is_wanted = is_arrow and isinstance(model.dtype, np.dtype) and not values.hasnans
    return values.dtype.numpy_dtype.name if is_wanted else None


def _covering(categorical: Any, values: Any) -> Any:
    """A categorical type with any new levels after its own, which so keep their codes."""
    new = [level for level in values.dropna().unique() if level not in categorical.categories]
    return type(categorical)([*categorical.categories, *new], categorical.ordered)


def _with_enums(frame: Any, model: Any) -> Any:
    """Text as the polars model's Enum, with any new levels last, so that it compares as that."""
    if not series.is_a(model, "polars", "DataFrame"):
        return frame
    import polars as pl

    for name, kind in model.schema.items():
        if not (isinstance(kind, pl.Enum) and name in frame) or frame.schema[name] == kind:
            continue
        if frame.schema[name] in (pl.String, pl.Categorical, pl.Enum):
            text = frame[name].cast(pl.String)
            levels = dict.fromkeys([*kind.categories, *text.drop_nulls().unique().sort()])
            frame = frame.with_columns(text.cast(pl.Enum(list(levels))))
    return frame


def _portable(values: Any, has_nulls: bool) -> Any:
    """For a library that `has_nulls`, a gap must not arrive as NaN."""
    labels = as_labels(values)
    gaps = series.is_missing(values)
    if has_nulls and labels.dtype.kind == "f" and gaps.any() and not gaps.all():
        labels = labels.astype(object)
    if labels.dtype in ("M8[s]", "m8[s]"):  # polars has no seconds
        return labels.astype(f"{labels.dtype.kind}8[ms]")
    if labels.dtype != object:
        return labels
    pairs = zip(labels, gaps, strict=True)
    return [None if is_gap else _in_standard_zone(label) for label, is_gap in pairs]


def _in_standard_zone(label: Any) -> Any:
    """pandas 2 has its time zones from pytz, which older polars does not read."""
    zone = getattr(getattr(label, "tzinfo", None), "zone", None)
    return label if zone is None else label.astimezone(ZoneInfo(zone))
