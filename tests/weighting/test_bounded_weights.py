"""Bounds on the weights, against the primal programme and against a plain linear programme."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import maxent as me
from maxent.weighting import attainable


def problem(seed, rows, bounds):
    """Targets that some multiples within the bounds meet, with the features that they are of."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": np.arange(rows) % 3, "x": rng.normal(size=rows)})
    frame["b"] = rng.permutation(np.arange(rows) % 2)
    base = rng.dirichlet(np.full(rows, 3))
    change = np.tanh(rng.normal(0, 2, 3)[frame.a] + 3 * frame.x.to_numpy())
    change -= base @ change
    room = min((1 - bounds[0]) / -change.min(), (bounds[1] - 1) / change.max())
    shares = base * (1 + 0.97 * room * change)
    features = pd.get_dummies(frame, columns=["a", "b"], prefix_sep="=", dtype=float)
    options = {
        "margins": {c: dict(enumerate(np.bincount(frame[c], shares))) for c in "ab"},
        "means": {"x": shares @ frame.x},
        "base_weights": base,
    }
    return frame, options, features, shares @ features


def is_feasible(features, targets, base, bounds):
    system = np.vstack([np.ones(len(base)), features.T]) * base
    return linprog(0 * base, A_eq=system, b_eq=np.append(1, targets), bounds=bounds).status == 0


# Clarabel now and then stalls short of the optimum, and then SCS takes over.
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(12, 80),
    bounds=st.sampled_from([(0.5, 2), (0.8, 1.2), (0, 1.5), (0.6, np.inf), (0.1, 5)]),
    extra=st.sampled_from(["none", "band", "noisy", "given"]),
)
def test_bounded_weights_match_the_primal_programme(seed, rows, bounds, extra):
    frame, options, features, targets = problem(seed, rows, bounds)
    base, ratios = options["base_weights"], cp.Variable(rows)
    shares, square = cp.multiply(base, ratios), frame.x.to_numpy() ** 2
    held = [features.to_numpy()[:, :-1].T @ shares == targets[:-1], ratios >= bounds[0]]
    held += [ratios <= bounds[1]] if np.isfinite(bounds[1]) else []
    entropy, more = base @ cp.entr(ratios), []
    inside = me.reweight(frame, **options, bounds=bounds).weights
    if extra == "band":
        more = [me.Moment(square, upper=0.9999 * inside @ square), me.Moment("x", lower=-9)]
        held.append(square @ shares <= 0.9999 * inside @ square)
    elif extra == "noisy":
        more = [me.Moment(square, 2, sigma=2)]
        entropy -= cp.square(square @ shares - 2) / 8
    elif extra == "given":
        event = frame.b.to_numpy() == 0
        level = 1.0001 * np.average(square[event], weights=inside[event])
        more = [me.Moment(square, level, given=event)]
        held.append((event * (square - level)) @ shares == 0)
    primal = cp.Problem(cp.Maximize(entropy), held)
    primal.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    if primal.status == cp.OPTIMAL_INACCURATE:
        primal.solve(cp.SCS, eps=1e-9)
    result = me.reweight(frame, **options, constraints=more, bounds=bounds)
    found = result.weights / base
    assert_allclose(found, ratios.value, atol=1e-4)
    assert bounds[0] * (1 - 1e-14) <= found.min() <= found.max() <= bounds[1] * (1 + 1e-14)
    assert_allclose(result.weights @ features, targets, atol=1e-9)
    assert np.abs(result.report.residuals).max() < 1e-8


@pytest.mark.parametrize(("seed", "rows"), [(0, 30), (1, 60), (2, 300), (3, 1500), (4, 2500)])
def test_bounds_that_cannot_be_met_name_a_minimal_conflict(seed, rows):
    frame, options, features, targets = problem(seed, rows, (0.2, 3))
    base, bounds = options["base_weights"], (0.65, 1.4)
    with pytest.raises(me.InfeasibleError, match=r"bounds of 0\.65 to 1\.4") as caught:
        me.reweight(frame, **options, bounds=bounds)
    names = caught.value.constraints
    assert not is_feasible(features[names], targets[names], base, bounds)
    for name in names:
        others = [other for other in names if other != name]
        assert is_feasible(features[others], targets[others], base, bounds)
    in_order = features[[*features.columns[1:], "x"]]
    assert is_feasible(in_order, caught.value.closest, base, bounds)


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize("gap", [1e-3, 1e-6])
def test_the_edge_of_what_bounds_allow_is_found(rows, gap):
    x = np.sort(np.random.default_rng(0).normal(size=rows))
    frame, edge = pd.DataFrame({"x": x}), np.repeat([0.5, 1.5], rows // 2) @ x / rows
    weights = me.reweight(frame, means={"x": edge - gap}, bounds=(0.5, 1.5)).weights
    assert weights @ x / rows == pytest.approx(edge - gap, abs=1e-8)
    with pytest.raises(me.InfeasibleError) as caught:
        me.reweight(frame, means={"x": edge + gap}, bounds=(0.5, 1.5))
    assert caught.value.closest == pytest.approx([edge], abs=1e-8)


def test_targets_at_the_very_edge_are_met():
    frame = pd.DataFrame({"x": 1e6 + np.array([0.1, 0.7, 1.3, 2.9])})
    for ratios in [0.5, 0.5, 1.5, 1.5], [0, 0, 2, 2]:
        mean = 1e6 + np.dot(ratios, frame.x - 1e6) / 4
        result = me.reweight(frame, means={"x": mean}, bounds=(ratios[0], ratios[-1]))
        assert_allclose(result.weights, ratios, atol=1e-7)


def test_a_target_of_zero_needs_a_lower_bound_of_zero():
    frame = pd.DataFrame({"g": list("aaaabbbbc"), "x": [1, 2, 3, 9, 1, 2, 3, 4, 5]})
    options = {"margins": {"g": {"a": 5, "b": 4, "c": 0}}, "means": {"x": 3.8}}
    result = me.reweight(frame, **options, bounds=(None, 1.7))
    assert_array_equal(result.weights[[3, 8]], [1.7, 0])
    assert "Rows at a bound: 1" in repr(result)
    with pytest.raises(me.InfeasibleError) as caught:
        me.reweight(frame, **options, bounds=(0.1, None))
    assert caught.value.constraints == ["g=c"]


def test_merged_rows_get_the_weights_of_separate_ones():
    frame, options, *_ = problem(5, 300, (0.2, 3))
    options = options | {"means": None, "margins": options["margins"] | {"b": {0: 0.6, 1: 0.4}}}
    free = me.reweight(frame, **options).weights / options["base_weights"]
    options["bounds"] = 0, 0.95 * free.max()
    merged = me.reweight(frame, **options)
    apart = me.reweight(frame, **options, constraints=me.Moment("x", upper=99))
    assert (merged.weights / options["base_weights"]).max() == pytest.approx(0.95 * free.max())
    assert_allclose(merged.weights, apart.weights)
    assert merged.mean("x").se == pytest.approx(apart.mean("x").se)


@pytest.mark.parametrize(
    ("bounds", "error"),
    [
        (3, TypeError),
        (("a", "b"), TypeError),
        ((2, 0.5), ValueError),
        ((-1, 2), ValueError),
        ((0, np.nan), ValueError),
        ((5, 100), me.InfeasibleError),
    ],
)
def test_bad_bounds_are_refused(bounds, error):
    with pytest.raises(error, match="bounds"):
        me.reweight(pd.DataFrame({"x": [1, 2]}), bounds=bounds)


def test_too_many_targets_for_bounds_are_refused():
    frame = pd.DataFrame({"g": range(5000)})
    with pytest.raises(ValueError, match="limit is 4,096 targets"):
        me.reweight(frame, margins={"g": dict.fromkeys(range(5000), 1)}, bounds=(0.5, 2))


def test_running_out_of_steps_is_an_error():
    frame, options, *_ = problem(0, 50, (0.5, 2))
    with pytest.raises(me.ConvergenceError, match="max_iter"):
        me.reweight(frame, **options, bounds=(0.5, 2), max_iter=1)


@pytest.mark.parametrize("bounds", [(0.9, 1.1), (0.9, None)])
@pytest.mark.parametrize("limit", ["_LARGE_PROGRAMME", "_MOST_DENSE_SUMS"])
def test_a_large_programme_finds_what_a_variable_for_each_row_does(bounds, limit, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.integers(4, size=1500), "h": rng.integers(3, size=1500)})
    frame[["x", "z"]] = rng.normal(size=(1500, 2))

    def least_miss():
        with pytest.raises(me.InfeasibleError, match="bounds") as caught:
            me.reweight(
                frame,
                margins={"g": dict(enumerate([20, 25, 25, 30])), "h": {0: 30, 1: 30, 2: 40}},
                constraints=[me.Moment("x", 0.2), me.Moment("z", lower=0.1)],
                bounds=bounds,
            )
        features = pd.get_dummies(frame[["g", "h"]].astype(str)).join(frame[["x", "z"]])
        misses = [0.2, 0.25, 0.25, 0.3, 0.3, 0.3, 0.4, 0.2, 0.1] - caught.value.closest
        misses[-1] = max(misses[-1], 0)
        return np.abs(misses) @ (1 / features.std(ddof=0))

    monkeypatch.setattr(attainable, limit, 20)
    found = least_miss()
    monkeypatch.undo()
    monkeypatch.setattr(attainable, "_FEW_ROWS", 1500)
    assert found == pytest.approx(least_miss(), rel=1e-5)
