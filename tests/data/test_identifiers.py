"""Labels that would split a group of rows, or join strangers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold

import maxent as me

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=120), "y": np.tile([1, 0, 0], 40)})
NUMBERS = np.arange(120) // 6
NAMES = np.array([f"s{number}" for number in NUMBERS], object)


def errors(**design):
    return me.logit("y ~ x", ROWS).summary(**design).table.se


def folded(groups):
    model = me.LogisticRegressionCV([1.0], cv=GroupKFold(20))
    return np.sort(model.fit(ROWS[["x"]], ROWS.y, groups=groups).scores_.ravel())


USES = {
    "choice": lambda g: me.conditional_logit("y ~ x", ROWS, group=g, counts=True).coef_,
    "clusters": lambda g: errors(groups=g),
    "strata": lambda g: errors(strata=g),
    "folds": folded,
    "households": lambda g: me.reweight(ROWS, means={"x": 0.1}, together=g).weights,
    "survey": lambda g: me.reweight(ROWS, means={"x": 0.1}).mean("y", clusters=g).se,
}


@pytest.mark.parametrize("use", USES)
def test_names_group_rows_as_numbers_do(use):
    assert_allclose(USES[use](NAMES), USES[use](NUMBERS), rtol=1e-6)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("label", "cause"),
    [("s0 ", "differ only"), ("S0", "differ only"), ("", "empty text"), (" ", "empty text")],
)
def test_a_misspelt_or_blank_label_is_refused(use, label, cause):
    with pytest.raises(ValueError, match=cause):
        USES[use](np.concatenate([[label], NAMES[1:]]))


@pytest.mark.parametrize("use", USES)
def test_numbers_beside_their_text_are_refused(use):
    with pytest.raises(ValueError, match="differ only"):
        USES[use](np.array(["0", *NUMBERS[1:].tolist()], object))


def test_a_blank_arm_is_refused_unless_it_is_the_unmarked_one_of_two():
    with pytest.raises(ValueError, match="empty text"):
        me.balance(ROWS.assign(arm=["a", "b", ""] * 40), "arm", ["x"], estimand="ATE")
    marked = me.balance(ROWS.assign(arm=["a", "", ""] * 40), "arm", ["x"], treated="a")
    assert_allclose(marked.weights, me.balance(ROWS, "y", ["x"]).weights)


def test_classes_in_two_spellings_must_be_declared():
    y = pd.Series(["yes", "Yes", "no"] * 40)
    with pytest.raises(ValueError, match="categorical type"):
        me.LogisticRegression().fit(ROWS[["x"]], y)
    model = me.LogisticRegression().fit(ROWS[["x"]], y.astype("category"))
    assert model.classes_.tolist() == ["Yes", "no", "yes"]
