import numpy as np
import pandas as pd
import polars as pl
import pytest

from maxent.data.labels import by_label, columns_by_label, rows_by_label


def match(values, names, **options):
    return by_label(values, names, "l2", "the terms", **options)


CONTAINERS = {
    "dict": dict,
    "series": pd.Series,
    "one row": lambda table: pd.DataFrame([table]),
    "one column": lambda table: pd.Series(table).to_frame("value"),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("names", [["b", "c", "a"], [2021, 2020, 1999], [2, 0, 1], ["only"]])
def test_values_follow_their_labels(wrap, names):
    table = {name: 10.0 * names.index(name) for name in sorted(names)}
    assert match(wrap(table), names) == [10.0 * j for j in range(len(names))]


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_other_labels_are_refused_with_both_sets(wrap):
    with pytest.raises(ValueError, match="given for 2021, 2022, but the terms are 2020, 2021"):
        match(wrap({2021: 1, 2022: 2}), [2020, 2021])


def test_default_labels_are_positions_unless_they_are_the_names():
    assert match(pd.Series([5, 6]), ["b", "a"]) == [5, 6]
    assert match(pd.Series([5, 6]), [1, 2]) == [5, 6]
    assert match(pd.Series([5, 6]), [1, 0]) == [6, 5]
    for labelled in {0: 5, 1: 6}, pd.Series([5, 6]).rename_axis("k"):
        with pytest.raises(ValueError, match="no value for 2"):
            match(labelled, [1, 2])


def test_defaults_and_spare_labels():
    assert match({"a": 2}, ["b", "a"], default=1) == [1, 2]
    assert match({"a": 2, "b": 3, "c": 4}, ["b", "a"], spare=True) == [3, 2]
    with pytest.raises(ValueError, match="Leave out 'c'"):
        match({"a": 2, "b": 3, "c": 4}, ["b", "a"], default=1)
    with pytest.raises(ValueError, match="another spelling"):
        match({"a": 2, "B": 3}, ["b", "a"], default=1, spare=True)
    with pytest.raises(ValueError, match="lists 'a' twice"):
        match(pd.Series([1, 2], ["a", "a"]), ["a"])


def test_rows_and_columns_of_a_table():
    table = {"b": [1, 2], "a": [3, 4]}
    for frame in pd.DataFrame(table), pl.DataFrame(table):
        ordered = columns_by_label(frame, ["a", "b"], "offset", "the classes")
        assert np.asarray(ordered).tolist() == [[3, 1], [4, 2]]
    ordered = rows_by_label(pd.DataFrame(table, ["y", "x"]), list("xyx"), "r", "the points")
    assert ordered.b.tolist() == [2, 1, 2]
