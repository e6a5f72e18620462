"""Models fitted on frames, where they meet cloning, the assertions and rare column types."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import maxent as me


def test_a_clone_is_refused_until_a_plain_fit():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
    frame["y"] = frame["c"] > 0
    model = me.logit("y ~ a", frame, l2=2.0)
    with pytest.raises(TypeError, match="lose the formula 'y ~ a'"):
        cross_val_score(model, frame, frame["y"])
    assert clone(model.fit(frame[["a", "b"]], frame["y"])).l2 == 2
    with pytest.raises(ValueError, match="another spelling of 'a'"):
        me.logit("y ~ A", frame)


def test_the_assertions_read_categories_and_formulas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 3, 300), "g": rng.choice(["p", "q", "r"], 300)})
    y = rng.random(300) < frame["a"] / 4
    for model in (
        me.LogisticRegression(l2=1.0).fit(frame, y),
        me.logit("y ~ np.log(a) * g", frame.assign(y=y), l2=1.0),
    ):
        me.testing.assert_equation_4(model, frame, y, l2=1.0)
        me.testing.assert_maximum_likelihood(model, frame, y, l2=1.0)
        with pytest.raises(AssertionError):
            me.testing.assert_equation_4(model, frame, y, l2=2.0)


def test_polars_columns_of_rare_types():
    values, y = [1, 2, 3, 4, 5, 6], [0, 1, 0, 1, 1, 0]
    frame = pl.DataFrame({"a": pl.Series(values, dtype=pl.Int128)})
    plain = me.LogisticRegression().fit(np.c_[values], y)
    assert me.LogisticRegression().fit(frame, y).coef_ == pytest.approx(plain.coef_)
    with pytest.raises(TypeError, match="'a' holds List"):
        me.LogisticRegression().fit(pl.DataFrame({"a": [[v] for v in values]}), y)
