"""Targets that were measured with a covariance, on every support."""

from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import maxent as me
from maxent.testing import assert_maximum_entropy

RNG = np.random.default_rng(0)
R = RNG.normal(size=(60, 3))
FRAME = pd.DataFrame(R, columns=list("abc"))
TARGET = np.array([0.4, -0.3, 0.2])
COV = np.array([[0.09, 0.05, -0.02], [0.05, 0.04, 0], [-0.02, 0, 0.16]])


def powers(x):
    return np.c_[x, x**2, x**3]


def decorrelated(r, target, cov):
    """The same measurements as independent ones, of other features."""
    whitening = np.linalg.inv(np.linalg.cholesky(cov))
    return me.Moment(lambda x: np.asarray(r(x)) @ whitening.T, whitening @ target, sigma=1)


def misfit(report, cov):
    miss = report.achieved - report.target
    return miss @ np.linalg.solve(cov, miss)


@pytest.mark.parametrize(
    ("support", "r", "prior", "solver"),
    [
        *((me.Finite(R), lambda x: x, None, solver) for solver in ("newton", "scipy", "cvxpy")),
        *((me.Interval(-1, 2), powers, None, solver) for solver in ("newton", "scipy", "cvxpy")),
        (me.Integers(0, 40), lambda k: powers(1 / (1 + k)), stats.poisson(3), "newton"),
        (me.Box([(-1, 1), (-1, 2)]), lambda x: np.c_[x, x.prod(axis=1)], None, "newton"),
    ],
)
def test_a_covariance_is_independent_errors_of_other_features(support, r, prior, solver):
    fitted = me.solve(support, me.Moment(r, TARGET, cov=COV), prior=prior, solver=solver)
    same = me.solve(support, decorrelated(r, TARGET, COV), prior=prior)
    assert_allclose(np.linalg.cholesky(COV).T @ fitted.beta, same.beta, atol=1e-6)
    assert_allclose([fitted.report.chi2, same.report.chi2], misfit(fitted.report, COV), rtol=1e-6)


def test_a_normal_prior_has_the_textbook_answer():
    cov = COV[:2, :2]
    plane = me.Box([(-np.inf, np.inf)] * 2)
    prior = stats.multivariate_normal(np.zeros(2))
    fitted = me.solve(plane, me.Moment(lambda x: x, TARGET[:2], cov=cov), prior=prior)
    assert_allclose(fitted.beta, np.linalg.solve(np.eye(2) + cov, TARGET[:2]), rtol=1e-6)


@pytest.mark.parametrize("length", [4, 400])
def test_a_chain_on_a_junction_tree(length):
    names = [f"s{j}" for j in range(length)]
    links = [
        me.Moment(np.multiply, 0.1, over=names[j : j + 2], sigma=0.1) for j in range(length - 1)
    ]
    given = me.Moment(names[1], upper=0.2, given=lambda s: s > 0, over=names[0])
    constraints = [given, me.Moment(names[:3], TARGET, cov=COV), *links]
    report = me.solve(me.Product(dict.fromkeys(names, (-1, 1))), constraints).report
    assert_allclose(report.achieved[1:4] + COV @ report.beta[1:4], TARGET, atol=1e-7)
    assert_allclose(report.chi2, (report.target - report.achieved)[1:] @ report.beta[1:], 1e-6)


@pytest.mark.parametrize("options", [{}, {"within": [0.1, 0, 0.5]}])
def test_it_mixes_with_other_kinds_of_target(options):
    exact = np.pad(COV, (1, 0))
    constraints = [
        me.Moment("a", 0.5, within=0.05, given=lambda f: f.b > 0),
        me.Moment(lambda f: np.c_[f.a**2, f], [1.2, *TARGET], cov=sparse.csr_array(exact)),
        me.Moment(lambda f: f**2, 1 + TARGET, cov=COV, **options),
    ]
    support = me.Finite(FRAME)
    fitted = me.solve(support, constraints)
    assert_maximum_entropy(fitted, support, constraints)
    assert_allclose(fitted.report.achieved[1], 1.2)
    constraints[2] = me.Moment(lambda f: f**2, 1 + TARGET, sigma=COV.diagonal() ** 0.5, **options)
    with pytest.raises(AssertionError):
        assert_maximum_entropy(fitted, support, constraints)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_target_far_out_of_reach_drags_a_correlated_one(is_listed):
    """With a at its end, b is measured as its target less the regression on a's miss."""
    cov = 1e-18 * np.array([[1, 0.5], [0.5, 1]])
    cells = pd.DataFrame(product([0, 1], [0, 1, 2]), columns=["a", "b"])
    support = me.Finite(cells) if is_listed else me.Product({"a": [0, 1], "b": [0, 1, 2]})
    fitted = me.solve(support, me.Moment(["a", "b"], [2, 1.2], cov=cov))
    assert_allclose(fitted.report.achieved, [1, 0.7], atol=1e-7)
    assert_allclose(fitted.report.chi2, 1e18, rtol=1e-6)


@pytest.mark.parametrize("bounds", [None, (0.7, 1.4)])
def test_reweighting_takes_it_into_weights_and_errors(bounds):
    moments = me.Moment(list("abc"), TARGET, cov=COV), decorrelated(lambda f: f, TARGET, COV)
    weighted, same = (me.reweight(FRAME, constraints=one, bounds=bounds) for one in moments)
    assert_allclose(weighted.weights, same.weights, rtol=1e-6)
    assert_allclose(weighted.report.chi2, misfit(weighted.report, COV), rtol=1e-6)
    assert_allclose(weighted.mean(np.exp(R[:, 0])).se, same.mean(np.exp(R[:, 0])).se, rtol=1e-5)


def test_exact_targets_have_no_misfit():
    target = special.softmax(R[:, 0]) @ R
    assert me.solve(me.Finite(R), me.Moment(R, target)).report.chi2 == 0
    faint = me.Marginal(None, {"a": 1, "b": 1e-30, "c": 2})
    assert me.solve(me.Finite(list("abc")), faint).report.chi2 == 0


def test_one_variance_is_a_sigma():
    for cov in 0.04, [0.04], [[0.04]], {"a": 0.04}, pd.DataFrame({"a": [0.04]}, ["a"]):
        fitted = me.solve(me.Finite(FRAME), me.Moment("a", 1, cov=cov))
        assert_allclose(fitted.report.table["sigma"], 0.2)


@pytest.mark.parametrize(
    ("cov", "message"),
    [
        (np.triu(COV), "not symmetric: it has 0.05 for 'a' and 'b', but 0 the other"),
        (np.diag([1, -1, 1]), "not positive definite: 'b' has a negative variance"),
        ([[1, 0, 2], [0, 1, 0], [2, 0, 1]], "'a' and 'c' have a correlation beyond"),
        ([[0, 0, 0.1], [0, 1, 0], [0.1, 0, 1]], "'a' and 'c' have a correlation beyond"),
        (1.9 * np.eye(3) - 0.9, "combination of 'a', 'b'.* 'c' a negative variance"),
        ([[1, 0, 0], [0, 1, -1], [0, -1, 1]], "singular.* combination of 'b'.* 'c' no error"),
        (np.diag([1, np.nan, 1]), "NaN for 'b' and 'b'"),
        (np.eye(2), r"shape \(2, 2\)"),
        ([1, 2, 3], "as sigma="),
        (0.1, "as sigma="),
        (pd.DataFrame(COV, list("abd"), list("abc")), "no value for 'c'"),
    ],
)
def test_a_bad_covariance_is_named(cov, message):
    with pytest.raises(ValueError, match=f"The cov of .*{message}"):
        me.solve(me.Finite(FRAME), me.Moment(list("abc"), TARGET, cov=cov))


def test_options_that_clash_with_it():
    with pytest.raises(ValueError, match="not both"):
        me.Moment(R, TARGET, cov=COV, sigma=1)
    with pytest.raises(ValueError, match="cov= cannot go with given="):
        me.Moment(R, TARGET, cov=COV, given=R[:, 0] > 0)


@pytest.mark.parametrize("seed", range(15))
def test_with_bounds_and_a_prior_it_solves_the_primal(seed):
    rng = np.random.default_rng(seed)
    measured, bounded = rng.normal(size=(2, 20, 3))
    prior, truth = rng.dirichlet(np.full(20, 3), 2)
    root = rng.normal(0, 0.1, (3, 6))
    cov = root @ root.T
    target = truth @ measured + root @ rng.normal(size=6)
    lower = truth @ bounded - rng.uniform(0, 0.1, 3)
    upper = lower + np.array([0.1, 0.2, 10])
    p = cp.Variable(20)
    chi2 = cp.sum_squares(np.linalg.inv(np.linalg.cholesky(cov)) @ (measured.T @ p - target))
    limits = [cp.sum(p) == 1, bounded.T @ p >= lower, bounded.T @ p <= upper]
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, prior)) + chi2 / 2), limits).solve("CLARABEL")
    moments = [me.Moment(measured, target, cov=cov), me.Moment(bounded, lower=lower, upper=upper)]
    solver = ["newton", "scipy", "cvxpy"][seed % 3]
    fitted = me.solve(me.Finite(range(20)), moments, prior=prior, solver=solver)
    np.testing.assert_allclose(fitted.probabilities, p.value, atol=1e-4)
    assert fitted.report.chi2 == pytest.approx(chi2.value, abs=1e-3)
