"""What the plots of probabilities draw."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import maxent as me
from tests.problems import people

FRAME = people()


def axes():
    return Figure().subplots()


def test_an_effect_is_the_prediction_at_typical_values():
    model = me.logit("y ~ bs(income, df=4) + age + town + smokes", FRAME)
    ax = me.plots.effect(model, "income", {"smokes": True}, ax=axes())
    grid, curve = ax.lines[0].get_data()
    median = np.quantile(FRAME.age, 0.5, method="inverted_cdf")
    new = FRAME[: len(grid)].assign(income=grid, age=median, town=FRAME.town.mode()[0], smokes=True)
    expected = model.summary().predict(new)
    assert_allclose(curve, expected["probability"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [expected["low"].min(), expected["high"].max()])


def test_an_effect_of_levels_and_of_an_arrays_column():
    ax = me.plots.effect(me.logit("town ~ C(kids) + age", FRAME), "kids", ax=axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "1", "2", "3"]
    assert_allclose(sum(line.get_xdata() for line in ax.lines[::2]), 1)
    model = me.ProbitRegression(l2=1).fit(FRAME[["kids", "age"]].to_numpy(), FRAME.y)
    ax = me.plots.effect(model, 1, ax=axes())
    assert ax.get_xlim() == (FRAME.age.min(), FRAME.age.max())
    assert "no valid interval" in ax.get_ylabel()
    with pytest.raises(ValueError, match="not a variable"):
        me.plots.effect(model, "age")
    with pytest.raises(ValueError, match="'x0' at one value"):
        me.plots.effect(model, 1, {"x0": [0, 1]})


def test_calibration_has_wilsons_interval_in_each_bin():
    model = me.logit("y ~ smokes", FRAME)
    ax = me.plots.calibration(model, FRAME, "y", ax=axes())
    by_level = FRAME.groupby("smokes").y
    assert_allclose(ax.lines[1].get_data(), [by_level.mean()] * 2)
    tests = map(stats.binomtest, by_level.sum(), by_level.size())
    expected = [test.proportion_ci(method="wilson") for test in tests]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], expected)
