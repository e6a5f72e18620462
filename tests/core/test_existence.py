"""Problems built to have a known outcome give that outcome, however they are disguised."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import maxent as me
from maxent.testing import assert_equation_4, classification_problems
from tests.problems import disguise, draw_labels, rngs, solve_matrix, tilted

# The larger size takes the routes that sample rows and reduce the search.
sizes = st.sampled_from([30, 30, 300, 20_000])


def points_with_a_face(rng, n):
    """Points whose first feature is 0 on the face and positive elsewhere, then rotated."""
    m = rng.integers(1, 6)
    points = rng.standard_normal((n, m))
    on_face = np.arange(n) < rng.choice([1, 2, m + 3, n // 2])
    points[:, 0] = np.where(on_face, 0, 0.1 + rng.random(n))
    order = rng.permutation(n)
    return points[order], on_face[order], np.linalg.qr(rng.standard_normal((m, m)))[0]


@given(rngs, sizes)
def test_targets_inside(rng, n):
    points, _, rotation = points_with_a_face(rng, n)
    prior = rng.random(n) + 0.01
    p = tilted(rng, points, prior)
    fitted = solve_matrix(*disguise(rng, points @ rotation, p @ points @ rotation), prior)
    assert fitted.report.status == "interior"
    assert_allclose(fitted.probabilities, p, rtol=1e-6)


@given(rngs, sizes)
def test_targets_on_a_face(rng, n):
    points, on_face, rotation = points_with_a_face(rng, n)
    p = np.zeros(n)
    p[on_face] = tilted(rng, points[on_face]) if on_face.sum() > 1 else 1
    features, target = disguise(rng, points @ rotation, p @ points @ rotation)
    fitted = solve_matrix(features, target)
    assert fitted.report.status == "boundary"
    assert_array_equal(fitted.probabilities > 0, on_face)
    assert_allclose(fitted.probabilities, p, atol=1e-7)
    along = (features - target) @ fitted.report.direction
    assert np.abs(along[on_face]).max() < 1e-4 * -along[~on_face].max()


@given(rngs, sizes, st.sampled_from([1e-3, 1e-6, 1e-8]), st.booleans())
def test_targets_a_hair_from_a_face(rng, n, hair, is_inside):
    points, on_face, rotation = points_with_a_face(rng, n)
    p = on_face / on_face.sum()
    target = p @ points + (points.mean(axis=0) - p @ points) * (hair if is_inside else -hair)
    features, target = points @ rotation, target @ rotation
    if is_inside:
        fitted = solve_matrix(features, target)
        assert fitted.report.status == "interior"
        assert fitted.expect(points[:, 0]) == pytest.approx(hair * points[:, 0].mean(), rel=1e-2)
    else:
        with pytest.raises(me.InfeasibleError):
            solve_matrix(features, target)


def is_feasible(features, lower, upper):
    centre, spread = features.mean(axis=0), features.std(axis=0)
    limits = np.append((lower - centre) / spread, 1), np.append((upper - centre) / spread, 1)
    rows = np.column_stack([(features - centre) / spread, np.ones(len(features))]).T
    programme = optimize.milp(np.zeros(len(features)), constraints=(rows, *limits))
    return programme.status == 0


@given(rngs, st.sampled_from([30, 300, 3000]))
def test_targets_outside_name_a_minimal_conflict(rng, n):
    points, on_face, rotation = points_with_a_face(rng, n)
    target = points[on_face].mean(axis=0)
    target[0] = -rng.choice([0.01, 0.3, 30])
    features, target = disguise(rng, points @ rotation, target @ rotation)
    names = [str(j) for j in range(len(target))]
    with pytest.raises(me.InfeasibleError) as caught:
        solve_matrix(features, target, name=names)
    members = [int(name) for name in caught.value.constraints]
    assert not is_feasible(features[:, members], target[members], target[members])
    for left_out in members:
        rest = [j for j in members if j != left_out]
        assert is_feasible(features[:, rest], target[rest], target[rest])
    # The closest point is attainable, and no point lies beyond the plane through it.
    closest, spread = caught.value.closest, features.std(axis=0)
    assert is_feasible(features, closest - 1e-6 * spread, closest + 1e-6 * spread)
    assert ((features - closest) / spread @ ((target - closest) / spread)).max() < 1e-5


@given(rngs, st.sampled_from([12, 60, 3000]))
def test_random_bounds_agree_with_a_linear_programme(rng, n):
    m = rng.integers(1, 6)
    features = rng.integers(0, 3, (n, m)).astype(float)
    features[:2] = [[0], [2]]
    features[:, -1] = 2 - features[:, 0] if rng.random() < 0.4 else features[:, -1]
    lower = rng.choice([-np.inf, 0, 0.5, 1, 1.5, 2], m)
    upper = np.maximum(lower, rng.choice([0, 0.5, 1, 1.5, 2, np.inf], m))
    if not is_feasible(features, lower, upper):
        with pytest.raises(me.InfeasibleError):
            solve_matrix(features, lower=lower, upper=upper)
        return
    fitted = solve_matrix(features, lower=lower, upper=upper)
    achieved, p = fitted.probabilities @ features, fitted.probabilities
    assert (achieved > lower - 1e-8).all()
    assert (achieved < upper + 1e-8).all()
    assert_allclose(achieved[fitted.beta > 1e-6], lower[fitted.beta > 1e-6], atol=1e-8)
    assert_allclose(achieved[fitted.beta < -1e-6], upper[fitted.beta < -1e-6], atol=1e-8)
    assert_allclose(np.log(p[p > 0]), (fitted.beta0 + features @ fitted.beta)[p > 0], atol=1e-7)
    assert p[p > 0].min() > 1e-9
    if fitted.report.status == "boundary":
        limits = np.append(lower, 1), np.append(upper, 1)
        rows = np.column_stack([features, np.ones(n)]).T
        assert optimize.milp(-1.0 * (p == 0), constraints=(rows, *limits)).fun > -1e-9


@given(classification_problems(), rngs)
def test_overlapping_classes(problem, rng):
    X, y = problem
    order = rng.permutation(len(y))
    hidden = disguise(rng, X / X.std(axis=0))[order]
    model = me.LogisticRegression().fit(hidden, y[order])
    assert model.separation_ is None
    assert model.report_.redundant == [f"x{j}" for j in range(X.shape[1], hidden.shape[1])]
    plain = me.LogisticRegression().fit(X, y)
    assert_allclose(model.predict_proba(hidden), plain.predict_proba(X)[order], atol=1e-7)


@given(classification_problems(separable=True), rngs)
def test_completely_separated_classes(problem, rng):
    X, y = disguise(rng, problem[0] / problem[0].std(axis=0)), problem[1]
    with pytest.raises(me.SeparationError) as caught:
        me.LogisticRegression(l2=0).fit(X, y)
    separation = caught.value.separation
    assert separation.complete
    assert separation.terms == ["Intercept", *(f"x{j}" for j in range(X.shape[1]))]
    scores = np.column_stack([np.ones(len(X)), X]) @ separation.direction.T
    assert_array_equal(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1), y)


@given(
    rngs,
    st.sampled_from([200, 2000, 60_000]),
    st.integers(2, 4),
    st.sampled_from(["dense", "sparse", "disguised"]),
)
def test_a_rare_level_separates_its_own_term_alone(rng, n, classes, form):
    X = rng.standard_normal((n, 4))
    y = draw_labels(rng, X @ rng.standard_normal((4, classes)) / 3)
    X[:, 1] = 0
    X[
        rng.choice(np.flatnonzero(y != rng.integers(classes)), rng.integers(1, 6), replace=False), 1
    ] = 1
    seen = {"dense": X, "sparse": sparse.csr_array(X), "disguised": disguise(rng, X)}[form]
    with pytest.warns(me.SeparationWarning, match="x1") as caught:
        model = me.LogisticRegression().fit(seen, y)
    assert len(caught) == 1
    assert not model.separation_.complete
    assert model.separation_.terms == ["Intercept"] * (form == "disguised") + ["x1"]
    assert_array_equal(np.flatnonzero(model.l2_), [1])
    assert_equation_4(model, seen, y, l2=model.l2_)


@given(rngs, st.sampled_from([100, 2000, 60_000]))
def test_ties_on_a_slanted_plane_are_quasi_separation(rng, n):
    X = rng.integers(-4, 5, (n, 3)).astype(float)
    X[: n // 2, 1] = X[: n // 2, 0] - 1
    side = X[:, 0] - X[:, 1] - 1
    y = np.where(side == 0, rng.random(n) < 0.5, side > 0)
    order = rng.permutation(n)
    with pytest.raises(me.SeparationError) as caught:
        me.LogisticRegression(l2=0).fit(disguise(rng, X)[order], y[order])
    assert not caught.value.separation.complete
    assert caught.value.separation.terms == ["Intercept", "x0", "x1"]


@given(rngs, st.sampled_from([100, 60_000]), st.booleans())
def test_one_misplaced_row_decides_separation(rng, n, is_misplaced):
    X = rng.standard_normal((n, 2))
    X[:3] = [[0.1, 1], [0.1, -1], [0.2, 0]]
    y = X[:, 0] > 0
    y[2] = not is_misplaced
    if is_misplaced:
        X[3], y[3] = [3, 0], True
        X[4], y[4] = [-3, 0], False
        assert_equation_4(me.LogisticRegression(l2=0).fit(X, y), X, y)
    else:
        with pytest.raises(me.SeparationError, match="completely"):
            me.LogisticRegression(l2=0).fit(X, y)


@pytest.mark.parametrize("distance", [1e3, 1e6, 1e9, 1e12, 1e20])
@pytest.mark.parametrize("n", [100, 50_000])
def test_a_far_outlier_is_not_separation(distance, n):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n, 2))
    y = draw_labels(rng, np.outer(X[:, 0], [0, 2]))
    X[0], y[0] = [distance, 0], 1
    model, without = me.LogisticRegression().fit(X, y), me.LogisticRegression().fit(X[1:], y[1:])
    assert model.separation_ is None
    assert_allclose(model.coef_, without.coef_, atol=1e-6)


def test_terms_are_named_beside_a_column_far_from_zero():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 4)).astype(float)
    side = X[:, 0] + X[:, 1] - X[:, 2] - 1
    y = np.where(side == 0, rng.random(300) < 0.5, side > 0)
    with pytest.raises(me.SeparationError) as caught:
        me.LogisticRegression(l2=0).fit(X + np.array([1.7e9, 0, 0, 0]), y)
    assert caught.value.separation.terms == ["Intercept", "x0", "x1", "x2"]
    start, duration = 1.7e12 + rng.integers(1e5, size=300), rng.integers(100, size=300)
    model = me.LogisticRegression().fit(np.column_stack([start, start + duration, duration]), y)
    assert model.report_.redundant == ["x2"]


@pytest.mark.parametrize("hair", [0.1, 1e-6, 1e-9])
def test_a_mean_near_the_largest_of_many_points(hair):
    x = np.random.default_rng(0).standard_normal(300_000)
    assert solve_matrix(x, x.max() - hair).expect(x.max() - x) == pytest.approx(hair, rel=1e-3)


def test_points_that_crowd_towards_a_face():
    sizes = np.geomspace(1e-10, 1e10, 400)
    x = np.concatenate([-sizes, sizes])
    fitted = solve_matrix(np.column_stack([x, np.abs(x)]), [2, 2])
    assert_array_equal(fitted.probabilities[x < 0], 0)
    assert fitted.probabilities @ x == pytest.approx(2)


def test_a_target_lost_among_outliers_is_not_returned_unmet():
    sizes = np.geomspace(1e-100, 1e100, 400)
    with pytest.raises(me.ConvergenceError):
        solve_matrix(np.column_stack([np.concatenate([-sizes, sizes]), np.tile(sizes, 2)]), [2, 2])


def test_a_separation_with_no_direction_left_is_not_named(monkeypatch):
    from maxent.core.existence import search

    monkeypatch.setattr(search, "cancel", lambda vector, *_: 0 * vector)
    with pytest.raises(me.ConvergenceError, match="nearly collinear"):
        me.LogisticRegression().fit([[0], [0], [0], [1], [1]], [0, 1, 0, 1, 1])


@pytest.mark.parametrize("seed", range(60))
def test_the_mean_of_a_peaked_distribution_is_never_infeasible(seed):
    """Most of the mass is on a vertex, some on an edge from it, and next to none elsewhere."""
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((4, 3))
    masses = np.array([1, 10 ** -rng.uniform(5, 10), *10 ** -rng.uniform(13, 17, 2)])
    masses /= masses.sum()
    fitted = me.solve(me.Finite(range(4)), me.Moment(points, masses @ points))
    assert_allclose(fitted.pmf(range(4)), masses, atol=1e-7)


def test_a_programme_that_rounding_defeats_still_ends():
    powers = np.arange(4.0)[:, None] ** [1, 2, 3]
    masses = np.array([1e-8, 0.75, 0.25, 1e-13])
    masses /= masses.sum()
    fitted = me.solve(me.Finite(range(4)), me.Moment(powers, masses @ powers))
    assert_allclose(fitted.pmf(range(4)), masses, atol=1e-7)
