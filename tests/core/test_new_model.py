"""The manual's new model is one cumulant, and gets all that the core offers."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import maxent as me
from tests.test_docs import CODE, ROOT

SIZE = 2.5
N = 400


@pytest.fixture(scope="module")
def fit():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Adding a model")[1]
    names = {}
    for code, _ in CODE.findall(section)[:2]:
        exec(code, names)
    with dask.config.set(scheduler="synchronous"):
        yield lambda X, y, **options: names["negative_binomial"](X, y, SIZE, **options)


def counts():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 3)) * [1, 20, 1] + [0, 100, 0]
    mean = np.exp(X @ [0.6, 0.01, 0] - 0.5)
    return X, rng.negative_binomial(SIZE, SIZE / (SIZE + mean))


def peer(X, y):
    return sm.GLM(y, sm.add_constant(X), sm.families.NegativeBinomial(alpha=1 / SIZE))


def by_town():
    X, y = counts()
    return pd.DataFrame({"x": X[:, 0], "town": np.resize(["a", "b", "c"], N), "y": y})


@pytest.mark.parametrize("solver", ["newton", "scipy", "cvxpy"])
def test_each_solver_finds_the_maximum_likelihood(fit, solver):
    X, y = counts()
    report = fit(X, y, solver=solver)
    assert report.solver == solver
    assert_allclose(report.beta, peer(X, y).fit(tol=1e-13).params, rtol=1e-6)


@pytest.mark.parametrize("solver", ["newton", "scipy", "cvxpy"])
@pytest.mark.parametrize(("l2", "l1"), [(30.0, 0.0), (0.0, 40.0), (30.0, 40.0)])
def test_penalised_fits_are_stationary(fit, solver, l2, l1):
    X, y = counts()
    beta = fit(X, y, l2=l2, l1=l1, solver=solver).beta
    score = peer(X, y).score(beta) - 2 * l2 * np.r_[0, beta[1:]]
    is_zero = beta == 0
    assert is_zero.tolist() == [False, False, False, l1 > 0]
    assert_allclose(score[~is_zero], (l1 * np.r_[0, np.sign(beta[1:])])[~is_zero], atol=1e-3)
    assert (np.abs(score[is_zero]) < l1).all()


def test_the_report_has_the_moments_and_names_a_repeated_column(fit):
    X, y = counts()
    report = fit(np.column_stack([X, 2 * X[:, 0]]), y)
    assert list(report.table.index) == ["Intercept", "x0", "x1", "x2", "x3"]
    assert report.redundant == ["x3"]
    assert_allclose(report.beta[:4], peer(X, y).fit(tol=1e-13).params, rtol=1e-6)
    assert_allclose(report.target[:4], y @ sm.add_constant(X) / N)
    assert_allclose(report.achieved, report.target, rtol=1e-6)


@pytest.mark.parametrize("hold", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3)])
def test_a_level_of_zeros_is_named_until_it_is_penalised(fit, hold):
    frame = by_town()
    frame.loc[frame.town == "c", "y"] = 0
    with pytest.raises(me.SeparationError, match=r"the terms town\[T.c\], so"):
        fit(hold(frame), "y")
    beta = fit(hold(frame), "y", l2=1.0).beta
    X = np.column_stack([frame.x, frame.town == "b", frame.town == "c"])
    assert_allclose(peer(X, frame.y.to_numpy()).score(beta), 2 * np.r_[0, beta[1:]], atol=1e-4)


def test_dask_arrays_give_the_same_fit(fit):
    X, y = counts()
    report = fit(da.from_array(X, ((150, 0, 250), 3)), da.from_array(y, 70))
    assert_allclose(report.beta, peer(X, y).fit(tol=1e-13).params, rtol=1e-6)


def test_a_bad_outcome_is_refused(fit):
    X, y = counts()
    with pytest.raises(ValueError, match="y is NaN at position 3"):
        fit(X, np.where(np.arange(N) == 3, np.nan, y))
    with pytest.raises(ValueError, match="one per row"):
        fit(X, y[1:])
