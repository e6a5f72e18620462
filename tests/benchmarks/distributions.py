"""Contests between solvers for distributions."""

import numpy as np
from scipy import special

import maxent as me
from tests.benchmarks.classifiers import dual_judge, lbfgsb
from tests.benchmarks.data import normal
from tests.benchmarks.race import Contest, Entrant


def _tilted_mean(features, seed=1):
    scores = features @ np.random.default_rng(seed).standard_normal(features.shape[1])
    return special.softmax(0.7 * scores / scores.std()) @ features


def _solver(features, moment):
    def fit(tol, threads):
        support = me.Finite(range(len(features)))
        return me.solve(support, moment, **({} if tol is None else {"tol": tol}))

    return fit


def moments(n=1_000_000, m=30, correlation=0.8):
    features = normal(n, m, correlation=correlation)[0]
    target = _tilted_mean(features)

    def dual(beta):
        scores = features @ beta
        top = scores.max()
        p = np.exp(scores - top)
        return np.log(p.mean()) + top - beta @ target, p @ features / p.sum() - target

    solve = _solver(features, me.Moment(features, target))
    ours = Entrant("maxent", lambda *options: solve(*options).beta)
    return Contest(ours, [lbfgsb(dual, m)], dual_judge(dual, features.std(axis=0)))


def bounded_views(n=1_000_000, m=20):
    """Views on daily returns: a quarter exact, and the others bounds of which some are active."""
    features = 0.01 * normal(n, m, correlation=0.6)[0]
    target, exact = _tilted_mean(features), np.arange(m) % 4 == 0
    lower = np.where(exact | (np.arange(m) % 2 == 1), target, -np.inf)
    upper = np.where(np.arange(m) % 2 == 0, target, np.inf)
    signs, deviation = np.where(np.isinf(upper), -1, 1)[~exact], features.std(axis=0)
    A, b = np.vstack([np.ones(n), features.T[exact]]), np.append(1, target[exact])[:, None]
    G, h = features.T[~exact] * signs[:, None], (target[~exact] * signs)[:, None]
    prior = np.full((n, 1), 1 / n)

    def pooling(method):
        def fit(tol, threads):
            from entropy_pooling import ep

            return ep(prior, A, b, G, h, method)[:, 0]

        # It takes no tolerance.
        return Entrant(f"entropy-pooling {method}", fit, tolerances=[None])

    def judge(p):
        means = p @ features
        miss = np.maximum(np.maximum(lower - means, means - upper), 0) / deviation
        return special.entr(p).sum() * -1, max(miss.max(), abs(p.sum() - 1))

    solve = _solver(features, me.Moment(features, lower=lower, upper=upper))
    ours = Entrant("maxent", lambda *options: solve(*options).probabilities)
    return Contest(ours, [pooling("TNC"), pooling("L-BFGS-B")], judge)
