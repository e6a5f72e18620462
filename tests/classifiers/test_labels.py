"""Known answers for input that has labels, or gaps, where they are easy to overlook."""

from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_likelihood
from tests.problems import choices, people

FRAME = people(120)
X = FRAME[["age", "kids"]]
Y = np.where(FRAME.y, "yes", "no")
LOGIT = me.LogisticRegression().fit(X, Y)
WORDS = ["dans", "en", "à", "au cours de", "pendant"]
CATEGORICALS = [
    pd.Categorical,
    lambda y, levels: pd.Series(pd.Categorical(y, levels)),
    lambda y, levels: pl.Series(y, dtype=pl.Enum(levels)),
    lambda y, levels: pa.array(pd.Categorical(y, levels)),
]


def logistic_features(rows, label):
    return rows.assign(one=1)[["one", "age", "kids"]] * (label == "yes")


@pytest.mark.parametrize("categorical", CATEGORICALS)
def test_a_word_that_never_wins_shares_what_the_constraints_leave(categorical):
    def features(rows, word):
        return np.full(len(rows), word in ("dans", "en"))

    y = categorical(["dans"] * 3 + ["pendant"] * 7, WORDS)
    model = me.ConditionalMaxEnt(features).fit(np.zeros(10), y)
    found = dict(zip(model.classes_, model.predict_proba([0])[0], strict=True))
    assert_allclose([found[word] for word in WORDS], [3 / 20] * 2 + [7 / 30] * 3)
    assert_equation_4(model.predict_proba(np.zeros(10)), np.zeros(10), y, features=features)


@pytest.mark.parametrize("categorical", CATEGORICALS)
def test_one_word_may_win_every_time(categorical):
    def features(rows, word):
        return rows * (word == "en")

    # The slope that fits is 0, which leaves the five words alike.
    rows = np.array([-1.0, 1.0, 5.0])
    model = me.ConditionalMaxEnt(features).fit(rows, categorical(["en"] * 3, WORDS), [1, 1, 0])
    assert_allclose(model.predict_proba(rows), np.full((3, 5), 0.2), atol=1e-8)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray, pl.from_pandas])
def test_a_sorted_result_goes_back_to_the_order_of_the_rows(container):
    def features(rows, label):
        frame = pd.DataFrame(np.asarray(rows), columns=X.columns)
        return logistic_features(frame, label).sort_values("age")

    assert_allclose(me.ConditionalMaxEnt(features).fit(container(X), Y).beta_, LOGIT.beta_)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_a_result_that_was_looked_up_by_a_column_stays_in_its_order(container):
    ids = np.random.default_rng(0).permutation(len(X))
    traits = X.set_axis(ids)
    rows = pd.DataFrame({"id": ids}, np.arange(len(X)) + 500)

    def features(rows, label):
        return logistic_features(traits.loc[np.ravel(rows)], label)

    assert_allclose(me.ConditionalMaxEnt(features).fit(container(rows), Y).beta_, LOGIT.beta_)


def test_named_features_are_matched_though_the_first_label_has_none():
    def features(rows, label, order):
        if label == "east":
            return np.zeros((len(rows), 2))
        return rows if label == "north" else -rows[order]

    first, second = (
        me.ConditionalMaxEnt(partial(features, order=order)).fit(X, FRAME.town).report_.table
        for order in (["age", "kids"], ["kids", "age"])
    )
    assert list(first.index) == ["age", "kids"]
    assert_allclose(first, second)


def test_a_split_given_as_masks_must_be_in_the_order_of_the_rows():
    is_old = (X.age > 45)[::-1]
    with pytest.raises(ValueError, match="index of a split"):
        me.LogisticRegressionCV([1], cv=[(is_old, ~is_old)]).fit(X, Y)


def test_rows_whose_order_cannot_be_told_are_refused():
    def sorts_in_place(rows, label):
        rows.sort_values("age", inplace=True)
        return logistic_features(rows, label).to_numpy()

    with pytest.raises(ValueError, match="reorders the rows"):
        me.ConditionalMaxEnt(sorts_in_place).fit(X, Y)
    with pytest.raises(ValueError, match="index"):
        me.ConditionalMaxEnt(lambda r, y: logistic_features(r, y).sort_index()).fit(X[::-1], Y)


def test_a_function_cannot_write_to_an_array_and_gets_columns_as_in_the_fit():
    with pytest.raises(ValueError, match="read-only"):
        me.ConditionalMaxEnt(lambda rows, y: np.negative(rows, out=rows)).fit(np.ones(120), Y)
    model = me.ConditionalMaxEnt(lambda rows, y: rows.to_numpy() * (y == "yes")).fit(X, Y)
    assert_allclose(model.predict_proba(FRAME.iloc[:, ::-1]), model.predict_proba(X))


def test_new_names_for_columns_are_not_their_own_misspelt():
    counts = pd.DataFrame({"yes": FRAME.y, "no": 1 - FRAME.y})
    assert_allclose(me.LogisticRegression().fit_counts(X, counts, [1, 0]).beta_, LOGIT.beta_)
    for classes in {"no": 0, "yes": 1}, pd.Series({"no": 0, "yes": 1}):
        assert_allclose(me.LogisticRegression().fit_counts(X, counts, classes).beta_, LOGIT.beta_)
    with pytest.raises(ValueError, match="another spelling"):
        me.LogisticRegression().fit_counts(X, counts, ["No", "Yes"])


@pytest.mark.parametrize("container", [dict, set, pd.Series])
def test_feature_names_must_be_listed_in_order(container):
    names = container({"kids": "children", "age": "years", "one": "constant"})
    with pytest.raises(TypeError, match="must be a list"):
        me.ConditionalMaxEnt(logistic_features, feature_names=names).fit(X, Y)


def test_integers_name_terms_and_classes():
    numbered = X.set_axis([1, 0], axis=1)
    model = me.LogisticRegression(pd.Series([0.0, 50.0])).fit(numbered, Y)
    assert_array_equal(model.l2_, [50, 0])
    generative = me.GenerativeMaxEnt(me.Interval(0, 99), class_prior=pd.Series({1: 0.9, 0: 0.1}))
    assert_allclose(generative.fit(X, FRAME.y).class_prior_, [0.1, 0.9])
    with pytest.raises(ValueError, match="a number or the name of a column"):
        me.LogisticRegression().fit(numbered, Y, 1)


def test_an_integer_names_a_column_beside_a_formula(tmp_path):
    numbered = FRAME.rename(columns={"kids": 2, "smokes": 0})
    model = me.logit("y ~ age", numbered, weights=2, offset=0)
    expected = me.logit("y ~ age", FRAME, weights="kids", offset="smokes")
    assert_allclose(model.predict_proba(numbered), expected.predict_proba(FRAME))
    me.save(model, tmp_path / "model.json")
    loaded = me.load(tmp_path / "model.json")
    assert_allclose(loaded.predict_proba(numbered), expected.predict_proba(FRAME))
    assert me.logit("y ~ .", numbered[["y", "age", 2]], weights=2).terms_ == ["age"]
    trips = choices([3] * 30)
    numbered = trips.rename(columns={"trip": 0})
    assert_allclose(
        me.conditional_logit("chosen ~ price", numbered, group=0).predict_proba(numbered),
        me.conditional_logit("chosen ~ price", trips, group="trip").predict_proba(trips),
    )


def test_a_support_of_named_rows_is_matched_to_the_columns():
    grid = pd.MultiIndex.from_product([range(18, 80), range(4)], names=X.columns).to_frame(False)
    expected = me.GenerativeMaxEnt(me.Finite(grid.to_numpy())).fit(X, Y).beta_
    assert_allclose(me.GenerativeMaxEnt(me.Finite(grid.iloc[:, ::-1])).fit(X, Y).beta_, expected)


@pytest.mark.parametrize(
    "y",
    [
        [np.nan, *Y[1:]],
        np.ma.array(Y, mask=np.arange(120) == 0),
        pd.Series([None, *Y[1:]], np.arange(120) + 500),
        pd.Categorical([None, *Y[1:]]),
        pl.Series([None, *Y[1:]]),
        pa.array([None, *Y[1:]]),
        [[np.nan], *([label] for label in Y[1:])],
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_a_missing_outcome_is_never_a_class(y):
    own = me.ConditionalMaxEnt(logistic_features)
    for model in me.LogisticRegression(), own, me.GenerativeMaxEnt(me.Interval(0, 99)):
        with pytest.raises(ValueError, match="1 missing"):
            model.fit(X, y)
    dropped = me.LogisticRegression(missing="drop").fit(X, y)
    expected = me.LogisticRegression().fit(X[1:], Y[1:]).summary(groups=X.kids[1:]).table
    for groups in X.kids, X.kids.set_axis(np.arange(120) + 900), X.kids[1:]:
        assert_allclose(dropped.summary(groups=groups).table, expected)


def test_what_goes_with_an_array_must_agree_on_the_order_of_the_rows():
    with pytest.raises(ValueError, match="index of offset"):
        me.LogisticRegression().fit(X.to_numpy(), FRAME.y, offset=FRAME.kids[::-1])


def test_labels_beside_a_dask_array_are_read_as_beside_any_other():
    chunks = da.from_array(X.to_numpy(), (50, 2))
    offset = pd.DataFrame({"yes": np.log(FRAME.income), "no": 10.0})
    expected = me.LogisticRegression().fit(X, Y, offset=offset.yes - offset.no)
    model = me.LogisticRegression().fit(chunks, Y, offset=offset)
    assert_allclose(model.beta_, expected.beta_, rtol=1e-6)
    found = model.predict_proba(chunks, offset).compute()
    assert_allclose(found, expected.predict_proba(X, offset), rtol=1e-6)
    with pytest.raises(ValueError, match="index of offset"):
        me.LogisticRegression().fit(chunks, FRAME.y, offset=offset[::-1])


def test_many_declared_classes_are_fitted_on_a_dask_frame():
    frame = dd.from_pandas(X[:60].assign(y=pd.Categorical(np.arange(60))), npartitions=1)
    for model in me.LogisticRegression(1e4).fit(frame, "y"), me.logit("y ~ age", frame, l2=1e4):
        assert len(model.classes_) == 60


def test_a_list_of_rows_keeps_their_labels_and_masks():
    assert_allclose(LOGIT.predict_proba([X.iloc[0].iloc[::-1]]), LOGIT.predict_proba(X[:1]))
    named = list(X.iloc[:, ::-1].itertuples())
    assert_allclose(LOGIT.predict_proba(named), LOGIT.predict_proba(X))
    with pytest.raises(ValueError, match="NaN"):
        LOGIT.predict_proba([np.ma.masked_equal([30, -9], -9)])
    with pytest.raises(ValueError, match="dates or times"):
        me.LogisticRegression().fit(np.array([[1], ["NaT"]] * 60, "m8[D]"), Y)


def test_a_cluster_cannot_split_a_choice_set():
    trips = choices([3] * 30)
    with pytest.raises(ValueError, match="same on all the rows of a choice set"):
        me.conditional_logit("chosen ~ price", trips, group="trip").summary(groups="mode")


@pytest.mark.parametrize("judge", [assert_equation_4, assert_maximum_likelihood])
def test_the_judges_read_a_formula_model_whole(judge):
    model = me.logit("y ~ 0 + age + income", FRAME, weights="kids", offset="smokes")
    judge(model, FRAME, "y")
    for wrong in {"fit_intercept": True}, {"sample_weight": 1}, {"offset": FRAME.kids}:
        with pytest.raises(AssertionError):
            judge(model, FRAME, "y", **wrong)


@pytest.mark.parametrize("judge", [assert_equation_4, assert_maximum_likelihood])
def test_the_judges_read_probabilities_by_class(judge):
    p = LOGIT.predict_proba(X)
    judge(p[:, 1], X, Y)
    judge(pd.DataFrame(p[:, ::-1], columns=["yes", "no"]), X, Y)
    for wrong in p[:, 0], pd.DataFrame(p, columns=["yes", "no"]):
        with pytest.raises(AssertionError):
            judge(wrong, X, Y)
    with pytest.raises(ValueError, match="index"):
        judge(pd.Series(p[:, 1]).sort_values(), X, Y)
