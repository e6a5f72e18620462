"""Series beside rows with no labels agree with each other, in a fit and after it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import maxent as me
from maxent import plots

IDS = [f"id{i}" for i in range(6)]
Y = pd.Series([1.0, 2, 3, 10, 20, 30], IDS)
HIGH = Y > 5
COLUMNS = {"sex": list("fmfmfm"), "x": [0.0, 1, 2, 2, 1, 0]}


@pytest.mark.parametrize("library", [pa.table, pl.DataFrame])
@pytest.mark.parametrize("argument", ["given", "by", "clusters"])
def test_the_series_of_an_estimate_agree(library, argument):
    result = me.reweight(library(COLUMNS), margins={"sex": {"f": 3, "m": 3}})
    assert result.mean(Y, given=HIGH).estimate == pytest.approx(20)
    with pytest.raises(ValueError, match="have no such labels"):
        result.mean(Y, **{argument: HIGH[::-1]})


def test_a_feature_and_its_event_agree():
    fit = me.solve(me.Finite(np.linspace(0.5, 3, 6)))
    assert fit.expect(Y, given=HIGH) == pytest.approx(20)
    with pytest.raises(ValueError, match="have no such labels"):
        fit.expect(Y, given=HIGH[::-1])


@pytest.mark.parametrize("library", [pa.table, pl.DataFrame])
def test_a_result_holds_later_series_to_the_order_of_its_own(library):
    rows = library(COLUMNS)
    support = me.Finite(rows)
    fit = me.solve(support, me.Moment(Y, 15))
    reversed_fit = me.solve(support, me.Moment(Y[::-1], 15))
    assert fit.expect(Y) == pytest.approx(15) == reversed_fit.expect(Y[::-1])
    for ask in (
        fit.expect,
        me.balance(rows, HIGH, ["x"]).effect,
        me.reweight(rows, base_weights=Y, total=1).mean,
    ):
        with pytest.raises(ValueError, match="labels of a Series in the fit"):
            ask(Y[::-1])


def test_the_series_beside_a_classifier_of_arrays_agree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 1))
    rows = pd.DataFrame({"y": np.arange(40) % 2, "psu": np.arange(40) // 2}, np.arange(40) + 100)
    model = me.LogisticRegression().fit(X, rows.y.to_numpy(), offset=X[:, 0])
    with pytest.raises(ValueError, match="index of strata"):
        model.summary(groups=rows.psu, strata=(rows.psu // 10)[::-1])
    with pytest.raises(ValueError, match="index of offset"):
        plots.calibration(model, X, rows.y, offset=rows.psu[::-1])


def test_bounds_in_named_series_are_not_read_by_position():
    bounds = [pd.Series([-0.2, 5], name="b"), pd.Series([0, 0.3], name="a")]
    X = pd.DataFrame({"a": Y, "b": COLUMNS["x"]})
    with pytest.raises(ValueError, match="a dict by term"):
        me.LogisticRegression(bounds=bounds).fit(X, [0, 1] * 3)
