"""However a formula parses dates, it reads them all in one order of day and month, or refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    return pd.DataFrame({"y": np.random.default_rng(0).random(200) < np.linspace(0.2, 0.8, 200)})


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_order_of_day_and_month_is_learnt_from_all_the_dates(rows, spelling):
    days = pd.Series(pd.date_range("2020-02-01", periods=len(rows)))
    rows = rows.assign(day=days.dt.strftime(spelling), month=days.dt.month)
    model = me.logit("y ~ I(pd.to_datetime(day).dt.month)", rows)
    expected = me.logit("y ~ month", rows).predict_proba(rows)
    assert_allclose(model.predict_proba(rows), expected)
    assert_allclose(model.predict_proba(rows.iloc[[2]]), expected[[2]])
    with pytest.raises(ValueError, match="with the day or with the month"):
        me.logit("y ~ I(pd.to_datetime(day).dt.month)", rows[days.dt.day <= 12])


@pytest.fixture
def dated(rows):
    days = pd.Series(pd.date_range("2020-02-01", periods=len(rows)))
    first = days.dt.strftime("%Y-%m-01")
    return rows.assign(day=days.dt.strftime("%d/%m/%Y"), first=first, month=days.dt.month, t=days)


@pytest.mark.parametrize(
    "times", ["pd.to_datetime(day, format='mixed')", "pd.to_datetime(first, dayfirst=True)"]
)
def test_options_do_not_swap_days_and_months(dated, times):
    found = me.logit(f"y ~ I({times}.dt.month)", dated)
    assert_allclose(found.coef_, me.logit("y ~ month", dated).coef_)


@pytest.mark.filterwarnings("ignore:Parsing dates")
@pytest.mark.parametrize(
    "call", ["astype('datetime64[ns]')", "map(pd.Timestamp)", "apply(pd.to_datetime)"]
)
def test_dates_that_start_with_the_day_are_not_read_one_by_one(dated, call):
    with pytest.raises(ValueError, match="others month first"):
        me.logit(f"y ~ I(day.{call}.dt.month)", dated)
    found = me.logit(f"y ~ I(first.{call}.dt.month)", dated)
    assert_allclose(found.coef_, me.logit("y ~ month", dated).coef_)


@pytest.mark.parametrize("call", ["DatetimeIndex({})", "PeriodIndex({}, freq='D')"])
def test_nor_are_they_by_an_index(dated, call):
    with pytest.raises(ValueError, match="others month first"):
        me.logit(f"y ~ I(pd.{call.format('day')}.month)", dated)
    found = me.logit(f"y ~ I(pd.{call.format('first')}.month)", dated)
    assert_allclose(found.coef_, me.logit("y ~ month", dated).coef_)


def test_a_duration_needs_its_unit(dated):
    with pytest.raises(ValueError, match="no fixed unit"):
        me.logit("y ~ I((t - t.min()).astype('int64') > 100)", dated)
