"""Standard errors of weighted means and effects: closed forms, the jackknife, and coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import maxent as me

GROUPS = {0: 0.5, 1: 0.3, 2: 0.2}


def respondents(rng, n):
    """A biased sample from a population with GROUPS, x ~ N(0, 1) and a mean outcome of 1.2."""
    g, x = rng.choice(3, n, p=[0.3, 0.3, 0.4]), rng.normal(0.3, 1, n)
    y = g + 2 * x + x**2 / 2 + rng.normal(size=n)
    return pd.DataFrame({"g": g, "x": x, "y": y, "base": rng.uniform(1, 2, n)})


def patients(rng, n):
    """The effect is 1 + x, where x ~ N(∓0.25, 1) in the two equally likely arms."""
    t = rng.random(n) < 0.5
    x, g = rng.normal(t / 2 - 0.25), rng.random(n) < expit(t / 2)
    y = 2 * x + g + t * (1 + x) + rng.normal(size=n)
    return pd.DataFrame({"t": t, "x": x, "g": np.where(g, "a", "b"), "y": y})


def test_without_targets_the_error_is_the_usual_one():
    frame = respondents(np.random.default_rng(0), 20)
    mean = me.reweight(frame).mean("y")
    assert (mean.estimate, mean.se, mean.df) == pytest.approx((frame.y.mean(), frame.y.sem(), 19))
    assert mean.interval()[1] == pytest.approx(mean.estimate + 2.093024 * mean.se)


def test_one_margin_gives_the_error_of_post_stratification():
    frame = respondents(np.random.default_rng(0), 50)
    result = me.reweight(frame, margins={"g": GROUPS})
    parts = frame.groupby("g").y.sem() * pd.Series(GROUPS)
    assert result.mean("y").se == pytest.approx(np.linalg.norm(parts))
    assert result.mean(frame.g == 1).se == pytest.approx(0, abs=1e-12)
    assert result.mean("y", given=frame.g == 1).se == pytest.approx(frame.y[frame.g == 1].sem())


def test_clusters_and_strata_give_the_textbook_errors():
    frame = respondents(np.random.default_rng(0), 60)
    frame = frame.assign(school=np.arange(60) // 5 % 6, half=np.arange(60) // 30)
    result, means = me.reweight(frame), frame.groupby(["half", "school"]).y.mean()
    by_school = result.mean("y", clusters="school")
    assert (by_school.se, by_school.df) == pytest.approx((means.groupby("school").mean().sem(), 5))
    nested = result.mean("y", clusters="school", strata="half")
    assert nested.se == pytest.approx(np.linalg.norm(means.groupby("half").sem()) / 2)
    with pytest.raises(ValueError, match="Stratum 0 has only one cluster"):
        result.mean("y", clusters="half", strata="half")


def test_the_error_ignores_the_total_and_counts_a_noisy_target():
    frame = respondents(np.random.default_rng(0), 200)
    small, large = (me.reweight(frame, means={"x": 0}, total=t).mean("y") for t in (1, 1e9))
    assert small.se == pytest.approx(large.se)
    noisy = me.reweight(frame, constraints=me.Moment("x", 0, sigma=0.05)).mean("x")
    assert noisy.se == pytest.approx(0.05, rel=0.01)


def test_no_degrees_of_freedom_give_no_error():
    frame = pd.DataFrame({"g": [0, 1, 2], "y": [1.0, 5, 2]})
    assert np.isnan(me.reweight(frame, margins={"g": GROUPS}).mean("y").se)
    frame = patients(np.random.default_rng(0), 40)
    assert np.isnan(me.balance(frame, "t", "x").effect("y", clusters="t").se)
    assert np.isnan(me.reweight(frame).mean("y", given="t", clusters="t").se)


def test_the_only_row_of_a_level_is_not_taken_to_be_exact():
    frame = pd.DataFrame({"g": [0] * 99 + [1], "y": np.random.default_rng(0).normal(size=100)})
    se = me.reweight(frame, margins={"g": {0: 1, 1: 1}}).mean("y").se
    assert se == pytest.approx(frame.y[:99].std() * np.sqrt(1 / 99 + 1) / 2)


def test_an_outcome_may_be_missing_only_where_it_does_not_count():
    frame = respondents(np.random.default_rng(0), 50)
    frame["y"] = frame.y.astype("Float64").mask(frame.g == 2)
    result = me.reweight(frame, margins={"g": GROUPS})
    with pytest.raises(ValueError, match="'y' is NaN at row"):
        result.mean("y")
    expected = frame.groupby("g").y.mean()[:2] @ [5 / 8, 3 / 8]
    assert result.mean("y", given=lambda f: f.y.notna()).estimate == pytest.approx(expected)


def refitted_error(statistic, frame):
    """The root sum of squares of each row's influence, found by nudging its base weight."""
    centre = statistic(frame).estimate
    nudged = (frame.assign(base=frame.base * (1 + 1e-5 * (frame.index == i))) for i in frame.index)
    return np.linalg.norm([statistic(f).estimate - centre for f in nudged]) / 1e-5


def raked(**options):
    def statistic(frame):
        return me.reweight(frame, margins={"g": GROUPS}, base_weights="base", **options).mean("y")

    return respondents, statistic


def balanced(**options):
    def statistic(frame):
        return me.balance(frame, "t", ["x", "g"], base_weights="base", **options).effect("y")

    return lambda rng, n: patients(rng, n).assign(base=rng.uniform(1, 2, n)), statistic


@pytest.mark.parametrize(
    ("draw", "statistic"),
    [
        raked(means={"x": 0}, bounds=(0.25, 3)),
        raked(constraints=me.Moment("x", upper=0)),
        raked(constraints=me.Moment("x", upper=3)),
        raked(constraints=me.Moment("x", 0, given=lambda f: f.g == 0)),
        balanced(moments=2),
        balanced(estimand="ATE"),
    ],
)
def test_the_error_is_that_of_refitting_the_weights(draw, statistic):
    """Copies of each row make the small-sample correction vanish, and divide the variance."""
    frame = draw(np.random.default_rng(2), 30)
    copied = statistic(pd.concat([frame] * 400, ignore_index=True))
    assert 20 * copied.se == pytest.approx(refitted_error(statistic, frame), rel=3e-3)


def coverage(draw, statistic, truth, repeats, rows=300):
    rng = np.random.default_rng(0)
    intervals = np.array([statistic(draw(rng, rows)).interval() for _ in range(repeats)])
    return np.mean((intervals[:, 0] < truth) & (truth < intervals[:, 1]))


SIMULATIONS = {
    "reweight": (*raked(means={"x": 0}), 1.2),
    "ATT": (*balanced(), 1.25),
    "ATC": (*balanced(estimand="ATC"), 0.75),
    "ATE": (*balanced(estimand="ATE"), 1.0),
}


@pytest.mark.parametrize("name", ["reweight", "ATT"])
def test_intervals_cover_the_truth_at_their_rate(name):
    # Three standard errors of a share of 400.
    assert coverage(*SIMULATIONS[name], repeats=400) == pytest.approx(0.95, abs=0.033)


def test_a_clustered_error_under_bounds_is_that_of_refitting_the_weights():
    """R's survey lets rows at a bound respond to the targets, so it is no oracle here."""
    rng = np.random.default_rng(0)
    count, step = 20, 1e-4
    cluster = np.arange(2000) % count
    x = rng.normal(size=count)[cluster] + rng.normal(size=2000)
    rows = pd.DataFrame({"x": x, "y": x**2})

    def total(base):
        targets = {"means": {"x": x.mean() + 0.3}, "total": 1, "bounds": (0.7, 1.4)}
        return me.reweight(rows, **targets, base_weights=base).total("y", clusters=cluster)

    nudges = step * (cluster == np.arange(count)[:, None])
    slopes = [(total(1 + n).estimate - total(1 - n).estimate) / (2 * step) for n in nudges]
    assert total(None).se == pytest.approx(np.sqrt(count * np.var(slopes, ddof=1)), rel=0.01)
