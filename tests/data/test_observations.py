"""Observations and labels, where the entropy of a table wants amounts."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me

RATINGS = [10] * 36 + [20] * 18 + [30] * 6
ROWS = pd.DataFrame({"g": list("aaaaabbbbb") * 6, "k": [1, 1, 1, 1, 2, 1, 2, 2, 2, 2] * 6})
CROSSED = pd.crosstab(ROWS.g, ROWS.k)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.unique(RATINGS, return_counts=True), "labels beside their counts"),
        (Counter(RATINGS).most_common(), "labels beside their counts"),
        ([(1, 70), (0, 30)], "labels beside their counts"),
        ({"k": [10, 20], "count": [3, 4]}, "dict of sequences"),
        (pd.Series(RATINGS[30:40], dtype="category"), "observations"),
        (pa.array(RATINGS[30:40]).dictionary_encode(), "observations"),
        (pd.Series([True, False, True]), "observations"),
        (pl.Series(RATINGS), "observations"),
        (pd.Series(RATINGS, dtype=float), "observations"),
        (ROWS.assign(g=RATINGS), "observations"),
        (CROSSED.melt(ignore_index=False), "repeats the labels"),
    ],
)
def test_what_holds_no_amounts_is_refused(table, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        me.entropy(table)


def test_an_array_holds_amounts_whatever_it_looks_like():
    shares = np.array(RATINGS) / sum(RATINGS)
    assert_allclose(me.entropy(np.array(RATINGS)), -shares @ np.log(shares))


def test_totals_under_any_shared_name_are_left_out():
    table = pd.crosstab(ROWS.g, ROWS.k, margins=True, margins_name="Gesamt")
    assert_allclose(me.mutual_information(table), me.mutual_information(CROSSED))


def test_the_counts_of_a_frame_are_those_of_its_column():
    assert me.kl_divergence(ROWS.value_counts(["k"]), ROWS.k.value_counts()) == 0
    counted = pl.DataFrame({"k": RATINGS}).select(pl.col("k").value_counts())
    assert_allclose(me.entropy(counted), me.entropy([6, 3, 1]))


def test_a_row_from_itertuples_is_a_point():
    fitted = me.solve(me.Finite(ROWS[["k", "g"]].drop_duplicates()), prior=[1, 2, 3, 4])
    assert_allclose(fitted.pmf(next(ROWS.itertuples(index=False))), 0.1)


@pytest.mark.parametrize("values", [["a", None, "b", "b"], [1, np.nan, 2, 2]])
def test_a_missing_label_is_one_label_in_every_type(values):
    plain = pd.Series(values).value_counts(dropna=False)
    nullable = pd.Series(values).convert_dtypes().value_counts(dropna=False)
    assert me.kl_divergence(plain, nullable) == 0
    assert me.kl_divergence(plain.to_dict(), plain.copy().to_dict()) == 0


def test_samples_in_a_frame_give_the_means_of_a_box():
    samples = pd.DataFrame({"b": [0.2, 0.4], "a": [0.5, 0.9]})
    fitted = me.solve(me.Box([(0, 1)] * 2), me.Moment.from_samples(lambda x: x, samples))
    assert_allclose(fitted.mean(), [0.3, 0.7])


@pytest.mark.parametrize(
    "table",
    [
        ROWS.assign(x=1).groupby(["g", "k"]).agg({"x": ["count"]}),
        pd.crosstab([ROWS.g, ROWS.k], "n"),
        pl.from_pandas(ROWS).select(pl.struct("g", "k").value_counts()),
    ],
)
def test_one_column_of_counts_by_two_labels_is_a_two_way_table(table):
    assert_allclose(me.mutual_information(table), me.mutual_information(CROSSED))


def test_columns_that_repeat_the_counts_are_not_more_cells():
    counted = ROWS.assign(x=1, z=2).groupby(["g", "k"]).count()
    for table in counted, counted[["x"]].assign(p=(counted.x / 60).round(2)):
        with pytest.raises(ValueError, match="amounts in the column 'x'"):
            me.mutual_information(table)


def test_two_columns_of_counts_without_their_labels_are_not_compared():
    counts = ROWS.k.value_counts().reset_index()["count"]
    with pytest.raises(ValueError, match="with its row numbers"):
        me.kl_divergence(counts, counts)


def test_other_spellings_of_the_whole_are_not_cells():
    sums = CROSSED.sum(axis=1)
    assert_allclose(me.entropy(CROSSED.assign(row_total=sums)), me.entropy(CROSSED))
    for table in (
        CROSSED.assign(n=sums),
        pd.crosstab(ROWS.g, ROWS.k, normalize="index", margins=True),
    ):
        with pytest.raises(ValueError, match="seems to hold the whole"):
            me.mutual_information(table)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_the_totals_of_rounded_shares_are_left_out(size):
    labels = np.random.default_rng(size).integers(size, size=(2, 137))
    table = pd.crosstab(*labels, margins=True, normalize=True).round(2)
    assert_allclose(me.entropy(table), me.entropy(table.to_numpy()[:-1, :-1]))
