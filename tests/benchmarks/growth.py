"""Grow one thing at a time, tenfold twice: rows, columns, classes, levels or constraints.

Refusals are timed as fits are. Each line ends with the last step's rise in time and memory.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_entropy
from tests.benchmarks.data import normal
from tests.benchmarks.presence import survey as species
from tests.benchmarks.race import best_time
from tests.memory import peak_memory
from tests.problems import draw_labels


def people(rows=6000, columns=3, levels=4, classes=2):
    """A frame, and the formula of its outcome."""
    rng = np.random.default_rng(3)
    X = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    town = rng.integers(levels, size=rows)
    scores = X @ rng.normal(0, 0.5 / columns**0.5, (columns, classes))
    scores += rng.normal(0, 0.2, (levels, classes))[town]
    frame = pd.DataFrame(X).add_prefix("x")
    formula = "y ~ town + " + " + ".join(frame.columns)
    towns = pd.Categorical.from_codes(town, [f"t{j}" for j in range(levels)])
    return frame.assign(town=towns, y=draw_labels(rng, scores), ward=np.arange(rows) // 6), formula


def after_a_fit(use, **shape):
    frame, formula = people(**shape)
    model = me.logit(formula, frame)
    return lambda: use(model, frame)


def with_options(convert=lambda frame: frame, options=None, **shape):
    frame, _ = people(**shape)
    X = frame.drop(columns=["y", "ward"])
    if (options or {}).get("missing"):
        X.loc[::17, "x0"] = np.nan
    return partial(me.LogisticRegression(**options or {}).fit, convert(X), frame.y.to_numpy())


def in_polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


def path(rows=3000, columns=30, classes=2):
    return partial(me.logistic_path, *normal(rows, columns, classes, rank=3, seed=5))


def cross_validation(rows=3000, columns=30):
    model = me.LogisticRegressionCV(20, l1_ratio=1)
    return partial(model.fit, *normal(rows, columns, rank=3, seed=5))


def choices(sets=600, candidates=4, columns=3):
    frame, formula = people(sets * candidates, columns)
    wins = np.random.default_rng(0).poisson(np.exp(0.3 * frame.x0))
    frame = frame.assign(y=wins, set=np.arange(len(frame)) // candidates)
    return lambda: me.conditional_logit(formula, frame, group="set", counts=True).summary()


def own_features(rows=3000, classes=4):
    X, y = normal(rows, 5, classes)
    weights = np.random.default_rng(0).normal(size=(classes, 5))
    return partial(me.ConditionalMaxEnt(lambda X, j: X * weights[j]).fit, X, y)


def scenarios(points=8000, moments=8, shift=0.05):
    X = normal(points, moments, rank=3, seed=2)[0]
    return me.Finite(range(points)), X, special.softmax(shift * X[:, 0]) @ X


def tilted(kind="exact", **shape):
    support, X, targets = scenarios(**shape)
    count = len(targets)
    options = {
        "within": {"within": 0.01},
        "cov": {"cov": 1e-3 * (np.eye(count) + 0.3)},
    }.get(kind, {})
    if kind == "free total":
        return partial(me.solve, support, me.Moment(X**2, 1.1 * (X**2).sum(0)), normalize=False)
    if kind == "one by one":
        return partial(me.solve, support, list(map(me.Moment, X.T, targets)))
    if kind == "path":
        moment = me.Moment(X, targets, sigma=0.05)
        return partial(me.solve_path, support, moment, np.geomspace(100, 0.1, 8), cv=3)
    return partial(me.solve, support, me.Moment(X, targets, **options))


def errors_of_a_distribution(**shape):
    support, X, targets = scenarios(**shape)
    fitted = me.solve(support, me.Moment(X, targets, sigma=0.05))
    return lambda: fitted.summary().estimate(lambda d: d.entropy())


def checked_distribution(**shape):
    support, X, targets = scenarios(**shape)
    moment = me.Moment(X, targets)
    return partial(assert_maximum_entropy, me.solve(support, moment), support, moment)


def batch(problems=300, points=100, moments=3):
    support, X, _ = scenarios(points, moments)
    tilts = np.random.default_rng(0).normal(0, 0.2 / moments**0.5, (problems, moments))
    return partial(me.solve_many, support, X, special.softmax(tilts @ X.T, axis=1) @ X)


def arms(rows=20_000, count=3, columns=3):
    frame, _ = people(rows, columns, classes=count)
    names = [f"x{j}" for j in range(columns)]
    return lambda: me.balance(frame, "y", names, estimand="ATE").effect("ward", contrast=(0, 1))


def presence(**shape):
    return partial(me.PresenceMaxEnt().fit, *species(**{"variables": 5, "presences": 200} | shape))


def hinges(variables):
    """Products are left out, since they grow with the square of the variables."""
    return partial(me.PresenceMaxEnt("lqh").fit, *species(4000, 200, variables))


def pairwise(rows=4000, sites=8, states=2, method="auto"):
    rng = np.random.default_rng(0)
    samples = rng.integers(states, size=(rows, sites))
    is_copied = rng.random((rows, sites - 1)) < 0.2
    samples[:, 1:][is_copied] = samples[:, :-1][is_copied]
    return partial(me.ising if states == 2 else me.potts, samples, method=method, rng=0, sigma=0.01)


def refused(call, error=me.InfeasibleError):
    def attempt():
        with pytest.raises(error):
            call()

    return attempt


def out_of_reach(**shape):
    """Each target is in its own range, but together they are not."""
    support, X, _ = scenarios(**shape)
    return refused(partial(me.solve, support, me.Moment(X, 0.9 * X.max(axis=0))))


def no_overlap(rows=3000, columns=4):
    frame, _ = people(rows, columns)
    names = [f"x{j}" for j in range(columns)]
    return refused(partial(me.balance, frame, frame[names].sum(axis=1) > 0, names))


def separated(rows=4000, columns=5, classes=2):
    X = normal(rows, columns, rank=2)[0]
    y = (X @ np.random.default_rng(0).normal(size=(columns, classes))).argmax(axis=1)
    return refused(partial(me.LogisticRegression(l2=0).fit, X, y), me.SeparationError)


def _risk_ratio(model, frame):
    treated = frame.assign(x0=1.0)
    return model.summary().estimate(
        lambda m: m.predict_proba(treated)[:, 1].mean() / m.predict_proba(frame)[:, 1].mean()
    )


USES = {
    "anova": lambda model, _: model.summary().anova(),
    "profile intervals": lambda model, _: model.summary(interval="profile"),
    "HC3": lambda model, _: model.summary("HC3"),
    "clustered errors": lambda model, _: model.summary(groups="ward"),
    "intervals on predictions": lambda model, frame: model.summary().predict(frame),
    "estimate": _risk_ratio,
    "marginal effects": lambda model, _: model.summary().marginal_effects,
    "diagnostics": lambda model, _: model.summary().diagnostics,
    "assert_equation_4": lambda model, frame: assert_equation_4(model, frame, frame.y),
}
OPTIONS = {
    "a fit": {},
    "a fit with sign bounds": {"bounds": (0, None)},
    "a standardised elastic net": {"l1": 3, "l2": 1, "standardize": True},
    "a fit with gaps": {"missing": "indicator"},
    "Firth": {"firth": True},
}
FRAME = {"rows": 2000, "columns": 3, "levels": 3}
POINTS = {"points": 2000, "moments": 3}

# Each job, and the least size in each direction.
JOBS = (
    {name: (partial(after_a_fit, use), FRAME) for name, use in USES.items()}
    | {name: (partial(with_options, options=own), FRAME) for name, own in OPTIONS.items()}
    | {
        f"solve, {kind}": (partial(tilted, kind), POINTS)
        for kind in ("exact", "one by one", "within", "cov", "free total", "path")
    }
    | {
        "a fit on polars": (partial(with_options, in_polars), FRAME),
        "a fit of several classes": (partial(with_options, rows=20_000), {"classes": 2}),
        "logistic_path": (path, {"rows": 700, "columns": 30}),
        "logistic_path, classes": (partial(path, 3000, 5), {"classes": 2}),
        "cross-validated lasso": (cross_validation, {"rows": 700, "columns": 12}),
        "choices with counts": (choices, {"sets": 400, "candidates": 3, "columns": 2}),
        "own features": (own_features, {"rows": 2000, "classes": 3}),
        "errors of a distribution": (errors_of_a_distribution, POINTS),
        "assert_maximum_entropy": (checked_distribution, POINTS),
        "solve_many": (batch, {"problems": 300, "points": 60}),
        "solve_many, moments": (partial(batch, points=2000), {"moments": 1}),
        "balance of arms": (arms, {"rows": 3000, "columns": 2}),
        "species": (presence, {"background": 1500, "presences": 30}),
        "species, hinges": (hinges, {"variables": 5}),
        "pseudolikelihood": (
            partial(pairwise, method="pseudolikelihood"),
            {"rows": 2000, "sites": 4},
        ),
        "refusal of targets": (out_of_reach, POINTS),
        "refusal of a balance": (no_overlap, {"rows": 2000, "columns": 2}),
        "refusal of separation": (separated, {"rows": 2000, "columns": 3}),
    }
)


def measure(name, direction):
    make, least = JOBS[name]
    seconds = []
    peaks = []
    for multiple in 1, 10, 100:
        job = make(**{direction: least[direction] * multiple})
        start = time.perf_counter()
        peaks.append(peak_memory(job))
        first = time.perf_counter() - start
        seconds.append(first if first > 2 else best_time(job, 0.05))
    title = f"{name}: {direction} from {least[direction]:,}"
    times = "".join(f"{taken * 1e3:9.1f}" for taken in seconds)
    growth = f"{seconds[2] / seconds[1]:7.1f}{peaks[2] / peaks[1]:7.1f}"
    print(f"{title:52}{times}{growth}{peaks[2] / 1e6:7.0f}", flush=True)


def growth():
    print(f"{'ms at 1, 10 and 100 times the size':79}  ×time  ×peak     MB")
    with warnings.catch_warnings(action="ignore"):
        for name, (_, least) in JOBS.items():
            for direction in least:
                measure(name, direction)
