"""An order of classes or of columns that another name, or scikit-learn, would hide."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import maxent as me

DOSES = [[0.0], [1.0], [2.0]]
COUNTS = np.array([[9, 1], [5, 5], [1, 9]])


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x, shift = rng.normal(size=(2, 300))
    return pd.DataFrame({"shift": shift, "x": x, "y": 1 * (x + shift > rng.logistic(size=300))})


@pytest.mark.parametrize(("columns", "classes"), [([False, True], [1, 0]), ([0, 1], [True, False])])
def test_booleans_are_the_classes_0_and_1(columns, classes):
    counts = pd.DataFrame(COUNTS, columns=columns)
    model = me.LogisticRegression().fit_counts(DOSES, counts, classes=classes)
    assert_allclose(model.predict_proba([[0]]), [[0.9, 0.1]], 1e-6)


@pytest.mark.parametrize("columns", [["n_no", "n_yes"], [("n", "no"), ("n", "yes")]])
def test_classes_do_not_swap_the_headings_that_were_made_from_them(columns):
    counts = pd.DataFrame(COUNTS, columns=pd.Index(columns))
    with pytest.raises(ValueError, match="the classes are 'yes', 'no'"):
        me.LogisticRegression().fit_counts(DOSES, counts, classes=["yes", "no"])
    model = me.LogisticRegression().fit_counts(DOSES, counts, classes=["no", "yes"])
    assert_allclose(model.predict_proba([[0]]), [[0.9, 0.1]], 1e-6)


def test_an_offset_is_not_turned_round_by_sorted_codes(rows):
    def held_out(y):
        options = {"method": "predict_proba", "params": {"offset": "shift"}, "cv": [(every, every)]}
        return cross_val_predict(me.LogisticRegression(), rows[["x", "shift"]], y, **options)

    every = np.arange(len(rows))
    assert_allclose(held_out(pd.Categorical.from_codes(rows.y, ["a", "b"])), held_out(rows.y))
    with pytest.raises(ValueError, match="turn the offset round"):
        held_out(pd.Series(pd.Categorical.from_codes(rows.y, ["control", "case"])))


def test_a_selector_has_no_place_for_a_named_column(rows):
    with pytest.raises(ValueError, match="'shift' would have none"):
        SelectFromModel(me.LogisticRegression()).fit(rows[["shift", "x"]], rows.y, offset="shift")


def test_a_signed_measurement_is_no_code(rows):
    with pytest.raises(ValueError, match="measurement"):
        me.LogisticRegression().fit(rows[["x"]], np.arange(len(rows)) % 60 - 30)


@pytest.mark.parametrize("term", ["ok", "I(ok == True)"])
def test_a_rare_false_that_separates_is_named(rows, term):
    rows["ok"] = ~rows.index.isin(rows.index[rows.y == 0][:3])
    with pytest.warns(me.SeparationWarning):
        assert me.logit(f"y ~ x + {term}", rows).separation_.levels == [f"{term}[False]"]
    with pytest.warns(me.SeparationWarning):
        assert not me.logit(f"y ~ x + {term}", rows.assign(ok=~rows.ok)).separation_.levels


@pytest.mark.parametrize("wrap", [OneVsRestClassifier, lambda own: VotingClassifier([("a", own)])])
def test_a_bound_is_not_turned_round_by_sorted_codes(rows, wrap):
    model = wrap(me.LogisticRegression(bounds=(0, None)))
    with pytest.raises(ValueError, match="turn a bound or prior_mean round"):
        model.fit(rows[["x"]], pd.Series(pd.Categorical.from_codes(rows.y, ["control", "case"])))
    assert model.fit(rows[["x"]], rows.y).estimators_[0].coef_[0, 0] > 0
