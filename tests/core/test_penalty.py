"""Every part of the penalty, in every combination, against the dual written out for cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import maxent as me
from maxent.core.block import Block
from maxent.core.cumulants import Bernoulli, LogSumExp
from maxent.core.features import PerRow
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solvers import candidates, newton
from maxent.core.standardise import Declared, standardise
from maxent.linalg import InMemory, parallel, wrap
from tests.problems import SOLVERS, rngs

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def logit(X, y, solver="newton", **penalty):
    block = Block(PerRow(wrap(X)), np.full(len(y), 1 / len(y)), np.asarray(y, int))
    with parallel():
        dual = standardise(InMemory(block), Bernoulli(), has_intercept=True)
        penalty = dual.units.regularisation(**{"l2": 0.0, "l1": 0.0} | penalty, total_weight=len(y))
        names = ["Intercept", *(f"x{j}" for j in range(X.shape[1]))]
        return fit(Problem(dual, penalty, names=names), Options(solver))


def solved(objective, constraints=()):
    programme = cp.Problem(cp.Minimize(objective), list(constraints))
    return programme.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, max_step_fraction=0.8)


@pytest.mark.parametrize("route", [*SOLVERS, "diagonal", "working sets"])
@given(rng=rngs, size=st.integers(1, 7))
def test_bounds_with_a_lasso_and_a_centre(route, rng, size):
    X = rng.standard_normal((150, size)) @ rng.normal(0, 1, (size, size)) + rng.normal(
        size=(150, size)
    )
    y = rng.logistic(size=150) < X @ rng.normal(0, 0.3, size)
    l2, l1 = rng.choice([0, 0, 3, 20], (2, size))
    centre = rng.normal(size=size) * rng.integers(2, size=size)
    ends = [-np.inf, -np.inf, -0.7, -0.1, 0, 0, 0.1, 0.6, np.inf, np.inf]
    low, high = np.sort([rng.choice(ends[:-2], size), rng.choice(ends[2:], size)], axis=0)
    with pytest.MonkeyPatch.context() as patch:
        if route == "diagonal":
            patch.setattr(candidates, "DENSE_LIMIT", 0)
        if route == "working sets":
            patch.setattr(newton, "WORKING_SET", 0)
        solver = route if route in SOLVERS else "newton"
        solution = logit(X, y, solver, l2=l2, l1=l1, centre=centre, bounds=(low, high))
    ours = solution.coefficients[0, 1:]
    assert ((low <= ours) & (ours <= high)).all()

    b, intercept = cp.Variable(size, bounds=[low, high]), cp.Variable()
    scores = X @ b + intercept
    loss = cp.sum(cp.logistic(scores)) - y @ scores + l2 @ cp.square(b - centre) + l1 @ cp.abs(b)
    assert solution.point.value * 150 == pytest.approx(solved(loss), rel=1e-8)
    assert_allclose(ours, b.value, atol=1e-4)
    for kink in low, high, np.where(l1 > 0, 0, np.nan):
        assert (ours == kink)[np.abs(b.value - kink) < 1e-9].all()


@pytest.mark.parametrize("solver", SOLVERS)
@given(rng=rngs)
def test_correlated_noise_beside_exact_and_bounded_targets(solver, rng):
    r = rng.standard_normal((40, 6)) * 10.0 ** rng.integers(-2, 3, 6)
    target = special.softmax(r / r.std(axis=0) @ rng.normal(0, 0.4, 6)) @ r
    root = rng.normal(0, 0.2, (4, 6)) * r.std(axis=0)[2:, None]
    cov = np.pad(root @ root.T, (2, 0))
    sigma = np.sqrt(cov.diagonal())
    correlation = cov / np.maximum(np.outer(sigma, sigma), 1e-300)
    upper = np.where(np.arange(6) == 1, np.inf, target)
    block = Block(PerRow(wrap(r)), np.full(40, 1 / 40), offset=np.zeros(40))
    with parallel():
        dual = standardise(
            InMemory(block), LogSumExp(), declared=Declared(target, upper, sigma > 0)
        )
        penalty = dual.units.loosening(target, upper, sigma, correlation)
        report = fit(Problem(dual, penalty), Options(solver, 1e-10)).report
    p = special.softmax(r @ report.beta)
    assert_allclose(report.achieved, p @ r, rtol=1e-7)
    misses = (p @ r - target + cov @ report.beta) / r.std(axis=0)
    assert_allclose(np.delete(misses, 1), 0, atol=1e-9)
    assert min(report.beta[1], misses[1]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("edge", [0, 0.5, -0.5])
def test_a_bound_prevents_a_separation_only_from_its_own_side(edge):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=80), np.arange(80) < 6])
    y = (rng.random(80) < 0.5) | (X[:, 1] > 0)
    free = np.full(2, np.inf)
    capped = logit(X, y, bounds=(-free, np.array([np.inf, edge])))
    assert capped.coefficients[0, 2] == edge
    with pytest.raises(me.SeparationError, match="the terms x1,"):
        logit(X, y, bounds=(np.array([-np.inf, edge]), free))


@pytest.mark.parametrize("edge", [0, 3.0])
@pytest.mark.parametrize("twin", ["column", "intercept"])
def test_a_bounded_column_that_repeats_another_changes_no_probability(edge, twin):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = rng.logistic(size=80) < -x
    X = np.column_stack([x, x if twin == "column" else np.full(80, 2.0)])
    solution = logit(X, y, bounds=(np.array([-np.inf, edge]), np.full(2, np.inf)))
    assert solution.coefficients[0, 2] >= edge
    assert solution.point.loss == pytest.approx(logit(X[:, :1], y).point.loss, abs=1e-12)
