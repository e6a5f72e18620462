"""A path over the scale of the errors, against separate fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(3)
R = RNG.normal(size=(60, 6))
TARGET = RNG.normal(0, 0.3, 6)
ROOT = RNG.normal(0, 0.1, (6, 12))
COV = ROOT @ ROOT.T
POINTS = me.Finite(range(60))
SCALES = [1, 30, 0.02, 4]


def identity(x):
    return x


@pytest.mark.parametrize("normalize", [True, False])
def test_each_fit_is_that_of_the_scaled_errors(normalize):
    def moments(scale):
        return [
            me.Moment(R[:, :3], TARGET[:3], cov=scale * COV[:3, :3]),
            me.Moment(R[:, 3], TARGET[3], within=scale * 0.01),
            me.Moment(R[:, 4], TARGET[4], sigma=scale**0.5 * 0.2),
            me.Moment(R[:, 5], lower=0.4),
            me.Marginal(lambda x: x % 2, {0: 0.3, 1: 0.7}),
        ]

    options = {"prior": 1 + R[:, 0] ** 2, "normalize": normalize}
    path = me.solve_path(POINTS, iter(moments(1)), SCALES, **options)
    for scale, fit, row in zip(SCALES, path.distributions, path.table.itertuples(), strict=True):
        alone = me.solve(POINTS, moments(scale), **options)
        misses = alone.report.achieved[:6] - TARGET
        chi2 = misses[:3] @ np.linalg.solve(COV[:3, :3], misses[:3]) + (misses[4] / 0.2) ** 2
        assert_allclose(fit.probabilities, alone.probabilities, atol=1e-8)
        expected = scale, chi2, alone.kl_divergence(), alone.effective_size
        assert_allclose(row[1:], expected, 1e-5)


def test_held_out_targets():
    path = me.solve_path(POINTS, me.Moment(R, TARGET, cov=COV), SCALES, cv=3)
    expected = np.zeros(len(SCALES))
    for fold in range(3):
        out = np.arange(6) % 3 == fold
        for place, scale in enumerate(SCALES):
            kept = me.Moment(R[:, ~out], TARGET[~out], cov=scale * COV[~out][:, ~out])
            misses = me.solve(POINTS, kept).probabilities @ R[:, out] - TARGET[out]
            expected[place] += misses @ np.linalg.solve(COV[out][:, out], misses)
    assert_allclose(path.table.held_out, expected, 1e-6)
    assert path.best is path.distributions[expected.argmin()]
    assert f"Best scale: {SCALES[expected.argmin()]:g}" in repr(path)
    assert pickle.loads(pickle.dumps(path)).table.equals(path.table)


def test_labels_are_read_as_in_solve():
    names = list("abcdef")
    sigma = pd.Series(np.linspace(0.1, 0.6, 6), names)
    moment = me.Moment(names, dict(zip(names, TARGET, strict=True)), sigma=sigma[::-1])
    (fit,) = me.solve_path(me.Finite(pd.DataFrame(R, columns=names)), moment, [4]).distributions
    assert_allclose(fit.beta, me.solve(POINTS, me.Moment(R, TARGET, sigma=2 * sigma.values)).beta)


def test_other_supports():
    line = me.Interval(-np.inf, np.inf)
    mean = me.Moment(identity, 2, sigma=1)
    path = me.solve_path(line, mean, [1, 3], log_prior=lambda x: -(x**2) / 2)
    assert_allclose([fit.mean() for fit in path.distributions], [1, 0.5])
    assert path.table.effective_size.isna().all()
    assert me.solve_path(me.Interval(0, np.inf), mean, [1]).table.kl.isna().all()
    coins = me.Product({"a": [0, 1], "b": [0, 1]})
    path = me.solve_path(coins, me.Moment("a", 0.9, within=0.1), [1, 3])
    assert_allclose([fit.expect("a") for fit in path.distributions], [0.8, 0.6])


def test_an_error_names_its_scale():
    with pytest.raises(me.InfeasibleError, match=r"At the scale 0\.5: "):
        me.solve_path(me.Finite([0, 1]), me.Moment(identity, 2, within=1.5), [1, 0.5])


@pytest.mark.parametrize(
    ("sigma", "scales", "cv", "message"),
    [
        (1, [], None, "scales must be"),
        (1, 10, None, "scales must be"),
        (1, [1, 0], None, "scales must be"),
        (1, [np.nan], None, "scales"),
        (1, [1], 1, "cv must be"),
        (1, [1], 2.5, "cv must be"),
        (1, [1], 7, "only 6 targets"),
        (None, [1], None, "nothing to scale"),
    ],
)
def test_bad_input(sigma, scales, cv, message):
    with pytest.raises(ValueError, match=message):
        me.solve_path(POINTS, me.Moment(R, TARGET, sigma=sigma), scales, cv=cv)


def test_best_needs_folds():
    with pytest.raises(AttributeError, match="needs cv="):
        _ = me.solve_path(POINTS, me.Moment(R, TARGET, sigma=1), [1]).best
