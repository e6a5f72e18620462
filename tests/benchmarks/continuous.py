"""Race densities against the usual hand-written route: quad inside scipy.optimize."""

import warnings
from functools import partial

import numpy as np
from scipy import integrate, optimize, special

import maxent as me
from tests.benchmarks.race import best_time, record

ACCURACY = 1e-6
INF = np.inf


def power(k):
    return lambda x: x**k


def _law(low, high, features, beta, start):
    """Targets for a known β. The peer needs a start whose mass is finite, and is given one."""
    log_density = partial(_exponent, features, beta)
    means = [
        integrate.tanhsinh(
            lambda x, r=r: r(x) * np.exp(log_density(x)), low, high, rtol=1e-14
        ).integral
        for r in [np.ones_like, *features]
    ]
    return (
        low,
        high,
        features,
        np.array(means[1:]) / means[0],
        np.array(beta),
        np.array(start, float),
    )


def _exponent(features, beta, x):
    return sum(b * r(x) for b, r in zip(beta, features, strict=True))


def laws():
    x, square = power(1), power(2)
    gamma = 0, INF, [x, np.log], np.array([1.2, special.digamma(0.6) + np.log(2)])
    return {
        "normal": _law(-INF, INF, [x, square], [0.75, -0.125], [0, -0.5]),
        "exponential": _law(0, INF, [x], [-0.4], [-1]),
        "gamma, shape 0.6": (*gamma, np.array([-0.5, -0.4]), np.array([-1.0, 0])),
        "von Mises": _law(-np.pi, np.pi, [np.cos, np.sin], [3, 1], [0, 0]),
        "double well": _law(
            -INF, INF, [power(k) for k in range(1, 5)], [0.2, 3, 0.1, -1], [0, 0, 0, -0.5]
        ),
    }


def by_hand(method, low, high, features, targets, start, tol):
    """Minimise the dual with a quad for each integral, or find the root of its gradient."""

    def integral(r, beta):
        def integrand(x):
            return r(x) * np.exp(min(_exponent(features, beta, x), 300))

        return integrate.quad(integrand, low, high, epsabs=0, epsrel=tol)[0]

    def dual(beta):
        mass = integral(lambda x: 1, beta)
        means = np.array([integral(r, beta) for r in features]) / mass
        return np.log(mass) - beta @ targets, means - targets

    if method == "hybr":
        return optimize.root(lambda beta: dual(beta)[1], start, tol=tol).x
    options = {"gtol": tol} | ({"ftol": 0} if method == "L-BFGS-B" else {})
    return optimize.minimize(dual, start, jac=True, method=method, options=options).x


def time_at_accuracy(run, beta):
    """The time at the loosest tolerance that gives β to the accuracy."""
    for tol in 10.0 ** -np.arange(4, 11):
        if np.abs(run(tol) - beta).max() <= ACCURACY * np.abs(beta).max():
            return best_time(partial(run, tol), 0.25)
    return np.inf


def by_maxent(low, high, features, targets, tol=1e-8):
    moments = [me.Moment(r, target) for r, target in zip(features, targets, strict=True)]
    return me.solve(me.Interval(low, high), moments, tol=tol).beta


def race_laws():
    print("| Law | maxent | At its default `tol` | By hand | Its method | Ratio |")
    print("|---|---|---|---|---|---|")
    for name, (*problem, beta, start) in laws().items():
        ours = partial(by_maxent, *problem)
        seconds, default = time_at_accuracy(ours, beta), best_time(ours, 0.25)
        peer, method = min(
            (time_at_accuracy(partial(by_hand, method, *problem, start), beta), method)
            for method in ("BFGS", "L-BFGS-B", "hybr")
        )
        times = " | ".join(f"{1e3 * time:.1f} ms" for time in (seconds, default, peer))
        print(f"| {name} | {times} | {method} | {record(name, peer / seconds):.1f} |")


def normal_on_box(d, tol):
    first, second = np.triu_indices(d)
    covariance = 0.5 + 0.5 * np.eye(d)
    products = me.Moment(lambda x: x[:, first] * x[:, second], covariance[first, second] + 1)
    return me.solve(me.Box([(-INF, INF)] * d), [me.Moment(power(1), 1), products], tol=tol)


def costs():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100_000)
    X = rng.beta(2 + y[:, None], 3, (len(y), 50))
    normal = partial(
        me.solve, me.Interval(-INF, INF), [me.Moment(power(1), 3), me.Moment(power(2), 13)]
    )
    jobs = {
        "Solve a normal and draw a million points": lambda: normal().sample(10**6, 0),
        "`GenerativeMaxEnt`, 100,000 × 50": partial(
            me.GenerativeMaxEnt(me.Box([(0, 1)] * 50)).fit, X, y
        ),
        "Correlated normal, 2 dimensions": partial(normal_on_box, 2, 1e-8),
        "Correlated normal, 3 dimensions": partial(normal_on_box, 3, 1e-8),
        "Correlated normal, 8 dimensions, `tol=1e-2`": partial(normal_on_box, 8, 1e-2),
    }
    print("\n| Job | Time |\n|---|---|")
    for name, job in jobs.items():
        print(f"| {name} | {1e3 * best_time(job, 0.3):.0f} ms |")


def main():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # quad complains of the trial steps whose mass is infinite
        race_laws()
    costs()
