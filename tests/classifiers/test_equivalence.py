"""Conditional maximum entropy is maximum likelihood."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special
from sklearn import linear_model

import maxent as me
from maxent.core import merging, sampling
from maxent.core.cost import Cost
from maxent.core.solvers import candidates, newton
from maxent.testing import (
    assert_equation_4,
    assert_maximum_likelihood,
    classification_problems,
    equation_4,
)
from tests.problems import SOLVERS, draw_labels, labelled, rngs

JUDGES = [assert_equation_4, assert_maximum_likelihood]
problems = classification_problems(max_classes=5)
ridges, lassos = st.sampled_from([0, 0, 0.01, 0.5, 30]), st.sampled_from([0, 0, 0.2, 3])


def random_weights(rng, n):
    return None if rng.random() < 0.3 else rng.lognormal(size=n) * 10 ** rng.uniform(-1, 2)


@given(problems, rngs, ridges, lassos, st.booleans())
def test_fit_satisfies_equation_4_and_maximises_the_likelihood(problem, rng, l2, l1, intercept):
    X, y = problem
    weights, options = random_weights(rng, len(y)), {"l2": l2, "l1": l1, "fit_intercept": intercept}
    model = me.LogisticRegression(**options).fit(X, y, weights)
    for judge in JUDGES:
        judge(model, X, y, sample_weight=weights, **options)


@given(problems, rngs, ridges)
def test_equation_4_written_out(problem, rng, l2):
    X, y = problem
    weights = rng.random(len(y)) + 0.1
    model = me.LogisticRegression(l2=l2).fit(X, y, weights)
    design, k = np.column_stack([np.ones(len(y)), X]) * weights[:, None], len(model.classes_)
    b = np.column_stack([np.zeros(len(model.coef_)), model.coef_])
    left = model.predict_proba(X).T @ design + 2 * l2 * (np.vstack([-b, b]) if k == 2 else b)
    right = np.eye(k)[y].T @ design
    assert_allclose(left, right, rtol=1e-7, atol=1e-7)
    table = equation_4(model, X, y, l2=l2, sample_weight=weights)
    assert_allclose(table["left"], left.ravel(), rtol=1e-7, atol=1e-7)
    assert_allclose(table["right"], right.ravel())
    report = model.report_.table * weights.sum()
    assert_allclose(report["target"], right[k == 2 :].ravel())
    assert_allclose(
        report["achieved"],
        (left - table["penalty"].to_numpy().reshape(k, -1))[k == 2 :].ravel(),
        rtol=1e-7,
        atol=1e-7,
    )


# Its line search gives up when it starts at the optimum.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(problems, ridges)
def test_fit_matches_scikit_learn(problem, l2):
    X, y = problem[0] / problem[0].std(axis=0), problem[1]
    theirs = linear_model.LogisticRegression(
        C=1 / (2 * l2) if l2 else np.inf, solver="newton-cholesky", tol=1e-11
    ).fit(X, y)
    ours = me.LogisticRegression(l2=l2).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    if l2:
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@given(problems, rngs)
def test_fit_solves_the_primal_problem(problem, rng):
    X, y = problem
    weights, observed = rng.random(len(y)) + 0.1, np.eye(y.max() + 1)[y]
    design = linalg.orth(np.column_stack([np.ones(len(y)), X])) * weights[:, None]
    p = cp.Variable(observed.shape)
    constraints = [cp.sum(p, axis=1) == 1, design.T @ (p - observed)[:, 1:] == 0]
    primal = cp.Problem(cp.Maximize(cp.sum(weights @ cp.entr(p))), constraints)
    primal.solve(cp.CLARABEL)
    model = me.LogisticRegression().fit(X, y, weights)
    assert_allclose(model.predict_proba(X), p.value, atol=5e-4)
    assert -model.loglik_ == pytest.approx(primal.value, rel=1e-6)


@given(problems, rngs)
def test_no_other_feasible_model_has_more_entropy(problem, rng):
    X, y = problem
    p = me.LogisticRegression().fit(X, y).predict_proba(X)
    design = np.column_stack([np.ones(len(y)), X])
    change = linalg.null_space(design.T) @ rng.standard_normal(
        (len(y) - design.shape[1], p.shape[1])
    )
    change -= change.mean(axis=1, keepdims=True)
    for rival in (
        p + change * rng.uniform(0.1, 1) / np.abs(change / p).max(),
        (p + np.eye(p.shape[1])[y]) / 2,
    ):
        assert_allclose(rival.T @ design, p.T @ design, rtol=1e-6, atol=1e-6)
        assert special.entr(rival).sum() < special.entr(p).sum()


@pytest.mark.parametrize("solver", SOLVERS[1:])
@given(problem=problems, rng=rngs, l2=ridges, l1=lassos)
def test_each_solver_gets_close_alone_and_then_agrees(solver, problem, rng, l2, l1):
    X, y = problem
    weights, offset = rng.random(len(y)) + 0.1, rng.standard_normal((len(y), y.max() + 1))
    newton, other = (
        me.LogisticRegression(l2, l1, solver=s).fit(X, y, weights, offset)
        for s in ("newton", solver)
    )
    assert other.report_.solver == solver
    assert other.report_.handover_residual < 1e-4
    assert_allclose(other.predict_proba(X, offset), newton.predict_proba(X, offset), atol=1e-7)
    assert_equation_4(other, X, y, l2=l2, l1=l1, sample_weight=weights, offset=offset)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@given(problem=problems)
def test_logistic_regression_is_conditional_maxent(container, problem):
    X, y = problem
    classes, design = np.unique(y), np.column_stack([np.ones(len(y)), X])

    def features(rows, label):
        return container(np.kron(classes[1:] == label, np.column_stack([np.ones(len(rows)), rows])))

    logistic, targets = (
        me.LogisticRegression().fit(X, y),
        (np.eye(len(classes))[y].T @ design)[1:] / len(y),
    )
    general = me.ConditionalMaxEnt(features)
    for fit in lambda: general.fit(X, y), lambda: general.fit_moments(X, targets.ravel(), classes):
        assert_allclose(
            fit().beta_, logistic.reference_form().to_numpy().ravel(), rtol=1e-6, atol=1e-8
        )
        assert general.loglik_ == pytest.approx(logistic.loglik_)
        for judge in JUDGES:
            judge(general, X, y, features=features)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@given(problem=problems, l2=ridges, l1=lassos)
def test_its_own_features_give_logistic_regression(container, problem, l2, l1):
    X, y = container(problem[0]), problem[1]
    logistic = me.LogisticRegression(l2, l1, fit_intercept=False, tol=1e-10).fit(X, y)
    general = me.ConditionalMaxEnt(logistic.features, l2, l1, tol=1e-10).fit(X, y)
    assert_allclose(general.predict_proba(X), logistic.predict_proba(X), atol=1e-7)
    scores = [logistic.features(X, label) @ logistic.beta_ for label in logistic.classes_]
    assert_allclose(special.softmax(scores, axis=0).T, logistic.predict_proba(X), atol=1e-9)


@given(problems, rngs, ridges, lassos, st.booleans())
def test_equation_4_needs_no_labels(problem, rng, l2, l1, intercept):
    X, y = problem
    fitted = me.LogisticRegression(l2, l1, fit_intercept=intercept).fit(X, y)
    design = np.column_stack([np.ones(len(y)), X])[:, not intercept :]
    order = rng.permutation(y.max() + 1)
    right_side = (y == order[:, None]) @ design / len(y)
    by_class = pd.DataFrame(right_side, order, fitted.reference_form().columns)
    for targets in right_side, right_side[1:], by_class[:-1], fitted.report_.table["target"]:
        model = me.LogisticRegression(l2, l1, fit_intercept=intercept)
        model.fit_moments(X, targets, order)
        assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=1e-6)
        assert_allclose(model.report_.target, fitted.report_.target, rtol=1e-9, atol=1e-12)
        assert model.loglik_ == pytest.approx(fitted.loglik_, rel=1e-6)
        assert_equation_4(model, X, y, l2=l2, l1=l1, fit_intercept=intercept)


def test_a_right_side_that_no_labels_could_give_is_refused():
    X = np.arange(10.0)[:, None]
    model = me.LogisticRegression()
    with pytest.raises(me.InfeasibleError, match=r"'x0' add up to 9 .* its mean is 4\.5"):
        model.fit_moments(X, [[0.5, 4], [0.5, 5]], ["a", "b"])
    for shift in 0, 1e4:
        with pytest.raises(me.InfeasibleError) as caught:
            model.fit_moments(X + shift, [0.5, 3.6 + shift / 2], ["a", "b"])
        assert caught.value.constraints == ["b: Intercept", "b: x0"]
    with pytest.warns(me.SeparationWarning):
        model.fit_moments(X, [0.5, 3.5], ["a", "b"])
    with pytest.raises(ValueError, match="declared targets"):
        model.summary()


ROUTES = {
    "start from a pilot fit": [
        (sampling, "PILOT_PASS_TIME", 0),
        (sampling, "PILOT_ROWS_PER_COLUMN", 2),
        (sampling, "PILOT_ROWS_PER_PARAMETER", 1),
    ],
    "sampled Hessian": [
        (candidates, "NEWTON_PASS_TIME", 0),
        (Cost, "hessian", lambda *_, **__: 99),
        (candidates, "_structured", lambda *_: []),
    ],
    "identical rows merged": [(merging, "LEAST_ROWS", 0)],
    "working sets": [(newton, "WORKING_SET", 0)],
}


@given(st.sets(st.sampled_from(sorted(ROUTES)), min_size=1), rngs, ridges, st.integers(2, 4))
def test_equation_4_holds_on_the_tuned_routes(routes, rng, l2, classes):
    # Each route is opened to a small problem, and must show in the report that it was taken.
    patterns = rng.standard_normal((600, 12)) * 10.0 ** rng.integers(-1, 2, 12)
    is_merged = "identical rows merged" in routes
    X = patterns[rng.integers(600, size=12_000)] if is_merged else np.tile(patterns, (2, 1))
    X = X if is_merged else X * rng.uniform(0.9, 1.1, X.shape)
    y = draw_labels(rng, X[:, :2] / X[:, :2].std(axis=0) @ rng.normal(0, 0.5, (2, classes)))
    weights = rng.uniform(0.5, 2, len(y))
    options = {"l2": l2, "l1": 0.2 * len(y) if "working sets" in routes else 0}
    with pytest.MonkeyPatch.context() as patch:
        for change in (change for route in routes for change in ROUTES[route]):
            patch.setattr(*change)
        model = me.LogisticRegression(**options).fit(X, y, weights)
    assert routes <= set(model.report_.history)
    for judge in JUDGES:
        judge(model, X, y, sample_weight=weights, **options)


@pytest.mark.parametrize("judge", JUDGES)
@given(problem=problems, rng=rngs, l2=ridges)
def test_assertions_reject_a_nudged_model(judge, problem, rng, l2):
    X, y = problem
    model, column = me.LogisticRegression(l2=l2).fit(X, y), rng.integers(X.shape[1])
    model.coef_[0, column] += 1e-3 / X[:, column].std()
    with pytest.raises(AssertionError, match=r"Equation \(4\) fails for class|not the maximum"):
        judge(model, X, y, l2=l2)


@pytest.mark.parametrize("judge", JUDGES)
@given(problem=problems, memory=st.sampled_from([0.01, 0.999999, 1]))
def test_assertions_reject_a_model_that_memorises(judge, problem, memory):
    X, y = problem
    p = me.LogisticRegression().fit(X, y).predict_proba(X)
    memorised = memory * np.eye(p.shape[1])[y] + (1 - memory) * p
    assert equation_4(memorised, X, y)["residual"].abs().max() < 1e-7
    with pytest.raises(AssertionError, match=r"form of Equation \(3\)|not the maximum"):
        judge(memorised, X, y)


@given(classification_problems(separable=True))
def test_assertions_explain_separation(problem):
    X, y = problem
    with pytest.warns(me.SeparationWarning):
        model = me.LogisticRegression().fit(X, y)
    for judge in JUDGES:
        judge(model, X, y, l2=model.l2_)
        with pytest.raises(AssertionError, match=r"separated|ridge would explain"):
            judge(model, X, y)


def test_assertions_find_another_librarys_hidden_ridge():
    X, y = labelled(200, 3)
    lbfgs = linear_model.LogisticRegression(tol=1e-10).fit(X, y)
    with pytest.raises(AssertionError, match=r"ridge would explain it: try l2=0.5\."):
        assert_equation_4(lbfgs, X, y)
    liblinear = linear_model.LogisticRegression(solver="liblinear", tol=1e-10).fit(X + 3, y)
    with pytest.raises(AssertionError, match="penalize_intercept=True"):
        assert_equation_4(liblinear, X + 3, y, l2=0.5)
    for judge in JUDGES:
        judge(lbfgs, X, y, l2=0.5)
        judge(liblinear, X + 3, y, l2=0.5, penalize_intercept=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", [{"l2": 0.7}, {"l1": 0.7}, {"l2": 0.2, "l1": 0.3}])
def test_assertions_take_more_columns_than_rows(classes, penalty):
    X, y = labelled(15, 25, classes)
    for judge in JUDGES:
        judge(me.LogisticRegression(**penalty).fit(X, y), X, y, **penalty)


@given(rngs, ridges, lassos, st.booleans())
@example(np.random.default_rng(175424), 0, 0, False)
def test_assertions_are_right_about_columns_in_raw_units(rng, l2, l1, intercept):
    X, y = labelled(100, 3, rng.integers(2, 5), rng.integers(1000))
    X = (X + 1e6 * rng.integers(2, size=3)) * 2.0 ** rng.choice([-20, 0, 20], 3)
    options = {"l2": l2, "l1": l1, "fit_intercept": intercept}
    model = me.LogisticRegression(**options).fit(X, y)
    for judge in JUDGES:
        judge(model, X, y, **options)
    model.coef_[0, 0] += 1e-3 / np.abs(X[:, 0]).mean()
    for judge in JUDGES:
        with pytest.raises(AssertionError):
            judge(model, X, y, **options)
