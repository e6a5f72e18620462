"""What a feature function is given means what the caller's data meant."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_predict

import maxent as me

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = (RNG.logistic(size=200) < 2 * X[:, 0]).astype(int)


def by_position(X, label):
    return np.asarray(X) * label


def test_what_lies_under_a_mask_is_not_read():
    masked = np.ma.masked_greater(X, 2)
    for rows in masked, list(masked):
        with pytest.raises(ValueError, match="is NaN"):
            me.ConditionalMaxEnt(by_position).fit(rows, Y)
    with pytest.raises(ValueError, match="is NaN"):
        me.ConditionalMaxEnt(by_position).fit(X, Y).predict(masked)


@pytest.mark.parametrize("kind", ["uint8", "int16", "uint32"])
@pytest.mark.parametrize(
    "wrap",
    [np.asarray, pd.Series, lambda x: pd.DataFrame({"x": x}), lambda x: pl.DataFrame({"x": x})],
)
def test_small_integers_do_not_wrap(kind, wrap):
    def features(X, label):
        return (np.asarray(X).ravel() - 200) ** 3 / 1e6 * label

    x = np.clip(100 + 30 * X[:, 0], 0, 255).astype(kind)
    found = me.ConditionalMaxEnt(features).fit(wrap(x), Y).beta_
    assert_allclose(found, me.ConditionalMaxEnt(features).fit(x.astype(float), Y).beta_)


def test_labelled_rows_are_read_by_label():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = me.ConditionalMaxEnt(by_position).fit(frame, Y)
    swapped = list(frame[["b", "a"]].itertuples(index=False))
    assert_allclose(model.predict_proba(swapped), model.predict_proba(frame))
    with pytest.raises(ValueError, match="in another order"):
        model.fit(X, Y).predict(pd.DataFrame(X, columns=[1, 0]))


@pytest.mark.parametrize("kind", ["category", "Int64", "boolean"])
def test_a_function_cannot_write_to_the_callers_column(kind):
    def overwrite(frame, label=1):
        frame["k"].values[:] = frame["k"].iloc[0]
        return frame["x"] * label

    frame = pd.DataFrame({"x": X[:, 0], "k": pd.Series(Y).astype(kind)})
    me.ConditionalMaxEnt(overwrite).fit(frame, Y)
    me.reweight(frame, constraints=me.Moment(overwrite, 0))
    assert frame.k.astype(int).tolist() == Y.tolist()


def test_a_small_frame_is_safe_from_any_write():
    def overwrite(frame, label):
        frame["x"].array[0] = 9
        return frame["x"] * label

    frame = pd.DataFrame({"x": X[:, 0]})
    me.ConditionalMaxEnt(overwrite).fit(frame, Y)
    assert frame.x[0] == X[0, 0]


@pytest.mark.parametrize(
    "model",
    [
        me.ConditionalMaxEnt(lambda X, label: X * (label == 1)),
        me.LogisticRegression(class_weight={1: 5}),
    ],
)
def test_labels_that_cross_val_predict_recoded_are_refused(model):
    with pytest.raises(ValueError, match="replaced the labels 1, 2"):
        cross_val_predict(model, X, Y + 1, method="predict_proba")
    found = cross_val_predict(model, X, Y, cv=KFold(2), method="predict_proba")
    assert_allclose(found[:100], model.fit(X[100:], Y[100:]).predict_proba(X[:100]))


def test_features_that_tell_no_label_apart_are_refused_unless_the_classes_are_listed():
    model = me.ConditionalMaxEnt(lambda X, label: X * (label == "wet"))
    with pytest.raises(ValueError, match="same values for each"):
        model.fit(X, Y)
    with pytest.raises(ValueError, match="same values for each"):
        model.fit_counts(X, pl.DataFrame({"1": Y, "2": 1 - Y}))
    assert_allclose(model.set_params(classes=[0, 1]).fit(X, Y).predict_proba(X), 0.5)


def test_series_in_a_list_keep_their_labels():
    frame = pd.DataFrame(X, columns=[1, 0])
    model = me.LogisticRegression().fit(frame, Y)
    assert_allclose(
        model.predict_proba([frame.iloc[0].sort_index()]), model.predict_proba(frame[:1])
    )
    frame = frame.set_axis(["a", "b"], axis=1)
    means = (frame.assign(Intercept=1).T * Y).mean(axis=1)[::-1]
    found = me.LogisticRegression().fit_moments(frame, [means], classes=[0, 1])
    assert_allclose(found.coef_, model.coef_, rtol=1e-6)


def test_repeated_boolean_entries_add_up_as_in_scipy():
    row = sparse.csc_array(([True, True], [0, 0], [0, 2, 2]), shape=(1, 2))
    model = me.LogisticRegression().fit(X, Y)
    assert_allclose(model.predict_proba(row), model.predict_proba(row.toarray()))


def test_a_result_whose_stored_index_is_out_of_order_is_refused():
    model = me.ConditionalMaxEnt(lambda X, label: pa.table(X.sort_values("x") * label))
    with pytest.raises(ValueError, match="does not match"):
        model.fit(pd.DataFrame({"x": X[:, 0]}), Y)


def test_a_function_gets_its_own_rows_of_a_list():
    def halved(rows, label):
        for row in rows:
            row["x"] /= 2
        return [label * row["x"] for row in rows]

    rows = [{"x": x} for x in X[:, 0]]
    found = me.ConditionalMaxEnt(halved).fit(rows, Y).beta_
    assert_allclose(found, me.ConditionalMaxEnt(by_position).fit(X[:, 0] / 2, Y).beta_)
    assert rows[0]["x"] == X[0, 0]
