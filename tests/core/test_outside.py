"""SciPy and cvxpy do the solving themselves, or the fit raises."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import maxent as me
from tests.problems import DIE, assert_solved_by, draw_labels, identity, labelled, solve_matrix

OUTSIDE = ["scipy", "cvxpy"]
MEAN = me.Moment(identity, 4.5)


@pytest.mark.parametrize("solver", OUTSIDE)
@pytest.mark.parametrize(
    ("classes", "penalty"), [(2, {}), (2, {"l1": 1.0}), (3, {}), (3, {"l2": 1.0})]
)
def test_weights_that_span_many_orders_of_magnitude(solver, classes, penalty):
    for seed in range(3):
        X, y = labelled(400, 5, classes, seed)
        weights = np.random.default_rng(seed).lognormal(0, 2 + seed, 400)
        model = me.LogisticRegression(solver=solver, **penalty).fit(X, y, sample_weight=weights)
        newton = me.LogisticRegression(**penalty).fit(X, y, sample_weight=weights)
        assert_solved_by(model.report_, solver)
        assert_allclose(model.predict_proba(X), newton.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("solver", OUTSIDE)
def test_uneven_weights_with_an_offset_and_with_choices(solver):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2))
    weights = rng.lognormal(0, 3, 300)
    offset = rng.normal(-20, 5, 300)
    y = rng.logistic(size=300) < X[:, 0] + offset + 20
    model = me.LogisticRegression(solver=solver).fit(X, y, sample_weight=weights, offset=offset)
    assert_solved_by(model.report_, solver)

    chosen = np.eye(3)[draw_labels(rng, X[:, 0].reshape(100, 3))].ravel()
    trips = pd.DataFrame({"y": chosen, "a": X[:, 0], "b": X[:, 1], "trip": np.arange(300) // 3})
    by_row = weights[:100].repeat(3)
    model = me.conditional_logit("y ~ a + b", trips, group="trip", weights=by_row, solver=solver)
    assert_solved_by(model.report_, solver)


@pytest.mark.parametrize("solver", OUTSIDE)
def test_a_prior_that_spans_many_orders_of_magnitude(solver):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features = rng.standard_normal((200, 3))
        targets = rng.dirichlet(np.full(200, 0.05)) @ features
        fitted = solve_matrix(features, targets, rng.lognormal(0, 15, 200), solver)
        assert_solved_by(fitted.report, solver)


def test_a_failure_of_cvxpy_is_an_error(monkeypatch):
    def stall(*arguments, **options):
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "solve", stall)
    with pytest.raises(me.ConvergenceError, match="solver='cvxpy' did not solve"):
        me.solve(DIE, MEAN, solver="cvxpy")


def test_a_failure_of_scipy_is_an_error(monkeypatch):
    def stall(objective, start, **options):
        return optimize.OptimizeResult(x=start, nit=1)

    monkeypatch.setattr(optimize, "minimize", stall)
    with pytest.raises(me.ConvergenceError, match="solver='scipy' did not solve"):
        me.solve(DIE, MEAN, solver="scipy")


def test_newton_does_not_make_up_for_too_few_steps():
    X, y = labelled(300, 5, signal=8)
    with pytest.raises(me.ConvergenceError, match=r"did not solve.*max_iter"):
        me.LogisticRegression(solver="scipy", l2=0.01, max_iter=1).fit(X, y)
