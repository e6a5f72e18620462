"""A model with a formula is checked on its own terms, and on the rows that it kept."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_likelihood


@pytest.mark.parametrize("terms", ["x + z", "np.exp(x) + z.fillna(0)", "x"])
def test_the_training_frame_passes_and_other_rows_fail(terms):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "z"])
    rows["y"] = 1.0 * (rows.x > rng.logistic(size=200))
    rows["w"] = rng.uniform(1, 2, 200)
    rows = rows.mask(rng.random(rows.shape) < 0.05)
    model = me.logit(f"y ~ {terms}", rows, weights="w", missing="drop")
    for check in assert_equation_4, assert_maximum_likelihood:
        check(model, rows, "y")
        with pytest.raises(AssertionError):
            check(model, rows[:100], "y")


def test_a_formula_is_seen_inside_a_pipeline_or_a_search():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "z"])
    y = X.x > rng.logistic(size=200)
    model = me.LogisticRegression(formula="x + I(z**2)")
    scaled = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    for outer in make_pipeline(model), scaled, GridSearchCV(model, {"l2": [0]}):
        assert_equation_4(outer.fit(X, y), X, y)
        with pytest.raises(AssertionError):
            assert_equation_4(outer, X[:100], y[:100])
