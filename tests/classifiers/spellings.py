"""Other ways to give the same argument, by the kind of argument, and ways that must be refused."""

from collections.abc import Callable
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


@dataclass(frozen=True)
class Kind:
    same: dict[str, Callable]
    refused: dict[str, tuple[Callable, str]]
    """Each with a pattern that the error must match."""
    has_rows: bool = False


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def to_polars(frame):
    return pl.from_arrow(to_arrow(frame))


def arrow_backed(frame):
    return to_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype).set_axis(frame.index)


def columns_reversed(frame):
    return frame.iloc[:, ::-1]


def text_as_categories(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def rows_reversed(values):
    return values.iloc[::-1]


def first_masked(values):
    return np.ma.array(np.array(values.tolist()), mask=np.arange(len(values)) == 0)


def misspelt(labelled):
    first, *rest = labelled.items()
    return {first[0].upper(): first[1], **dict(rest)}


def one_row(labelled):
    return columns_reversed(pd.DataFrame([labelled]))


FRAME = Kind(
    {
        "columns reversed": columns_reversed,
        "polars": lambda frame: to_polars(columns_reversed(frame)),
        "pyarrow": lambda frame: to_arrow(columns_reversed(frame)),
        "Arrow-backed": arrow_backed,
        "nullable": pd.DataFrame.convert_dtypes,
        "categories": text_as_categories,
        "dictionaries": lambda frame: to_arrow(text_as_categories(frame)),
    },
    {},
    has_rows=True,
)

BY_ROW = Kind(
    {
        "list": pd.Series.tolist,
        "array": pd.Series.to_numpy,
        "masked nowhere": lambda values: np.ma.array(values.tolist()),
        "renumbered": lambda values: values.reset_index(drop=True),
        "nullable": pd.Series.convert_dtypes,
        "categories": lambda values: pd.Categorical(values),
        "polars": lambda values: pl.Series(values.tolist()),
        "pyarrow": lambda values: pa.chunked_array([values.tolist()]),
        "Arrow-backed": lambda values: arrow_backed(values.to_frame("v")).v,
    },
    {
        "rows reversed": (rows_reversed, "index"),
        "masked": (first_masked, "missing|NaN"),
        "dict": (pd.Series.to_dict, "in order, not be a dict"),
        "a row short": (lambda values: values.iloc[1:], "rows?|shape"),
    },
    has_rows=True,
)

BY_ROW_AND_CLASS = Kind(
    {
        "columns reversed": columns_reversed,
        "array": pd.DataFrame.to_numpy,
        "rows": lambda frame: [row for _, row in columns_reversed(frame).iterrows()],
        "named tuples": lambda frame: list(columns_reversed(frame).itertuples(index=False)),
        "lists": lambda frame: frame.to_numpy().tolist(),
        "polars": lambda frame: to_polars(columns_reversed(frame)),
        "pyarrow": lambda frame: to_arrow(columns_reversed(frame)),
        "Arrow-backed": lambda frame: arrow_backed(columns_reversed(frame)),
    },
    {
        "rows reversed": (rows_reversed, "index"),
        "one misspelt": (
            lambda frame: columns_reversed(pd.DataFrame(misspelt(frame))),
            "given for",
        ),
    },
    has_rows=True,
)

BY_LABEL = Kind(
    {
        "reversed": lambda labelled: dict(reversed(labelled.items())),
        "Series": lambda labelled: rows_reversed(pd.Series(labelled)),
        "one row": one_row,
        "one column": lambda labelled: one_row(labelled).T,
    },
    {
        "one misspelt": (misspelt, "given for .* but"),
        "other integers": (
            lambda labelled: pd.Series(labelled.values(), range(7, 7 + len(labelled))),
            "given for 7, .* but",
        ),
    },
)

NUMBERS_BY_LABEL = Kind(
    BY_LABEL.same
    | {
        "polars": lambda labelled: to_polars(one_row(labelled)),
        "pyarrow": lambda labelled: to_arrow(one_row(labelled)),
    },
    BY_LABEL.refused,
)

LABELS = Kind(
    {
        "reversed": lambda labels: labels[::-1],
        "tuple": tuple,
        "keys": lambda labels: dict.fromkeys(labels[::-1]).keys(),
        "array": lambda labels: np.array(labels[::-1]),
        "Index": lambda labels: pd.Index(labels[::-1]),
        "Series": lambda labels: pd.Series(labels[::-1]),
        "polars": lambda labels: pl.Series(labels[::-1]),
    },
    {},
)


def returning(change):
    """Change what a feature function returns, for the label "car" alone."""

    def wrap(features):
        return lambda X, label: change(features(X, label)) if label == "car" else features(X, label)

    return wrap


def overwriting(features):
    def careless(X, label):
        result = features(X, label).copy()
        X.loc[:, "age"] = 0
        X["town"] = "east"
        return result

    return careless


FUNCTION = Kind(
    {name: returning(change) for name, change in BY_ROW_AND_CLASS.same.items()}
    | {"rows reversed": returning(rows_reversed), "overwrites X": overwriting},
    {
        "one misspelt": (returning(lambda frame: pd.DataFrame(misspelt(frame))), "given for"),
        "other rows": (returning(lambda frame: frame.rename(index=str.upper)), "has the rows"),
    },
)


def read(frame, name):
    """A column of any frame, as a user's function would read it."""
    return np.array(nw.from_native(frame)[name].to_list())
