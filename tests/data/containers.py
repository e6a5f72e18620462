"""The same table or column, as each library holds it."""

import numpy as np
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


def frames_like(frame):
    """The frame in every container, with its columns as they are and reversed."""
    for convert in FRAMES.values():
        yield convert(frame)
        yield convert(frame[frame.columns[::-1]])


def orders(table):
    """A dict as it is, reversed, and in a seeded shuffle."""
    labels = list(table)
    shuffled = [labels[j] for j in np.random.default_rng(len(labels)).permutation(len(labels))]
    return [{label: table[label] for label in order} for order in (labels, labels[::-1], shuffled)]


def lookups_like(table):
    """Values by label, as a dict, a Series and a column, in several orders."""
    for ordered in orders(table):
        series = pd.Series(ordered)
        yield from (ordered, series, series.convert_dtypes())


def records_like(table):
    """Values by name: also as a frame of one column, or of one row."""
    yield from lookups_like(table)
    for ordered in orders(table):
        yield pd.Series(ordered).to_frame("value")
        row = pd.DataFrame([ordered])
        yield row
        if all(isinstance(name, str) for name in table):
            yield from (FRAMES["polars"](row), _arrow(row))


def tables_like(cells, names):
    """Amounts by pairs of levels, in each layout of a table."""
    for ordered in orders(cells):
        series = pd.Series(ordered).rename_axis(names)
        wide = series.unstack()
        yield from (ordered, series, series.swaplevel(), series.to_frame("n"), wide, wide.T)
        for two_way in wide, wide.T:
            yield from (two_way.rename_axis(index=None), two_way.rename_axis(columns=None))
        yield series.reset_index(names[1], name="n")
    yield from frames_like(series.reset_index(name="n"))
    yield FRAMES["polars"](wide.T.reset_index().rename_axis(columns=None))
