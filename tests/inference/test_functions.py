"""What `estimate` and `test` take as a function of the model."""

import pickle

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


MODELS = {"fit": MODEL}
PREDICT = MODEL.predict_proba


@pytest.mark.parametrize("member", ["estimate", "test"])
@pytest.mark.parametrize(
    ("fitted", "function"),
    [
        (MODEL, lambda m: m.predict_proba(X[:1])[0, 1] / MODEL.predict_proba(X[1:2])[0, 1]),
        (MODEL, lambda m: m.coef_[0, 0] + MODELS["fit"].intercept_[0]),
        (MODEL, lambda m: [m.coef_[0, 0], PREDICT(X)[0, 1]]),
        (DIE, lambda d: d.std() / DIE.mean()),
        (DIE, lambda d: d.pmf(1) - DIE.probabilities[5]),
    ],
)
def test_a_function_that_reads_the_fit_beside_its_argument_is_refused(fitted, function, member):
    kind = type(fitted)
    with pytest.raises(ValueError, match="reads the fitted model itself"):
        getattr(fitted.summary(), member)(function)
    assert type(fitted) is kind


def test_so_it_is_for_a_density_and_a_sampled_fit():
    density = me.solve(me.Interval(0, np.inf), me.Moment.from_samples(np.abs, [1, 2, 4, 9]))
    with pytest.raises(ValueError, match="reads the fitted model itself"):
        density.summary().estimate(lambda d: d.ppf(0.9) - density.median())
    spins = me.ising(np.random.default_rng(0).integers(2, size=(200, 3)), method="sampled", rng=0)
    with pytest.raises(ValueError, match="reads the fitted model itself"):
        spins.summary().estimate(lambda d: d.beta[0] - spins.beta[1])


def test_what_does_not_move_with_the_coefficients_may_be_read_from_the_fit():
    def slope(m):
        assert type(pickle.loads(pickle.dumps(MODEL))) is me.LogisticRegression
        return m.coef_[0, MODEL.terms_.index("x0")] + 0 * MODEL.loglik_ * len(MODEL.classes_)

    summary = MODEL.summary()
    assert summary.estimate(slope).se[0] == pytest.approx(summary.table.se["x0"])


def test_a_model_that_was_fitted_again_is_another_model():
    model = me.LogisticRegression().fit(X, X[:, 0] + np.cos(np.arange(200)) > 0)
    summary = model.summary()
    model.fit(X, np.arange(200) % 2)
    gap = summary.estimate(lambda m: m.coef_[0, 0] - model.coef_[0, 0])
    assert gap.se[0] == pytest.approx(summary.table.se["x0"])
