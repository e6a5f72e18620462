"""The same table or column, as each library holds it."""

import pandas as pd
import polars as pl
import pyarrow as pa


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _in_two_chunks(frame):
    table = _arrow(frame)
    return pa.concat_tables([table[:1], table[1:]])


def _encoded(frame):
    table = _arrow(frame)
    is_text = [kind in (pa.string(), pa.large_string()) for kind in table.schema.types]
    parts = [c.dictionary_encode() if t else c for c, t in zip(table.columns, is_text, strict=True)]
    return pa.table(parts, names=table.column_names)


FRAMES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: _arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "dictionary-backed": lambda frame: _encoded(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: pl.from_arrow(_arrow(frame)),
    "pyarrow": _in_two_chunks,
    "dictionary": _encoded,
}


def columns_like(values):
    """One column in every container."""
    frame = pd.DataFrame({"v": values})
    found = [convert(frame)["v"] for convert in FRAMES.values()]
    return [*found, pa.array(frame.v), frame.v.tolist(), frame.v.to_numpy()]
