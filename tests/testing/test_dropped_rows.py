"""A model that left out rows with gaps is checked on the others."""

import numpy as np
import pandas as pd
import pytest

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
