"""The assertions on fits to counts, and on fits that maximise something else."""

import numpy as np
import pandas as pd
import pytest

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_likelihood

TRIAL = pd.DataFrame({"x": [1, 2, 4, 8], "dead": [0, 5, 9, 14], "alive": [18, 15, 11, 6]})
each_check = pytest.mark.parametrize("check", [assert_equation_4, assert_maximum_likelihood])


@each_check
def test_counts_are_read_by_class(check):
    model = me.LogisticRegression(formula="x").fit_counts(TRIAL[["x"]], TRIAL[["dead", "alive"]])
    check(model, TRIAL, TRIAL[["dead", "alive"]])
    check(model, TRIAL, TRIAL[["alive", "dead"]])
    with pytest.raises(AssertionError):
        check(model, TRIAL, TRIAL[["alive", "dead"]].assign(dead=[1, 5, 9, 14]))
    with pytest.raises(ValueError, match="the model's classes are"):
        check(model, TRIAL, TRIAL[["dead", "alive"]].to_numpy())


@each_check
def test_weighted_soft_labels_of_three_classes(check):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2))
    shares = rng.dirichlet([1, 1, 1], 30)
    weights = rng.uniform(1, 3, 30)
    model = me.LogisticRegression(l2=1).fit_counts(X, shares * weights[:, None])
    check(model, X, shares, sample_weight=weights, l2=1)


@each_check
@pytest.mark.parametrize("setting", [{"firth": True}, {"class_weight": "balanced"}])
def test_a_failure_names_the_setting_that_explains_it(check, setting):
    X, y = np.arange(7.0)[:, None], [0, 0, 1, 0, 0, 1, 0]
    with pytest.raises(AssertionError, match=min(setting)):
        check(me.LogisticRegression(**setting).fit(X, y), X, y)
