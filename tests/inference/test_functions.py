"""What `estimate` and `test` take as a function of the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent as me

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
MODEL = me.LogisticRegression().fit(X, rng.logistic(size=200) < X[:, 0])
DIE = me.solve(me.Finite(range(1, 7)), me.Moment.from_samples(np.abs, rng.integers(1, 7, 50)))


@pytest.mark.parametrize("member", ["estimate", "test"])
def test_a_function_that_reads_the_fit_and_not_its_argument_is_refused(member):
    with pytest.raises(ValueError, match="does not use its argument"):
        getattr(MODEL.summary(), member)(lambda m: MODEL.coef_[0])
    with pytest.raises(ValueError, match="does not use its argument"):
        getattr(DIE.summary(), member)(lambda d: DIE.mean())


def test_a_true_constant_has_an_error_of_zero():
    assert DIE.summary().estimate(lambda d: d.pmf(9))["se"].tolist() == [0]


def test_numbers_and_arrays_may_be_returned_together():
    summary = MODEL.summary()
    found = summary.estimate(lambda m: (m.intercept_[0], m.coef_[0]))
    assert_allclose(found[["estimate", "se"]], summary.table[["coef", "se"]], rtol=1e-6)
    named = summary.estimate(lambda m: {"level": m.intercept_, "slopes": m.coef_[0]})
    assert named.index.tolist() == [("level", 0), ("slopes", 0), ("slopes", 1)]
    assert_allclose(named, found)


def test_the_copies_say_that_they_have_no_summary():
    with pytest.raises(ValueError, match="copies that estimate and test"):
        MODEL.summary().estimate(lambda m: m.summary().table["coef"])
