"""A distribution's errors are those that refitting to other targets would show."""

import gc
import pickle
import weakref
from dataclasses import replace
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import maxent as me

RNG = np.random.default_rng(0)
X = RNG.gamma(3, 1, 400)
COUNTS = RNG.poisson(3, 400)
PAIRS = RNG.beta([2, 3], 3, (400, 2))
WEIGHTS = RNG.integers(0, 4, 400)
TABLE = pd.DataFrame(RNG.integers(0, [2, 3, 2], (400, 3)), columns=list("abc"))
HALF_LINE = me.Interval(0, np.inf)
GRID = me.Finite(np.linspace(0.05, 15, 60))
CUBE = me.Product({"a": [0, 1], "b": [0, 1, 2], "c": [0, 1]})
from_samples = me.Moment.from_samples


def identity(x):
    return x


def gamma(x, weights=None, support=GRID):
    return me.solve(support, [from_samples(r, x, weights) for r in (identity, np.log)])


def errors(fitted, **options):
    return fitted.summary(**options).table["se"].to_numpy()


def by_refitting(support, moments, spread, function, **options):
    """The errors of a function, from fits to targets moved along each axis of their covariance."""
    ends = np.cumsum([np.size(moment.target) for moment in moments])[:-1]

    def at(move):
        pairs = zip(moments, np.split(move, ends), strict=True)
        moved = [replace(m, target=m.target + own) if own.any() else m for m, own in pairs]
        return function(me.solve(support, moved, tol=1e-10, **options))

    variances, axes = np.linalg.eigh(spread)
    moves = 1e-3 * (axes * np.sqrt(np.abs(variances))).T[variances > 1e-12 * variances.max()]
    return np.linalg.norm([(at(move) - at(-move)) / 2e-3 for move in moves], axis=0)


def influences(moment, samples):
    """What each sample adds to the error of a target."""
    if moment.over is not None:
        samples = [samples[name].to_numpy() for name in moment.over]
    arguments = samples if isinstance(samples, list) else [samples]
    values = np.c_[moment.r(*arguments)]
    event = np.ones(len(values)) if moment.given is None else moment.given(*arguments)
    return (values - moment.target) * event[:, None] / event.sum()


def common(d):
    return np.r_[d.beta, d.beta0, d.entropy(), d.report.achieved]


def on_a_line(d):
    return np.r_[common(d), d.mean(), d.var(), d.cdf(4), d.log_ratio([1, 6]), d.expect(np.sqrt)]


def on_a_cube(d):
    given = d.condition({"c": 1}).expect("b")
    rows = TABLE[:3]
    return np.r_[
        common(d), d.pmf(rows), d.log_ratio(rows), d.marginal("b"), given, d.kl_divergence()
    ]


def is_large(x):
    return x > 3


SUPPORTS = {
    "finite": (GRID, X, [{"r": identity}, {"r": np.log}], on_a_line, {"prior": stats.expon(0, 9)}),
    "interval": (
        HALF_LINE,
        X,
        [{"r": identity}, {"r": np.log}],
        lambda d: np.r_[on_a_line(d), d.ppf(0.999), d.pdf(2), d.sf(12)],
        {},
    ),
    "integers": (
        me.Integers(0, 30),
        COUNTS,
        [{"r": lambda k: np.c_[k, k**2]}],
        lambda d: np.r_[on_a_line(d), d.pmf([0, 7]), d.kl_divergence()],
        {"prior": stats.poisson(2)},
    ),
    "box": (
        me.Box([(0, 1)] * 2),
        PAIRS,
        [{"r": identity}, {"r": lambda x: x.prod(axis=1)}],
        lambda d: np.r_[common(d), d.pdf([0.2, 0.7]), d.cov().ravel()],
        {},
    ),
    "product": (
        CUBE,
        TABLE,
        [{"r": np.multiply, "over": ["a", "b"]}, {"r": np.subtract, "over": ["b", "c"]}],
        on_a_cube,
        {"prior": {("a", "c"): lambda a, c: 1 + a * c, "b": {0: 1, 1: 2, 2: 1}}},
    ),
    "finite, given": (GRID, X, [{"r": identity}, {"r": np.log, "given": is_large}], on_a_line, {}),
    "interval, given": (
        me.Interval(0, 20),
        X,
        [{"r": np.log, "given": is_large}, {"r": identity}],
        lambda d: np.r_[on_a_line(d), d.pdf([2, 5])],
        {},
    ),
    "product, given": (
        CUBE,
        TABLE,
        [
            {"r": lambda b, c: b * c, "given": lambda b, c: b > 0, "over": ["b", "c"]},
            {"r": np.multiply, "over": ["a", "b"]},
        ],
        on_a_cube,
        {"prior": {"c": {0: 3, 1: 1}}},
    ),
}


@pytest.mark.parametrize("name", SUPPORTS)
def test_sampling_error_reaches_every_member(name):
    support, samples, features, function, options = SUPPORTS[name]
    moments = [from_samples(samples=samples, **feature) for feature in features]
    rows = np.hstack([influences(moment, samples) for moment in moments])
    fitted = me.solve(support, moments, **options)
    summary = fitted.summary()
    found = summary.estimate(function)
    expected = by_refitting(support, moments, rows.T @ rows, function, **options)
    assert_allclose(found["estimate"], function(fitted))
    assert_allclose(found["se"], expected, rtol=1e-4)
    assert_allclose(summary.table["se"], expected[: len(fitted.beta)], rtol=1e-4)


@pytest.mark.parametrize(
    ("support", "normalize"), [(GRID, True), (GRID, False), (me.Interval(0, 15), True)]
)
def test_exact_measured_and_sampled_targets_mix(support, normalize):
    cov = np.array([[0.04, -0.01], [-0.01, 0.01]])
    moments = [
        me.Moment(np.sin, 0.1),
        me.Moment(lambda x: np.c_[np.cos(x), np.sqrt(x)], np.array([-0.2, 1.6]), cov=cov),
        from_samples(identity, X, sigma=0.3),
        me.Moment(identity, 1.5, given=lambda x: x < 3),
    ]
    spread = np.zeros((5, 5))
    spread[1:3, 1:3] = cov
    spread[3, 3] = X.var() / len(X)

    def function(d):
        return np.r_[d.beta, d.log_ratio(2), d.cdf(4), d.report.chi2, getattr(d, "total", d.beta0)]

    options = {} if normalize else {"normalize": False, "prior": np.full(60, 0.5)}
    slack = me.Moment(np.square, upper=1e4)
    summary = me.solve(support, [*moments, slack], **options).summary()
    expected = by_refitting(support, moments, spread, function, **options)
    assert_allclose(summary.estimate(function)["se"].drop(5), expected, rtol=1e-4)
    assert summary.table["note"].tolist() == [*[""] * 5, "bound does not bind"]
    assert summary.table["low"].isna().tolist() == [*[False] * 5, True]


def test_a_large_total_of_masses():
    moments = [me.Moment(np.ones_like, 5e4, sigma=300), me.Moment(identity, 2e5, sigma=900)]
    found = me.solve(GRID, moments, normalize=False).summary().estimate(lambda d: d.masses[:3])
    spread = np.diag([300, 900]) ** 2
    expected = by_refitting(GRID, moments, spread, lambda d: d.masses[:3], normalize=False)
    assert_allclose(found["se"], expected, rtol=1e-4)


def test_fisher_errors_are_the_textbook_ones():
    fitted = me.solve(HALF_LINE, from_samples(identity, X))
    assert_allclose(errors(fitted, cov="fisher"), 1 / X.mean() / 20, rtol=1e-6)
    pareto = me.solve(me.Interval(1, np.inf), from_samples(np.log, np.exp(X)))
    assert_allclose(errors(pareto, cov="fisher"), 1 / X.mean() / 20, rtol=1e-6)


def test_far_and_collinear_features_keep_their_digits():
    line = me.Interval(-np.inf, np.inf)
    for support, x in (line, 2000 + X), (me.Finite(2000 + GRID.points.data), 2000 + X):
        summary = me.solve(support, from_samples(lambda x: np.c_[x, x**2], x)).summary()
        found = summary.estimate(lambda d: [d.mean(), d.var()])["se"]
        assert_allclose(found, np.array([X.std(), np.std((X - X.mean()) ** 2)]) / 20, rtol=1e-3)


def test_a_far_point_without_mass_changes_nothing():
    wider = me.Finite(np.append(GRID.points.data, 1e9))
    assert_allclose(errors(gamma(X, support=wider)), errors(gamma(X)), rtol=1e-5)


def test_the_same_values_in_any_container_are_paired():
    for same in X.tolist(), pd.Series(X), pl.Series(X), X[::-1].copy()[::-1]:
        fitted = me.solve(GRID, [from_samples(identity, X), from_samples(np.log, same)])
        assert_allclose(errors(fitted), errors(gamma(X)))
        assert_allclose(errors(fitted, independent=True), errors(gamma(X)))
    whole = errors(me.solve(CUBE, from_samples(["a", "b"], TABLE)))
    for same in TABLE.copy(), pl.DataFrame(TABLE), TABLE[["c", "b", "a"]]:
        fitted = me.solve(CUBE, [from_samples("a", TABLE), from_samples("b", same)])
        assert_allclose(errors(fitted), whole)


def test_labelled_columns_may_come_in_another_order_on_the_support():
    def dummies(labels):
        return pd.DataFrame({level: labels == level for level in pd.unique(labels) if level != "w"})

    samples = np.repeat(list("uvw"), [10, 60, 30])
    summary = me.solve(me.Finite(list("vuw")), from_samples(dummies, samples)).summary()
    assert_allclose(summary.table.loc[["u", "v"], "se"] ** 2, [1 / 10 + 1 / 30, 1 / 60 + 1 / 30])


def test_different_samples_must_be_declared_independent():
    long = np.tile(X, 10)
    for other in long[::-1], long[:-1], np.where(np.arange(4000) == 1001, 2, long):
        moments = [from_samples(identity, long), from_samples(np.log, other)]
        fitted = me.solve(GRID, moments)
        with pytest.raises(ValueError, match="'identity' and 'log' come from different samples"):
            fitted.summary()
    spread = np.diag([long.var(), np.log(other).var()]) / 4000
    expected = by_refitting(GRID, moments, spread, lambda d: d.beta)
    assert_allclose(errors(fitted, independent=True), expected, rtol=1e-4)


def test_weights_are_frequencies_or_free_of_scale():
    fitted = gamma(np.where(WEIGHTS, X, -1), WEIGHTS)
    with pytest.raises(ValueError, match="what the weights mean"):
        fitted.summary()
    for cov in "sandwich", "fisher":
        repeated = errors(gamma(np.repeat(X, WEIGHTS)), cov=cov)
        assert_allclose(errors(fitted, cov=cov, weights="frequency"), repeated)
    mean = gamma(X, 1e3 * WEIGHTS).summary(weights="sampling").estimate(lambda d: d.mean())
    terms = WEIGHTS * (X - np.average(X, weights=WEIGHTS)) / WEIGHTS.sum()
    assert_allclose(mean["se"], np.linalg.norm(terms), rtol=1e-6)


def test_one_sample_under_two_weightings():
    moments = [from_samples(identity, X, 5 + WEIGHTS), from_samples(np.log, X)]
    fitted = me.solve(GRID, moments)
    with pytest.raises(ValueError, match="different weights"):
        fitted.summary(weights="frequency")
    first = (5 + WEIGHTS) * (X - moments[0].target) / (5 + WEIGHTS).sum()
    rows = np.c_[first, influences(moments[1], X)]
    expected = by_refitting(GRID, moments, rows.T @ rows, lambda d: d.beta)
    assert_allclose(errors(fitted, weights="sampling"), expected, rtol=1e-4)


def test_sparse_features_give_the_dense_errors():
    def steps(x):
        return (x[:, None] > [2, 5]) * 1.5

    dense, thin = (
        errors(me.solve(GRID, [from_samples(r, X), from_samples(identity, X)]))
        for r in (steps, lambda x: sparse.csr_array(steps(x)))
    )
    assert_allclose(thin, dense)


@pytest.mark.parametrize("copies", [1, 2000])
def test_the_samples_are_neither_kept_nor_read_again(copies):
    x = np.tile(X, copies)
    fitted = gamma(x)
    x[:] = 1
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None
    stored = pickle.dumps(fitted)
    assert len(stored) < 50_000
    assert_allclose(errors(pickle.loads(stored)), errors(gamma(X)) / copies**0.5)


def test_a_feature_that_has_changed_is_refused():
    r = GRID.points.data.copy()
    fitted = me.solve(GRID, me.Moment(r, 3, sigma=0.1))
    summary = fitted.summary()
    r *= 2
    for call in fitted.summary, lambda: summary.estimate(lambda d: d.mean()):
        with pytest.raises(ValueError, match="has changed"):
            call()


def test_functions_of_one_point_keep_their_samples():
    moment = from_samples(lambda x: float(x), X, vectorized=False)
    assert_allclose(errors(me.solve(HALF_LINE, moment)), X.std() / X.mean() ** 2 / 20, rtol=1e-6)


@pytest.mark.parametrize(
    ("support", "constraints", "reason"),
    [
        (GRID, [], "Every target is exact"),
        (GRID, me.Moment(identity, 3), "Every target is exact"),
        (CUBE, me.Marginal("a", {0: 52, 1: 48}), "counts=True"),
        (me.Integers(0, 9), from_samples(identity, [0, 0, 0]), "boundary"),
        (
            GRID,
            [from_samples(identity, X), me.Moment(np.square, upper=11)],
            "'square' is at a bound",
        ),
        (GRID, from_samples(identity, X, within=9), "has bounds and an error"),
        (GRID, from_samples(identity, [3]), "fewer than two"),
        (GRID, from_samples(identity, [3, 3, 3]), "does not vary"),
        (GRID, [me.Moment(identity, X.mean()), from_samples(identity, X)], "repeats other"),
        (HALF_LINE, from_samples(lambda x: np.c_[x, x**2], [0, 2]), "edge of its range"),
    ],
)
def test_an_error_that_would_not_be_valid_is_not_given(support, constraints, reason):
    summary = me.solve(support, constraints).summary()
    assert summary.table[["se", "p", "low", "high"]].isna().all(axis=None)
    assert reason in " ".join(summary.notes)
    found = summary.estimate(lambda d: d.mean())
    assert found["se"].isna().all()
    assert reason in found["note"].iloc[0]


def test_a_feature_of_infinite_variance_has_no_error():
    prior = stats.pareto(1.5)
    fitted = me.solve(me.Interval(1, np.inf), me.Moment(identity, 3, sigma=1), prior=prior)
    assert "infinite variance" in fitted.summary().notes[0]


def test_a_quantile_on_points_has_no_slope():
    assert gamma(X).summary().estimate(lambda d: d.ppf(0.9))["se"].isna().all()


@pytest.mark.parametrize("support", [GRID, HALF_LINE])
def test_a_repeated_feature_changes_no_other_error(support):
    moments = [from_samples(r, X) for r in (identity, np.log, lambda x: 2 * x + 1)]
    summary = me.solve(support, moments).summary()
    plain = gamma(X, support=support).summary()
    assert summary.table["note"].tolist() == ["", "", "redundant"]
    assert_allclose(summary.estimate(lambda d: d.cdf(2)), plain.estimate(lambda d: d.cdf(2)), 1e-5)


def test_a_joint_test_of_a_moment_by_its_name():
    bends = from_samples(lambda x: np.c_[np.log(x), np.sin(x)], X, name="bends")
    summary = me.solve(GRID, [from_samples(identity, X), bends]).summary()
    beta = summary.table["coef"][1:]
    expected = beta @ np.linalg.solve(summary.covariance.iloc[1:, 1:], beta)
    for what in ["bends"], ["bends[0]", "bends[1]"], [lambda d: d.beta[1:]]:
        assert_allclose(summary.test(*what)[:2], (expected, 2), rtol=1e-6)


def test_a_log_odds_ratio_has_woolfs_error():
    cells = TABLE.groupby(["a", "c"], as_index=False).size()
    for fitted in (
        me.loglinear(TABLE, [["a", "c"]]),
        me.loglinear(cells, [["a", "c"]], counts="size"),
    ):
        summary = fitted.summary()
        found = summary.estimate(lambda d: d.logpmf(cells) @ [1, -1, -1, 1])
        assert_allclose(found["se"] ** 2, (1 / cells["size"]).sum(), rtol=1e-6)
        assert (summary.nobs, summary.df) == (400, 3)
        assert summary.estimate(lambda d: d.g2)["se"].isna().all()


def test_tables_of_counts_on_request():
    terms = [["a", "b"], ["b", "c"]]
    margins = [me.Marginal(term, TABLE.value_counts(term)) for term in terms]
    cells = pd.DataFrame(product([0, 1], [0, 1, 2], [0, 1]), columns=list("abc"))
    expected = me.loglinear(TABLE, terms).summary().estimate(lambda d: d.pmf(cells))
    for support in CUBE, me.Finite(cells):
        fitted = me.solve(support, margins)
        summary = fitted.summary("fisher", counts=True)
        assert_allclose(summary.estimate(lambda d: d.pmf(cells)), expected, rtol=1e-5)
        with pytest.raises(ValueError, match="how their errors go together"):
            fitted.summary(counts=True)
        assert "repeats other" in fitted.summary(counts=True, independent=True).notes[0]
    apart = me.solve(CUBE, [me.Marginal("a", {0: 30, 1: 70}), me.Marginal("c", {0: 50, 1: 50})])
    found = apart.summary(counts=True, independent=True).estimate(lambda d: d.mean()[["a", "c"]])
    assert_allclose(found["se"] ** 2, [0.21 / 100, 0.25 / 100], rtol=1e-6)
    with pytest.raises(ValueError, match="whole counts"):
        me.solve(CUBE, me.Marginal("a", {0: 0.3, 1: 0.7})).summary(counts=True)


@pytest.mark.parametrize("weights", [None, "frequency", "sampling"])
def test_ising_and_loglinear_agree_with_moments_from_samples(weights):
    spins = TABLE.clip(upper=1)
    given = None if weights is None else WEIGHTS
    moments = [from_samples(name, spins, given) for name in "abc"]
    moments += [from_samples(np.multiply, spins, given, over=list(pair)) for pair in ("ab", "bc")]
    summaries = [
        fitted.summary("sandwich", weights=weights)
        for fitted in (
            me.solve(me.Product(dict.fromkeys("abc", (0, 1))), moments),
            me.ising(spins, graph=nx.path_graph("abc"), weights=given),
            me.loglinear(spins, [["a", "b"], ["b", "c"]], counts=given),
        )
    ]
    for first, second in combinations(summaries, 2):
        found = (one.estimate(lambda d: d.pmf(spins[:8])) for one in (first, second))
        assert_allclose(*found, rtol=1e-5)
        assert first.nobs == second.nobs
    couplings = summaries[1].estimate(lambda d: [d.couplings[1, 2], d.graph["b"]["c"]["coupling"]])
    assert_allclose(couplings["se"], summaries[0].table["se"].iloc[-1], rtol=1e-6)


def test_a_silent_spin_blanks_only_its_own_errors():
    spins = TABLE.clip(upper=1)
    summary = me.ising(spins.assign(c=0), sigma=0.001).summary()
    assert list(summary.table["se"].dropna().index) == ["a", "b", "a × b"]
    assert_allclose(summary.table["se"].dropna(), errors(me.ising(spins[["a", "b"]])), rtol=1e-3)


def test_options_that_cannot_be_honoured():
    noisy = me.solve(GRID, me.Moment(identity, 3, sigma=1))
    refusals = [
        (noisy, {"cov": "fisher"}, "for targets from samples"),
        (noisy, {"counts": True}, "has none"),
        (gamma(X), {"cov": "HC3"}, "cov must be"),
        (gamma(X), {"weights": "frequency"}, "had no weights"),
        (gamma(X), {"level": 95}, "level must"),
        (gamma(X, WEIGHTS), {"cov": "fisher", "weights": "sampling"}, "need the sandwich"),
        (me.loglinear(TABLE, [["a"]], counts=X), {}, "what the weights mean"),
        (me.loglinear(TABLE, [["a"], ["b"]]).condition({"a": 1}), {}, "conditioned"),
    ]
    for fitted, options, message in refusals:
        with pytest.raises(ValueError, match=message):
            fitted.summary(**options)
