from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from maxent.data import frames
from maxent.data.columns import missing_rows, read_categories, read_column
from maxent.data.levels import as_labels, encode
from maxent.data.numbers import as_numbers, as_stored
from tests.data.containers import FRAMES, columns_like


def held(arrow):
    """An Arrow array as pyarrow, pandas and polars hold it."""
    backed = pd.Series(pd.arrays.ArrowExtensionArray(arrow))
    return [arrow, pa.chunked_array([arrow[:1], arrow[1:]]), backed, pl.from_arrow(arrow)]


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_every_frame_reads_alike(convert):
    plain = pd.DataFrame(
        {"x": [0.5, 2, -1], "k": [3, 1, 3], "b": [True, False, True], "g": ["v", "u", "v"]}
    )
    frame = convert(plain)
    assert frames.is_frame(frame)
    assert frames.column_names(frame) == list(plain)
    for name in "xkb":
        assert_array_equal(read_column(frames.column(frame, name), name), plain[name])
    text = read_column(frames.column(frames.take(frame, np.array([1, 0])), "g"), "g")
    assert text.levels == ("u", "v")
    assert text.codes.tolist() == [0, 1]
    numbers = as_numbers(frames.select(frame, ["k", "b", "x"]), "X")
    assert_array_equal(numbers, plain[["k", "b", "x"]].astype(float))
    gaps = convert(plain.astype(object).where(plain.k > 1, None))
    masks = missing_rows(gaps, list(plain))
    assert {k: mask.tolist() for k, mask in masks.items()} == {k: [0, 1, 0] for k in plain}


def test_nan_is_missing_beside_a_null():
    nullable = pd.arrays.FloatingArray(np.array([np.nan, 1, 0]), np.array([False, False, True]))
    for column in [*held(pa.array([np.nan, 1.0, None])), pd.Series(nullable)]:
        assert missing_rows(_frame_of(column), ["x"])["x"].tolist() == [1, 0, 1]


def _frame_of(column):
    if isinstance(column, pd.Series):
        return pd.DataFrame({"x": column})
    return pl.DataFrame({"x": column}) if isinstance(column, pl.Series) else pa.table({"x": column})


def test_decimals_and_large_strings():
    for column in held(pa.array([Decimal("0.1"), Decimal("2.0")])):
        assert read_column(column, "x").tolist() == [0.1, 2]
        assert read_categories(column, "x").levels == (0.1, 2)
    for column in held(pa.array(["b", "a"], pa.large_string())):
        assert read_column(column, "x").levels == ("a", "b")


@pytest.mark.parametrize(("ordered", "levels"), [(True, (9, 2)), (False, (2, 9))])
def test_a_dictionary_is_categorical_and_keeps_an_order_that_it_declares(ordered, levels):
    arrow = pa.DictionaryArray.from_arrays([2, 0, 2], [9, 5, 2], ordered=ordered)
    for column in held(arrow)[:3]:
        found = read_column(column, "x")
        assert found.levels == levels
        assert [found.levels[code] for code in found.codes] == [2, 9, 2]
        assert sorted(frames.categories(column)) == [2, 5, 9]


def test_masked_entries_are_missing():
    for values in [1, 2, 3], [1.0, 2, 3], ["a", "b", "c"], [True, False, True]:
        masked = np.ma.array(values, mask=[0, 1, 0])
        for given in masked, list(masked):
            with pytest.raises(ValueError, match="1 missing"):
                encode(as_labels(given), "y")
    rows = np.ma.masked_equal([[1, -9], [2, 3]], -9)
    for given in rows, list(rows):
        assert_array_equal(as_numbers(given, "X"), [[1, np.nan], [2, 3]])


def test_large_integers_stay_exact():
    large = [5, 2**63 + 1, 2**63 + 3]
    for labels in large, [-1, *large], [0.5, 2**53 + 1], [np.int64(5), np.uint64(2**63 + 1)]:
        assert as_labels(labels).tolist() == labels
    for column in columns_like(np.array(large, np.uint64)):
        assert read_categories(column, "id").levels == tuple(large)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array])
def test_repeated_sparse_entries_are_summed_in_a_copy(kind):
    matrix = kind(([1.0, 2, 4, 8], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    stored = as_stored(matrix, "X")
    assert stored.nnz == 3
    assert_array_equal(stored.toarray(), matrix.toarray())
    assert matrix.data.tolist() == [1, 2, 4, 8]
    assert np.shares_memory(as_stored(stored, "X").data, stored.data)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match=r"LazyFrame.*collect"):
        as_numbers(pl.LazyFrame({"x": [1]}), "X")
