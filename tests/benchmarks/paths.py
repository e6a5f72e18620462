"""Ensemble refinement over a path of scales, against SciPy on the same dual with warm starts.

Run `python -m tests.benchmarks paths`. Each entrant must bring every residual of every scale within
GOAL deviations, and is timed at its loosest tolerance and its best number of threads.
"""

import time
from functools import partial

import numpy as np
from scipy import optimize, special
from scipy.linalg import blas
from threadpoolctl import threadpool_limits

import maxent as me
from tests.benchmarks.graphs import seconds_to_meet
from tests.benchmarks.race import RESIDUAL, record

SCALES = np.geomspace(1e4, 0.01, 20)
# SciPy's methods stall near 1e-8, where the value no longer changes.
GOAL = 1e-6
# A peer is stopped after this many seconds, which is well behind the best of them.
PATIENCE = 6


def ensemble(kind, frames=20_000, observables=200):
    """Observables of each frame, and noisy measurements of their means in a tilted ensemble."""
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(frames, 12))
    if kind == "scattering":
        distances = 25 * np.exp(0.2 * shapes + rng.normal(0, 0.3, 12))
        angles = np.linspace(0.005, 0.3, observables)
        values = sum(np.sinc(np.outer(distance, angles) / np.pi) for distance in distances.T)
    else:
        values = np.tanh(shapes @ rng.normal(0, 0.4, (12, observables)))
        values += 0.3 * rng.normal(size=values.shape)
    sigma = 0.1 * values.std(axis=0)
    truth = special.softmax(0.7 * shapes[:, 0] - 0.4 * shapes[:, 1]) @ values
    return values, truth + sigma * rng.normal(size=observables), sigma


class Dual:
    """On standardised columns, with each point's probabilities worked out once."""

    def __init__(self, values, targets, sigma):
        self.deviation = values.std(axis=0)
        self.columns = (values - targets) / self.deviation
        self.variances = (sigma / self.deviation) ** 2
        self.beta = None

    def at(self, beta):
        if self.beta is None or (beta != self.beta).any():
            self.beta = beta.copy()
            scores = self.columns @ beta
            self.log_total = special.logsumexp(scores)
            self.p = np.exp(scores - self.log_total)
            self.means = self.p @ self.columns
        return self

    def value_and_gradient(self, beta, scale):
        pull = scale * self.variances * beta
        return self.at(beta).log_total + beta @ pull / 2, self.means + pull

    def hessian(self, beta, scale):
        upper = blas.dsyrk(1.0, (self.columns * np.sqrt(self.at(beta).p)[:, None]).T)
        second = upper + np.triu(upper, 1).T
        return second - np.outer(self.means, self.means) + np.diag(scale * self.variances)


def by_scipy(problem, method, tol):
    dual = Dual(*problem)
    options = {
        "trust-exact": {"hess": dual.hessian, "options": {"gtol": tol}},
        "L-BFGS-B": {"options": {"gtol": tol, "ftol": 0, "maxcor": 30, "maxiter": 1000}},
    }[method]
    betas = [np.zeros(len(dual.deviation))]
    end = time.perf_counter() + PATIENCE
    for scale in SCALES:
        if time.perf_counter() > end:
            betas.append(betas[-1])
            continue
        found = optimize.minimize(
            dual.value_and_gradient, betas[-1], scale, method, True, **options
        )
        betas.append(found.x)
    return [beta / dual.deviation for beta in betas[1:]]


def by_maxent(problem, tol):
    values, targets, sigma = problem
    moment = me.Moment(values, targets, sigma=sigma)
    path = me.solve_path(me.Finite(range(len(values))), moment, SCALES, tol=tol)
    return [fit.beta for fit in path.distributions]


def worst_residual(dual, betas):
    pairs = zip(betas, SCALES, strict=True)
    return max(abs(dual.value_and_gradient(b * dual.deviation, s)[1]).max() for b, s in pairs)


def seconds(fit, tolerances, dual):
    def miss(betas):
        return worst_residual(dual, betas) * RESIDUAL / GOAL

    times = []
    for threads in 1, 2:
        with threadpool_limits(threads):
            times.append(seconds_to_meet(fit, miss, tolerances))
    return min(times)


def main():
    peers = {"trust-exact": [3e-6, 1e-6], "L-BFGS-B": [1e-6]}
    for kind in "scattering", "couplings":
        problem = ensemble(kind)
        dual = Dual(*problem)
        ours = seconds(partial(by_maxent, problem), [1e-6, 1e-7], dual)
        theirs = {
            m: seconds(partial(by_scipy, problem, m), tols, dual) for m, tols in peers.items()
        }
        ratio = record(f"path, {kind}", min(theirs.values()) / ours)
        shown = ", ".join(f"{method} {spent:.2f}" for method, spent in theirs.items())
        print(f"path, {kind}: maxent {ours:.2f} s; {shown}; {ratio:.1f}×", flush=True)
