"""Labels that name a frame's rows by one of its columns are never paired by position."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me

DAYS = pd.date_range("2020", periods=4)
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.table]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("column", "index"),
    [
        (DAYS, DAYS.astype(str)),
        (DAYS, DAYS.to_period("D")),
        (DAYS, DAYS.tz_localize("UTC")),
        (DAYS.astype(str), DAYS),
        ([101, 102, 103, 104], ["101", "102", "103", "104"]),
        (["101", "102", "103", "104"], [101, 102, 103, 104]),
        (list("abcd"), ["A", "B ", "C", "D"]),
    ],
)
def test_a_column_in_another_spelling_must_be_in_order(library, column, index):
    points = me.Finite(library(pd.DataFrame({"key": column, "x": [0.1, 0.2, 0.4, 0.8]})))
    prior = pd.Series([1, 2, 3, 4], index)
    assert_allclose(me.solve(points, prior=prior).probabilities, [0.1, 0.2, 0.3, 0.4])
    with pytest.raises(ValueError, match="values of the column 'key'"):
        me.solve(points, prior=prior[::-1])


def test_a_shifted_window_of_years_is_refused():
    points = me.Finite(pd.DataFrame({"year": [2019, 2020, 2021]}))
    with pytest.raises(ValueError, match="values of the column 'year'"):
        me.solve(points, prior=pd.Series({2020: 1, 2021: 2, 2022: 7}))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", ["id", None])
@pytest.mark.parametrize("option", ["weights", "offset"])
def test_a_classifier_refuses_values_by_an_identifier_in_another_order(library, name, option):
    rows = library(pd.DataFrame({"id": list("abcd"), "y": [0, 0, 1, 1]}))
    values = pd.Series([1.0, 2, 3, 5], pd.Index(list("abcd"), name=name))
    model = me.logit("y ~ 1", rows, **{option: values})
    assert model.intercept_ == me.logit("y ~ 1", rows, **{option: values.to_numpy()}).intercept_
    with pytest.raises(ValueError, match="values of the column 'id'"):
        me.logit("y ~ 1", rows, **{option: values[::-1]})
    with pytest.raises(ValueError, match="values of the column 'id'"):
        model.summary(groups=values[::-1], weights="sampling" if option == "weights" else None)
    if option == "offset":
        with pytest.raises(ValueError, match="values of the column 'id'"):
            model.predict(rows, offset=values[::-1])


@pytest.mark.parametrize("prior", [{0: 9, 1: 1}, {1: 1, 0: 9}])
def test_the_order_of_a_dict_does_not_choose_between_a_column_and_the_row_numbers(prior):
    with pytest.raises(ValueError, match="could be those of 'ill', the index"):
        me.solve(me.Finite(pd.DataFrame({"ill": [1, 0]})), prior=prior)
    fit = me.solve(me.Finite(pd.DataFrame({"ill": [1, 0]}, ["p", "q"])), prior=prior)
    assert_allclose(fit.probabilities, [0.1, 0.9])


@pytest.mark.parametrize(
    "feature", [lambda f: pd.get_dummies(f.edu).to_numpy(), lambda f: f.edu >= "mid"]
)
@pytest.mark.parametrize("kind", [object, pd.CategoricalDtype(ordered=True)])
def test_samples_must_share_the_order_of_categories_that_a_function_follows(feature, kind):
    levels = ["low", "mid", "high"]
    support = me.Finite(pd.DataFrame({"edu": pd.Categorical(levels, levels, ordered=True)}))
    samples = pd.DataFrame({"edu": np.repeat(levels, [6, 3, 1])}).astype(kind)
    with pytest.raises(ValueError, match="order of the categories of 'edu'"):
        me.solve(support, me.Moment.from_samples(feature, samples))
    by_name = me.Moment.from_samples(lambda f: pd.get_dummies(f.edu), samples)
    assert_allclose(me.solve(support, by_name).probabilities, [0.6, 0.3, 0.1])


def test_named_tuples_in_a_divergence_are_read_by_their_fields():
    Pair = namedtuple("Pair", ["b", "a"])
    assert me.kl_divergence(Pair(b=1, a=3), {"a": 3, "b": 1}) == 0
    table = pd.Series([1, 6, 2, 1], pd.MultiIndex.from_product([[0, 1]] * 2, names=["a", "b"]))
    assert me.kl_divergence({Pair(b, a): n for (a, b), n in table.items()}, table) == 0


@pytest.mark.parametrize("library", LIBRARIES)
def test_times_keep_their_zone_in_every_library(library):
    times = pd.date_range("2024-01-01 09:00", periods=3, tz="America/New_York")
    rows = pd.DataFrame({"t": times})
    fit = me.solve(me.Finite(library(rows)), prior=pd.Series([2, 3, 5], times)[::-1])
    assert_allclose(fit.probabilities, [0.2, 0.3, 0.5])
    for asked in LIBRARIES:
        assert_allclose(fit.pmf(asked(rows)), [0.2, 0.3, 0.5])
    with pytest.raises(ValueError, match="time zone"):
        fit.pmf(pd.DataFrame({"t": times.tz_localize(None)}))


@pytest.mark.parametrize("faces", [[0, 1, 2], list("abc")])
def test_counts_in_order_of_size_are_refused_beside_an_array(faces):
    counts = pd.Series(np.repeat(faces, [1, 3, 6])).value_counts()
    with pytest.raises(ValueError, match="in sorted order"):
        me.kl_divergence(counts, [0.1, 0.3, 0.6])
    assert me.kl_divergence([0.1, 0.3, 0.6], counts.sort_index()) == pytest.approx(0)


DOSES = np.array([30, 10, 20])
TABLE = pd.DataFrame({0: [8, 5, 1], 1: [2, 5, 9]}, index=[10, 20, 30])


@pytest.mark.parametrize("X", [DOSES[:, None], np.c_[[1.0, 0, 0], DOSES], [[30], [10], [20]]])
def test_counts_keyed_by_a_column_of_an_array_must_follow_its_rows(X):
    with pytest.raises(ValueError, match="values of the rows, but in another order"):
        me.LogisticRegression(l2=1).fit_counts(X, TABLE)
    ordered = TABLE.loc[DOSES]
    assert_allclose(
        me.LogisticRegression(l2=1).fit_counts(X, ordered).coef_,
        me.LogisticRegression(l2=1).fit_counts(X, ordered.to_numpy()).coef_,
    )


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Index, pl.Series])
def test_counts_and_features_keyed_by_words_must_follow_them(container):
    words = ["cat", "ab", "dog"]
    model = me.ConditionalMaxEnt(lambda _, label: label * np.eye(3))
    with pytest.raises(ValueError, match="in another order"):
        model.fit_counts(container(words), TABLE.set_axis(sorted(words)))
    model = me.ConditionalMaxEnt(lambda _, label: pd.DataFrame(label * np.eye(3), sorted(words)))
    with pytest.raises(ValueError, match=r"in another order|Keep the index"):
        model.fit_counts(container(words), TABLE.to_numpy())


def test_an_array_split_with_its_outcome_is_not_taken_for_keys():
    order = np.random.default_rng(0).permutation(40)[:30]
    y = pd.Series(np.arange(40) % 2).iloc[order]
    X = order[:, None] + 1.0
    assert_allclose(
        me.LogisticRegression().fit(X, y).coef_, me.LogisticRegression().fit(X, y.to_numpy()).coef_
    )


@pytest.mark.parametrize("container", [pd.Series, dict])
def test_points_of_one_coordinate_are_their_own_labels(container):
    prior = container({10: 1.0, 20: 2, 30: 3})
    assert_allclose(me.solve(me.Finite(DOSES[:, None]), prior=prior).probabilities, DOSES / 60)


@pytest.mark.parametrize("points", [pd.DataFrame({"b": [True, False]}), pd.Series([True, False])])
def test_false_and_true_are_not_row_numbers(points):
    prior = pd.Series([1, 3], [False, True])
    assert_allclose(me.solve(me.Finite(points), prior=prior).probabilities, [0.75, 0.25])


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (pd.Series([2, 1, 0], name="kids"), pd.Index([0, 1, 2], name="kids")),
        (pd.DataFrame({"k": [0.5, 0.1, 0.3]}), ["0.1", "0.3", "0.5"]),
        (pd.DataFrame({"k": [True, False]}), ["False", "True"]),
    ],
)
def test_other_keys_in_another_order_are_refused(points, labels):
    with pytest.raises(ValueError, match="seems to hold the values"):
        me.solve(me.Finite(points), prior=pd.Series(range(1, len(labels) + 1), labels))
