"""Feature functions whose values depend on more than a row and a label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(1, 1, 90), "g": RNG.choice(list("abc"), 90)})
Y = RNG.logistic(size=90) < ROWS.x - 1


def test_a_function_may_fill_one_buffer_for_every_label():
    buffer = np.empty((len(ROWS), 1))
    model = me.ConditionalMaxEnt(lambda X, label: np.multiply(X, label, out=buffer))
    X = ROWS[["x"]].to_numpy()
    wanted = me.LogisticRegression(fit_intercept=False).fit(X, Y)
    assert_allclose(model.fit(X, Y).beta_, wanted.beta_, rtol=1e-6)
