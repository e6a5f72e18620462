"""What follows a classifier's fit: the coverage of its intervals, and the cost of its tests."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

import maxent as me
from tests.benchmarks.data import normal
from tests.benchmarks.race import best_time, duel

SAMPLES = 2000


def risk_ratio_coverage(samples, rows=500):
    """The share of 95% intervals that hold the ratio of the true mean risks of these rows."""
    rng = np.random.default_rng(0)
    age = rng.standard_normal(rows)
    is_exposed = rng.random(rows) < special.expit(0.5 * age)
    X, exposed, spared = (np.c_[age, np.broadcast_to(own, rows)] for own in (is_exposed, 1, 0))

    def risk(rows):
        return special.expit(rows @ [0.8, 0.7] - 1)

    def ratio(model):
        return model.predict_proba(exposed)[:, 1].mean() / model.predict_proba(spared)[:, 1].mean()

    truth = risk(exposed).mean() / risk(spared).mean()
    hits = 0
    for _ in range(samples):
        model = me.LogisticRegression().fit(X, rng.random(rows) < risk(X))
        found = model.summary().estimate(ratio).iloc[0]
        hits += found["low"] < truth < found["high"]
    return hits / samples


def profile_coverage(samples, firth=False, rows=40):
    """The share of 95% intervals that hold a slope of 1. A sample with no interval is a miss."""
    rng = np.random.default_rng(0)
    hits = 0
    for _ in range(samples):
        X = rng.standard_normal((rows, 2))
        y = rng.random(rows) < special.expit(X @ [1, -0.5] - 0.3)
        with warnings.catch_warnings(action="ignore", category=me.SeparationWarning):
            model = me.LogisticRegression(firth=firth).fit(X, y)
        found = model.summary(interval="profile", terms="x0").table.iloc[0]
        hits += found["low"] < 1 < found["high"]
    return hits / samples


def coverage():
    shares = {
        "a risk ratio, 500 rows": risk_ratio_coverage(SAMPLES),
        "a profile interval, 40 rows": profile_coverage(SAMPLES),
        "a profile interval under Firth's penalty, 40 rows": profile_coverage(SAMPLES, firth=True),
    }
    for name, share in shares.items():
        print(f"Coverage of {name}, in {SAMPLES:,} samples: {share:.1%} (goal 93% to 97%)")


def _frame(rows, columns):
    X, y = normal(rows, columns, correlation=0.3)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(y=y), "y ~ " + " + ".join(frame.columns)


def _print_share(name, ours, beside, theirs, goal):
    share = ours / theirs
    print(f"{name:52}{ours * 1e3:10.2f} ms  {share:.2f}× {beside} (goal at most {goal}×)")


def intervals_of_predictions(rows=1_000_000):
    for columns in 10, 30:
        X, y = normal(rows, columns)
        model = me.LogisticRegression().fit(X, y)
        summary = model.summary()
        plain = best_time(lambda model=model, X=X: model.predict_proba(X))
        ours = best_time(lambda summary=summary, X=X: summary.predict(X))
        _print_share(f"predict, {rows:,} × {columns}", ours, "predict_proba", plain, 5)


def anova_of_ten_terms():
    for rows in 1000, 100_000, 1_000_000:
        frame, formula = _frame(rows, 10)
        summary = me.logit(formula, frame).summary()

        def cold(frame=frame, formula=formula):
            for column in range(10):
                me.logit(f"{formula} - x{column}", frame)

        name = f"anova of ten terms, {rows:,} rows"
        _print_share(name, best_time(summary.anova), "ten cold fits", best_time(cold), 0.5)


def average_prediction(rows=100_000, columns=50):
    import marginaleffects
    import statsmodels.formula.api as smf

    frame, formula = _frame(rows, columns)
    model = me.logit(formula, frame)
    result = smf.logit(formula, frame).fit(disp=0)

    def ours():
        found = model.summary().estimate(lambda m: m.predict_proba(frame)[:, 1].mean())
        return found[["estimate", "se"]].to_numpy()

    def theirs():
        return marginaleffects.avg_predictions(result).select("estimate", "std_error").to_numpy()

    duel(f"an average prediction, {rows:,} × {columns}", ours, {"marginaleffects": theirs})


def beside_a_large_factor(levels=100_000, size=8):
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(levels), size)
    X = rng.standard_normal((len(firm), 2)) + rng.standard_normal((levels, 1))[firm]
    y = rng.logistic(size=len(firm)) < X @ [0.5, -0.3]
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(firm=firm, y=y)

    def fit():
        with warnings.catch_warnings(action="ignore", category=me.SeparationWarning):
            return me.logit("y ~ a + b + C(firm)", frame)

    model = fit()
    seconds = best_time(fit), best_time(lambda: model.summary(terms=["a", "b"]))
    print(
        f"Two slopes beside {levels:,} levels, some with one outcome only: "
        f"fit {seconds[0]:.2f} s, errors {seconds[1]:.2f} s"
    )


ALL = [
    coverage,
    intervals_of_predictions,
    anova_of_ten_terms,
    average_prediction,
    beside_a_large_factor,
]
