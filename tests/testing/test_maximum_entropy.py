"""The judge of distributions passes right answers from any source, and no impostor."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import linalg, special, stats

import maxent as me
from maxent.testing import assert_maximum_entropy, moment_problems

FACES = np.arange(1.0, 7)
DIE = me.Finite(FACES)
UNIFORM = np.full(6, 1 / 6)
TILTED = special.softmax(0.4 * FACES)
MEAN = TILTED @ FACES


def mean(*target, **options):
    return me.Moment(FACES, *target, name="mean", **options)


@pytest.mark.parametrize("boundary", [False, True])
def test_drawn_problems_can_be_met_and_their_answers_pass(boundary):
    @given(moment_problems(boundary))
    def check(problem):
        support, constraints, prior = problem
        fitted = me.solve(support, constraints, prior=prior)
        assert (fitted.report.status == "boundary") == boundary
        assert_maximum_entropy(fitted, *problem)

    check()


@given(moment_problems(kinds=["target", "lower", "upper", "within", "sigma"]))
def test_another_distribution_with_the_same_moments_fails(problem):
    support, constraints, prior = problem
    p = me.solve(support, constraints, prior=prior).probabilities
    rows = np.vstack([np.ones(len(p)), *(moment.r.T for moment in constraints)])
    for move in linalg.null_space(rows * p).T[:1]:
        with pytest.raises(AssertionError, match="does not have the form"):
            assert_maximum_entropy(p * (1 + move / 2), *problem)


@pytest.mark.parametrize(
    ("p", "constraints", "prior"),
    [
        (UNIFORM, [], None),
        (TILTED, [], TILTED * 7),
        (TILTED, [mean(MEAN), mean(MEAN)], None),
        (TILTED, [mean(lower=MEAN), mean(upper=5.5)], None),
        (TILTED, [mean(lower=MEAN), mean(upper=MEAN)], None),
        (TILTED, mean(MEAN + 0.3, within=0.3), None),
        (TILTED, mean(MEAN + 0.4 * 2**2, sigma=2), None),
        (TILTED, mean(lower=MEAN + 0.4 * 2**2, sigma=2), None),
        (TILTED, me.Moment(1e9 + FACES, 1e9 + MEAN), None),
        (UNIFORM, mean(upper=MEAN, sigma=1e-6), None),
        (np.eye(6)[5], mean(6), None),
        (np.eye(6)[5], mean(lower=6), None),
        (np.eye(6)[5], mean(7, sigma=1e-5), None),
        ([0, 0, 0.5, 0.5, 0, 0], [mean(3.5), me.Moment(np.square, 12.5)], None),
        ([0, 0.2, 0.2, 0.2, 0.2, 0.2], me.Moment(lambda x: np.log(x - 1), upper=9), FACES > 1),
        (stats.binom(5, 0.7, loc=1), mean(4.5), stats.binom(5, 0.5, loc=1)),
    ],
)
def test_known_answers_pass(p, constraints, prior):
    assert_maximum_entropy(p, DIE, constraints, prior)


@pytest.mark.parametrize(
    ("p", "constraints", "prior", "message"),
    [
        (2 * UNIFORM, [], None, "sums to 2"),
        ([0.6, 0.6, -0.2, 0, 0, 0], [], None, "-0.2 at point 3"),
        ([np.nan, *UNIFORM[1:]], [], None, "nan at point 1"),
        (UNIFORM, [], FACES > 1, "point 1.0, where the prior is 0"),
        (TILTED, [], None, "does not have the form"),
        (TILTED, mean(MEAN), FACES, "does not have the form"),
        (UNIFORM, mean(MEAN), None, "misses the target of 'mean'"),
        (UNIFORM, mean(lower=MEAN), None, "misses the bound of 'mean'"),
        (TILTED, mean(upper=MEAN), None, "β = 0.4 for 'mean', which is the wrong sign"),
        (TILTED, mean(MEAN - 0.3, within=0.3), None, "wrong sign"),
        (TILTED, mean(lower=4), None, "do not bind"),
        (TILTED, mean(lower=4, sigma=1e-6), None, "do not bind"),
        (TILTED, mean(MEAN, sigma=0.5), None, "answers a noisy target"),
        (np.eye(6)[5], mean(upper=6), None, "No constraint forces its zero"),
        (np.eye(6)[5], mean(6, sigma=0.1), None, "No constraint forces its zero"),
        ([0, 0.25, 0.25, 0.25, 0.25, 0], mean(3.5), None, "No constraint forces its zero"),
        ([0.5, 0.5, 0, 0, 0, 0], mean(5, given=FACES > 3), None, "no mass to the event"),
        ([0.9, 0, 0, 0, 0.1, 0], me.Moment(FACES % 2, 1), None, "its zero at point 3"),
    ],
)
def test_an_impostor_fails_with_its_cause(p, constraints, prior, message):
    with pytest.raises(AssertionError, match=message):
        assert_maximum_entropy(p, DIE, constraints, prior)


def test_a_conditional_moment_does_not_fix_the_mass_of_its_event():
    constraint = mean(5.5, given=FACES > 3)
    p = me.solve(DIE, constraint).probabilities
    assert_maximum_entropy(p, DIE, constraint)
    shifted = p * np.where(FACES > 3, 1.1, 1)
    with pytest.raises(AssertionError, match="does not have the form"):
        assert_maximum_entropy(shifted / shifted.sum(), DIE, constraint)


def test_many_points_do_not_hide_a_wrong_shape():
    x = np.linspace(-1, 1, 200_000)
    p = 1 + 0.01 * x**2
    with pytest.raises(AssertionError, match="does not have the form"):
        assert_maximum_entropy(p / p.sum(), me.Finite(x), me.Moment(x, 0))


def test_a_far_point_without_mass_does_not_hide_a_missed_target():
    x = np.append(FACES, -1e12)
    with pytest.raises(AssertionError, match="misses the target"):
        assert_maximum_entropy([*TILTED, 0], me.Finite(x), me.Moment(x, 5))


@pytest.mark.parametrize("target", [4.5, 6])
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_the_answer_of_a_conic_solver_passes(target):
    p = cp.Variable(6)
    constraints = [cp.sum(p) == 1, FACES @ p == target]
    problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), constraints)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    assert_maximum_entropy(p.value, DIE, mean(target))


def test_only_a_small_miss_suggests_a_tighter_tolerance():
    with pytest.raises(AssertionError, match="tighten"):
        assert_maximum_entropy(TILTED, DIE, mean(MEAN + 1e-4))
    assert_maximum_entropy(TILTED, DIE, mean(MEAN + 1e-4), tol=1e-3)
    with pytest.raises(AssertionError) as caught:
        assert_maximum_entropy(TILTED, DIE, mean(3))
    assert "tighten" not in str(caught.value)


def test_a_product_is_judged_on_its_listed_cells():
    cells = pd.MultiIndex.from_product([[0, 1], list("xyz")], names=["a", "b"]).to_frame(False)
    margins = [me.Marginal("a", {0: 3, 1: 7}), me.Marginal("b", {"x": 5, "y": 5, "z": 0})]
    fitted = me.solve(me.Product({"a": [0, 1], "b": list("xyz")}), margins)
    assert_maximum_entropy(fitted, me.Finite(cells), margins)
    with pytest.raises(AssertionError, match="does not have the form"):
        assert_maximum_entropy([0.1, 0.2, 0, 0.4, 0.3, 0], me.Finite(cells), margins)


def test_malformed_input_is_no_verdict():
    with pytest.raises(TypeError, match="must be Finite"):
        assert_maximum_entropy(UNIFORM, me.Interval(0, 1), [])
    with pytest.raises(ValueError, match="6 points"):
        assert_maximum_entropy(UNIFORM[:5], DIE, [])
    with pytest.raises(ValueError, match="tol must be"):
        assert_maximum_entropy(TILTED, DIE, [], tol=np.inf)
    with pytest.raises(ValueError, match="kinds must be"):
        moment_problems(kinds=["exact"])
