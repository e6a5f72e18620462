"""The species model with every feature written out, sharing no code with the library."""

from itertools import combinations

import numpy as np
import pandas as pd

MONOMIAL_TABLES = {
    "l": ([10, 30, 100], [1, 0.2, 0.05]),
    "q": ([0, 10, 17, 30, 100], [1.3, 0.8, 0.5, 0.25, 0.05]),
    "p": ([0, 10, 17, 30, 100], [2.6, 1.6, 0.9, 0.55, 0.05]),
}
OTHER_TABLES = {"h": ([0], [0.5]), "t": ([0, 100], [2, 1]), "c": ([0, 10, 17], [0.65, 0.5, 0.25])}


def habitat(background=300, presences=40, seed=0):
    """Whole degrees, skewed rain and a soil. Five presences repeat background rows."""
    rng = np.random.default_rng(seed)
    count = background + presences
    y = (np.arange(count) < presences).astype(int)
    X = pd.DataFrame(
        {
            "heat": np.where(y, rng.normal(22, 3, count), rng.uniform(-10, 41, count)).round(),
            "soil": np.where(y & (rng.random(count) < 0.5), "loam", "clay"),
            "rain": rng.lognormal(6 + 0.3 * y, 0.6),
        }
    )
    X.loc[rng.random(count) < 0.3, "soil"] = "sand"
    X.iloc[-5:] = X.iloc[:5].to_numpy()
    return X, y


def columns(training, X, letters):
    """Each feature's class and values."""
    numeric = list(training.select_dtypes("number"))
    for name in numeric:
        x = X[name].to_numpy(float)
        low, high = training[name].min(), training[name].max()
        knots = np.linspace(low, high, 50)
        if "l" in letters:
            yield "l", x
        if "q" in letters:
            yield "q", x * x
        if "h" in letters:
            yield from (("h", np.interp(x, [knot, high], [0, 1])) for knot in knots[:-1])
            yield from (("h", np.interp(x, [low, knot], [0, 1])) for knot in knots[1:])
        if "t" in letters:
            yield from (("t", x >= low + i * ((high - low) / 51)) for i in range(2, 51))
    if "p" in letters:
        yield from (("p", X[a].to_numpy(float) * X[b]) for a, b in combinations(numeric, 2))
    for name in training.columns.difference(numeric):
        yield from (("c", X[name] == level) for level in sorted(set(training[name])))


def features(training, X, letters):
    return np.column_stack([values for _, values in columns(training, X, letters)]).astype(float)


def problem(X, y, letters, regularization=1):
    """The features of every row, a mask of the background, the presences' means, and λ."""
    kinds = np.array([kind for kind, _ in columns(X, X, letters)])
    F = features(X, X, letters)
    count = y.sum()
    richest = next((kind for kind in "pq" if kind in kinds), "l")
    tables = dict.fromkeys("lqp", MONOMIAL_TABLES[richest]) | OTHER_TABLES
    errors = F[y == 1].std(axis=0, ddof=1) / count**0.5
    candidates = [
        errors * [np.interp(count, *tables[kind]) for kind in kinds],
        np.ptp(F, axis=0) / 1000,
        (kinds == "h") * 0.5 / count,
        (kinds == "t") & (np.ptp(F[y == 1], axis=0) == 0),
    ]
    known = set(X[y == 0].itertuples(index=False))
    is_background = (y == 0) | np.array([row not in known for row in X.itertuples(index=False)])
    return F, is_background, F[y == 1].mean(axis=0), regularization * np.max(candidates, axis=0)
