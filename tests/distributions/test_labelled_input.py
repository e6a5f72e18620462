"""What is refused because its labels do not match, or could be meant in two ways."""

from collections import namedtuple
from datetime import date
from decimal import Decimal
from itertools import repeat

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import maxent as me

TREES = pd.DataFrame({"tree": ["oak", "ash", "elm"], "a": [1.0, 2, 4], "b": [0.0, 1, 1]})


def fit(points, *constraints, **options):
    return me.solve(me.Finite(points), constraints, **options)


@pytest.mark.parametrize(
    ("points", "values", "message"),
    [
        (list(TREES.tree), pd.Series([1, 2, 3], ["Oak", "ash", "elm"]), "another spelling"),
        (TREES, pd.Series([1, 2, 3], ["ash", "elm", "yew"]), "no value for 'oak'"),
        ([2020, 2021, 2022], pd.Series([1, 2, 3], [2021, 2022, 2023]), "no value for 2020"),
        ([2, 0, 1], pd.Series([1, 2, 3]), "the points or their positions"),
        ([5, 5, 7], pd.Series([1, 2, 3], [7, 6, 5]), "the points or their positions"),
        (["1", "2", "3"], pd.Series([1, 2, 3], [3, 2, 1]), "another spelling"),
        ([0.5, 1.5, 2.5], pd.Series([1, 2, 3], ["2.5", "1.5", "0.5"]), "another spelling"),
        (TREES, TREES.set_index(["b", "tree"]).a.rename_axis([None, None]), "several parts"),
        (TREES, TREES.a[::-1], "does not match the index"),
        (TREES.assign(k=[7, 8, 9]), pd.Series([1, 2, 3], [9, 7, 8]), "values of column 'k'"),
        (TREES.assign(c=TREES.tree[::-1].tolist()), {"ash": 1, "elm": 2, "oak": 3}, "'tree', 'c'"),
    ],
)
def test_values_by_point_that_cannot_be_matched(points, values, message):
    with pytest.raises(ValueError, match=message):
        fit(points, me.Moment(values, 2))
    with pytest.raises(ValueError, match=message):
        fit(points, prior=values)


def test_an_index_that_cannot_hold_the_points_is_read_in_order():
    rows = TREES.set_axis([9, 4, 6])
    dated = TREES.set_axis(pd.date_range("2020", periods=3))
    for points, prior in [
        ([1, 2, 3], TREES.a),
        (list(TREES.tree), rows.a),
        (np.array([0.5, 9, 4]), rows.a),
        (rows[["a", "b"]].to_numpy(), rows.a),
        (np.array([1, 2, 3]), dated.a),
        (TREES, rows.a),
        (TREES, TREES.set_index("tree").a),
    ]:
        assert fit(points, prior=prior).probabilities == pytest.approx(TREES.a.to_numpy() / 7)


def test_labelled_targets_need_labelled_columns():
    with pytest.raises(ValueError, match="have no names"):
        fit(TREES, me.Moment(TREES[["a", "b"]].to_numpy(), pd.Series({"b": 0.6, "a": 2})))
    with pytest.raises(ValueError, match="given for 'b', but the feature's columns are 'a'"):
        fit(TREES, me.Moment("a", pd.Series({"b": 2})))
    assert fit(TREES, me.Moment(lambda f: f.a, pd.Series({"a": 2}))).expect("a") == pytest.approx(2)
    assert fit(TREES, me.Moment(["a", "b"], pd.Series([2, 0.6]))).expect("b") == pytest.approx(0.6)


def test_masked_points_are_refused():
    with pytest.raises(ValueError, match="1 masked"):
        me.Moment.from_samples(lambda x: x > 2, np.ma.masked_equal([1, 3, -9], -9))


def test_a_fitted_prior_keeps_the_mass_of_each_point():
    first = fit([0, 0, 0, 1], me.Moment([1, 2, 3, 4], 3))
    assert fit([0, 0, 0, 1], prior=first).probabilities == pytest.approx(first.probabilities)
    assert fit([1, 0, 1], prior=first).pmf([0, 1]) == pytest.approx(first.pmf([0, 1]))


def test_large_integers_are_distinct_points():
    points = [5, 2**63 + 1, 2**63 + 3]
    assert fit(points, prior=[1, 2, 7]).pmf(points[::-1]) == pytest.approx([0.7, 0.2, 0.1])


@pytest.mark.parametrize("points", [range(10**10), range(10**30), repeat((0,) * 5000)])
def test_too_many_points_are_refused(points):
    with pytest.raises(ValueError, match="the limit"):
        me.Finite(points)


def test_an_endless_iterator_is_refused():
    with pytest.raises(ValueError, match="5,000,000 points"):
        me.Finite(repeat(0))


def test_a_function_cannot_change_the_frame():
    def meddle(f):
        f.loc[0, "a"] = 99.0
        f["b"] *= 2
        return f.b

    frame = TREES.copy()
    fitted = fit(frame, me.Moment(meddle, 1), me.Moment(lambda f: f.a, 2))
    me.reweight(frame, constraints=me.Moment(meddle, 1)).mean(meddle)
    pd.testing.assert_frame_equal(frame, TREES)
    frame.loc[1, "a"] = -5.0
    assert fitted.expect(["a", "b"]).tolist() == pytest.approx([2, 0.5])


CHANGES = {
    "sort": lambda x: x.sort(),
    "negate": lambda x: np.negative(x, out=x),
    "swap": lambda x: x.put([3, 4], x[[4, 3]]),
    "last": lambda x: x.put(-1, 0),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_points_that_changed_in_place_are_noticed(change):
    x = np.random.default_rng(0).normal(size=1_000_002)
    support = me.Finite(x)
    fitted = me.solve(support)
    assert fitted.mean() == pytest.approx(x.mean())
    change(x)
    assert me.solve(support).mean() == pytest.approx(x.mean())
    for call in (
        fitted.mean,
        fitted.var,
        lambda: fitted.cdf(0),
        lambda: fitted.pmf(0),
        lambda: fitted.sample(1),
        lambda: fitted.log_ratio(0),
        lambda: fitted.marginal(None),
        lambda: fitted.condition({None: 0}),
    ):
        with pytest.raises(ValueError, match="has changed since the fit"):
            call()


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_frame_that_views_a_changed_array_is_noticed(make):
    x = np.array([3.0, 1, 2])
    fitted = fit(make({"x": x}), me.Moment("x", 2.5))
    x.sort()
    with pytest.raises(ValueError, match="has changed since the fit"):
        fitted.expect("x")


@pytest.mark.parametrize("size", [6, 100_000])
def test_a_closure_that_changed_is_noticed(size):
    cut = size / 2
    fitted = fit(range(size), me.Moment(lambda x: x > cut, 0.2))
    assert fitted.log_ratio(0) == pytest.approx(fitted.logpmf(0))
    cut = size * 2 / 3
    with pytest.raises(ValueError, match="no longer give"):
        fitted.log_ratio(0)


def test_a_feature_of_the_batch_has_no_value_at_new_points():
    fitted = fit(range(1, 7), me.Moment(lambda x: x - x.mean(), 1))
    assert np.exp(fitted.log_ratio(range(1, 7))) == pytest.approx(fitted.probabilities)
    with pytest.raises(ValueError, match="depends on the other points"):
        fitted.log_ratio([1, 2])


def test_dummies_at_new_points_are_matched_by_name():
    def dummies(f):
        return pd.DataFrame({tree: f.tree == tree for tree in f.tree.unique()})

    fitted = fit(TREES, me.Moment(dummies, {"ash": 0.2, "elm": 0.3, "oak": 0.5}))
    assert np.exp(fitted.log_ratio(TREES[::-1])) == pytest.approx([0.3, 0.2, 0.5])
    with pytest.raises(ValueError, match="no value for 'elm'"):
        fitted.log_ratio(TREES[:2])


def test_a_misspelt_label_is_not_an_infinite_divergence():
    with pytest.raises(ValueError, match="another spelling"):
        me.kl_divergence({"a": 1, "b": 1}, {"a": 1, "B": 1})


def test_labels_that_are_positions_or_fields():
    rows = TREES[["a", "b"]]
    pair = namedtuple("pair", "b a")
    for r, target in (rows, pair(0.6, 2)), (rows.to_numpy(), pd.Series({1: 0.6, 0: 2})):
        assert list(fit(rows, me.Moment(r, target)).mean()) == pytest.approx([2, 0.6])
    factored = me.solve(me.Product({"a": [0, 1], "b": [0, 1]}), me.Moment("a", 0.2))
    assert factored.pmf(pair(b=0, a=1)) == pytest.approx(0.1)
    assert fit([3, 1], prior=pd.Series([9, 1, 9, 4])).probabilities == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    "spellings",
    [
        ([date(2020, 1, 2), date(2020, 1, 1)], pd.to_datetime(["2020-01-02", "2020-01-01"])),
        ([Decimal("0.1"), Decimal("2.0")], [0.1, 2]),
    ],
)
def test_a_point_is_found_in_another_type(spellings):
    for own, asked in spellings, spellings[::-1]:
        assert fit(own, prior=[1, 3]).pmf(asked) == pytest.approx([0.25, 0.75])
        factored = me.solve(me.Product({"v": own}), prior={"v": {asked[0]: 1, asked[1]: 3}})
        assert factored.pmf({"v": asked}) == pytest.approx([0.25, 0.75])


def test_tables_and_points_that_could_be_misread():
    square = pd.DataFrame([[1, 2], [3, 4]]).rename_axis(index="B", columns="A")
    with pytest.raises(ValueError, match="another spelling of 'b'"):
        me.Marginal(["a", "b"], square)
    with pytest.raises(ValueError, match="one of amounts"):
        me.Marginal("k", pd.DataFrame({"k": [2, 1, 0]}))
    with pytest.raises(TypeError, match="dict of sequences"):
        me.Finite({"a": [1, 2], "b": [3, 4]})
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit([1, 2]).ppf(np.ma.masked_equal([0.5, 0.9], 0.9))


def test_a_weighting_notices_a_feature_that_changed_in_place():
    x = TREES.a.to_numpy(copy=True)
    raked = me.reweight(TREES, constraints=me.Moment(x, 2))
    x[0] = 3
    with pytest.raises(ValueError, match="has changed since the fit"):
        raked.mean("b")


def test_named_levels_of_points_are_matched_by_name():
    points = pd.MultiIndex.from_tuples([(1, 2), (2, 1)], names=["i", "j"])
    prior = pd.Series([1, 3], points).swaplevel()
    assert fit(points, prior=prior).probabilities == pytest.approx([0.25, 0.75])


def test_new_rows_keep_the_codes_of_the_support():
    fitted = fit(TREES.astype({"tree": "category"}), me.Moment(lambda f: f.tree.cat.codes, 1.2))
    for trees in ["oak", "yew"], pd.Categorical(["oak", "elm", "ash"], ["oak", "elm", "ash"]):
        found = fitted.log_ratio(pd.DataFrame({"tree": trees}))
        assert np.exp(found[0]) == pytest.approx(fitted.probabilities[0])


@pytest.mark.parametrize(
    ("own", "asked"), [([1, 2], "1"), (["1", "2"], 1), ([1.5, 2], "1.50"), ([True, False], "True")]
)
def test_a_point_of_the_wrong_type_is_not_off_any_support(own, asked):
    for support, point in [
        (me.Finite(own), asked),
        (me.Finite([(value, "a") for value in own]), (asked, "a")),
        (me.Finite(pd.DataFrame({"x": own, "y": "a"})), {"x": asked, "y": "a"}),
        (me.Product({"x": own, "y": ["a"]}), {"x": asked, "y": "a"}),
    ]:
        with pytest.raises(ValueError, match="another spelling"):
            me.solve(support).pmf(point)


def test_a_product_finds_a_date_by_its_text_and_other_labels_nowhere():
    fitted = me.solve(me.Product({"day": pd.date_range("2020", periods=2), "y": ["01", "a"]}))
    asked = {"day": ["2020-01-02", "2021-01-01", "2020-01-02"], "y": ["a", "a", "1"]}
    assert fitted.pmf(asked) == pytest.approx([0.25, 0, 0])
