"""Derive named laws from their moments, then reach logistic regression by both routes."""

import numpy as np
from scipy import special, stats

import maxent as me

REALS, POSITIVE, UNIT = me.Interval(-np.inf, np.inf), me.Interval(0, np.inf), me.Interval(0, 1)
psi = special.digamma


def x(points):
    return points


LAWS = {
    "uniform": (UNIT, [], stats.uniform()),
    "exponential": (POSITIVE, [(x, 2)], stats.expon(scale=2)),
    "normal": (REALS, [(x, 3), (np.square, 13)], stats.norm(3, 2)),
    "Laplace": (REALS, [(np.abs, 2)], stats.laplace(scale=2)),
    "gamma": (POSITIVE, [(x, 3), (np.log, psi(3))], stats.gamma(3)),
    "beta": (
        UNIT,
        [(np.log, psi(2) - psi(7)), (lambda x: np.log1p(-x), psi(5) - psi(7))],
        stats.beta(2, 5),
    ),
    "log-normal": (POSITIVE, [(np.log, 0), (lambda x: np.log(x) ** 2, 1)], stats.lognorm(1)),
    "von Mises": (
        me.Interval(-np.pi, np.pi),
        [(np.cos, special.i1(2) / special.i0(2)), (np.sin, 0)],
        stats.vonmises(2),
    ),
    "geometric": (me.Integers(1, np.inf), [(x, 4)], stats.geom(1 / 4)),
}

print(f"{'law':12} {'entropy':>8}  {'cdf gap to SciPy':16}  beta")
for name, (support, moments, known) in LAWS.items():
    fitted = me.solve(support, [me.Moment(r, target) for r, target in moments])
    points = fitted.ppf([0.1, 0.5, 0.9])
    gap = np.abs(fitted.cdf(points) - known.cdf(points)).max()
    print(f"{name:12} {fitted.entropy():8.4f}  {gap:<16.0e}  {fitted.beta.round(4)}")

print("\nTwo classes of exponential waiting times. The true log-odds are 0 + 0.5 x0 - 0.5 x1.")
rng = np.random.default_rng(0)
for count in 100, 10_000, 300_000:
    y = rng.integers(2, size=count)
    X = rng.exponential(np.array([[1, 2], [2, 1]])[y])
    generative = me.GenerativeMaxEnt(me.Box([(0, np.inf)] * 2)).fit(X, y).to_logistic()
    by_equation_1 = generative.reference_form().to_numpy()[0]
    by_equation_4 = me.LogisticRegression().fit(X, y).reference_form().to_numpy()[0]
    print(f"{count:7,} rows: by (1) {by_equation_1.round(3)}, by (4) {by_equation_4.round(3)}")
