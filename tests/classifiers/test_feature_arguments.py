"""What a feature function is given means what the caller's data meant."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = (RNG.logistic(size=200) < 2 * X[:, 0]).astype(int)


def by_position(X, label):
    return np.asarray(X) * label


def test_what_lies_under_a_mask_is_not_read():
    masked = np.ma.masked_greater(X, 2)
    with pytest.raises(ValueError, match="is NaN"):
        me.ConditionalMaxEnt(by_position).fit(masked, Y)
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
