"""A default index beside one that shares some of its labels could be paired in two ways."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return pd.DataFrame({"x": x, "y": (rng.logistic(size=200) < 2 * x) * 1, "w": 1 + x**2})


USES = {
    "y": lambda frame, other: me.LogisticRegression().fit(frame[["x"]], other.y),
    "weights": lambda frame, other: me.logit("y ~ x", frame, weights=other.w),
    "offset": lambda frame, other: me.logit("y ~ x", frame, offset=other.w),
    "groups": lambda frame, other: me.logit("y ~ x", frame).summary(groups=other.y),
    "base weights": lambda frame, other: me.reweight(frame, means={"x": 0}, base_weights=other.w),
    "prior": lambda frame, other: me.solve(me.Finite(frame), me.Moment("x", 0), prior=other.w),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_rows_that_were_cut_apart_are_refused(rows, use, is_swapped):
    for pair in (rows[1:], rows[:-1]), (rows.sample(100, random_state=0), rows[:100]):
        with pytest.raises(ValueError, match=r"does not match the index|Nothing matches its"):
            USES[use](*(pair[::-1] if is_swapped else pair))


def test_groups_for_all_rows_are_checked_when_some_were_dropped(rows):
    rows.loc[5, "x"] = np.nan
    model = me.logit("y ~ x", rows[1:], missing="drop")
    with pytest.raises(ValueError, match="does not match the index"):
        model.summary(groups=pd.Series(np.arange(199) % 20))


def test_a_default_index_stands_for_positions_beside_wholly_other_labels(rows):
    late = rows[100:]
    model = me.LogisticRegression()
    expected = model.fit(late[["x"]], late.y).coef_
    assert_allclose(model.fit(late[["x"]].reset_index(drop=True), late.y).coef_, expected)


def test_a_function_may_number_its_result_afresh(rows):
    some = rows[::2]
    fresh = me.Moment(lambda frame: pd.Series(frame.x.to_numpy()), 0.3)
    assert me.solve(me.Finite(some), fresh).expect("x") == pytest.approx(0.3)
    model = me.ConditionalMaxEnt(lambda X, y: pd.DataFrame({"x": X.x.to_numpy() * y}))
    expected = model.fit(some.reset_index(drop=True), some.y.to_numpy()).predict_proba(some)
    assert_allclose(model.fit(some, some.y).predict_proba(some), expected)
