"""Contests between classifiers."""

import time
from importlib import import_module

import numpy as np
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression

import maxent as me
from tests.benchmarks.race import OBJECTIVE_GAP, Contest, Entrant, record
from tests.problems import draw_labels

L2 = 0.5


def _tolerance(name, tol):
    return {} if tol is None else {name: tol}


def _deviation(X):
    mean = X.mean(axis=0, dtype=float)
    variance = (X * X).mean(axis=0, dtype=float) - mean**2
    return np.sqrt(np.where(variance > 0, variance, 1))


def judge(X, y, l2, l1=0.0):
    deviation, observed = _deviation(X), np.eye(y.max() + 1)[y]

    def assess(model):
        coef = np.atleast_2d(model.coef_).astype(float)
        scores = X @ coef.T + model.intercept_
        if len(coef) == 1:
            scores = np.column_stack([np.zeros(len(y)), scores])
        logs = special.log_softmax(scores, axis=1)
        errors = (np.exp(logs) - observed)[:, -len(coef) :]
        gradient = errors.T @ X + 2 * l2 * coef
        gradient += np.where(coef == 0, np.clip(-gradient, -l1, l1), l1 * np.sign(coef))
        objective = -(logs * observed).sum() + l2 * (coef**2).sum() + l1 * np.abs(coef).sum()
        return objective, max(
            np.abs(gradient / deviation).max(), np.abs(errors.sum(0)).max()
        ) / len(y)

    return assess


def ours(X, y, **penalty):
    def fit(tol, threads):
        return me.LogisticRegression(**penalty, **_tolerance("tol", tol)).fit(X, y)

    return Entrant("maxent", fit)


def _scikit_learn(X, y, solver, **options):
    def fit(tol, threads):
        effort = {} if tol is None else {"tol": tol, "max_iter": 10_000}
        # liblinear penalises the intercept, unless its column is made large.
        scaling = {"intercept_scaling": 1000} if solver == "liblinear" and tol else {}
        return LogisticRegression(solver=solver, **options, **effort, **scaling).fit(X, y)

    return Entrant(solver, fit)


def _intelex(X, y):
    def fit(tol, threads):
        from sklearnex.linear_model import LogisticRegression

        effort = {} if tol is None else {"tol": tol, "max_iter": 10_000}
        return LogisticRegression(C=1 / (2 * L2), n_jobs=threads, **effort).fit(X, y)

    return Entrant("intelex", fit, prepare=lambda: import_module("sklearnex.linear_model"))


def _glum(X, y, alpha, l1_ratio):
    X = sparse.csc_matrix(X) if sparse.issparse(X) else X

    def fit(tol, threads):
        from glum import GeneralizedLinearRegressor

        options = {"alpha": alpha / len(y), "l1_ratio": l1_ratio, **_tolerance("gradient_tol", tol)}
        return GeneralizedLinearRegressor(family="binomial", **options).fit(X, y)

    return Entrant("glum", fit, prepare=lambda: import_module("glum"))


def _skglm(X, y, l1):
    arrange = sparse.csc_matrix if sparse.issparse(X) else np.asfortranarray
    X = arrange(X)

    def fit(tol, threads, X=X, y=y):
        from skglm import SparseLogisticRegression

        effort = {} if tol is None else {"tol": tol, "max_iter": 200}
        return SparseLogisticRegression(alpha=l1 / len(y), **effort).fit(X, y)

    return Entrant("skglm", fit, prepare=lambda: fit(1e-4, 1, arrange(X[:200, :20]), y[:200]))


def _narrow_indices(X):
    if sparse.issparse(X):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def ridge(X, y, likely="intelex"):
    """The `likely` winner runs first, so that the others can be stopped sooner."""
    X, is_binary = _narrow_indices(X), y.max() == 1
    fits_a_hessian = X.shape[1] * (1 if is_binary else y.max() + 1) <= 5000
    solvers = (
        ["lbfgs", "newton-cg"]
        + ["newton-cholesky"] * int(fits_a_hessian)
        + ["liblinear"] * int(is_binary)
    )
    peers = [_intelex(X, y), *(_scikit_learn(X, y, s, C=1 / (2 * L2)) for s in solvers)]
    peers += [_glum(X, y, 2 * L2, 0)] * int(is_binary and fits_a_hessian)
    peers.sort(key=lambda peer: peer.name != ("newton-cg" if sparse.issparse(X) else likely))
    return Contest(ours(X, y, l2=L2), peers, judge(X, y, L2))


def lasso(X, y, share):
    """`share` is of the least penalty that makes every coefficient 0."""
    X = _narrow_indices(X)
    l1 = share * np.abs((y - y.mean()) @ X).max()
    peers = [
        _skglm(X, y, l1),
        _scikit_learn(X, y, "liblinear", C=1 / l1, l1_ratio=1),
        _glum(X, y, l1, 1),
    ]
    if sparse.issparse(X):
        peers.insert(0, peers.pop(1))
    return Contest(ours(X, y, l1=l1), peers, judge(X, y, 0, l1))


def lbfgsb(dual, size, bounds=None):
    def fit(tol, threads):
        options = {} if tol is None else {"gtol": tol, "ftol": 0}
        return optimize.minimize(
            dual, np.zeros(size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    return Entrant("L-BFGS-B", fit)


def tagger(n=100_000, labels=45, width=200_000, contexts=50_000, per_row=10):
    """Indicators of (context, label) pairs, as in a part-of-speech tagger.

    Contexts follow Zipf's law, and a commoner context pairs with more labels.
    """
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, contexts + 1)
    active = rng.choice(contexts, n * per_row, p=frequency / frequency.sum())
    X = sparse.csr_array(
        (np.ones(n * per_row), (np.repeat(np.arange(n), per_row), active)), (n, contexts)
    )
    X.data[:] = 1
    pairs = np.argsort(rng.random((contexts, labels)) / frequency[:, None] ** 0.5, axis=None)[
        :width
    ]
    context, label = np.divmod(np.sort(pairs), labels)
    by_label = [
        _narrow_indices(
            X
            @ sparse.csr_array(
                (np.ones((label == j).sum()), (context[label == j], np.flatnonzero(label == j))),
                (contexts, width),
            )
        )
        for j in range(labels)
    ]
    stacked = sparse.vstack(by_label, "csr")
    y = draw_labels(rng, (stacked @ rng.standard_normal(width)).reshape(labels, n).T)
    target = stacked[y * n + np.arange(n)].sum(axis=0)

    def dual(beta):
        scores = (stacked @ beta).reshape(labels, n)
        top = scores.max(axis=0)
        p = np.exp(scores - top)
        sums = p.sum(axis=0)
        value = (np.log(sums) + top).sum() - beta @ target + L2 * beta @ beta
        return value / n, ((p / sums).ravel() @ stacked - target + 2 * L2 * beta) / n

    def fit(tol):
        start = time.perf_counter()
        model = me.ConditionalMaxEnt(lambda _, j: by_label[j], l2=L2, tol=tol).fit(X, y)
        return time.perf_counter() - start, dual(model.beta_)[0]

    at_default, optimum = fit(1e-8)
    fits = map(fit, [1e-4, 3e-5, 1e-5, 1e-6, 1e-7, 1e-8])
    seconds = next(taken for taken, value in fits if value <= optimum * (1 + OBJECTIVE_GAP))

    def stop(intermediate_result):
        is_there = intermediate_result.fun <= optimum * (1 + OBJECTIVE_GAP)
        if is_there or time.perf_counter() - start > 20 * seconds:
            raise StopIteration

    start, options = time.perf_counter(), {"ftol": 0, "gtol": 0}
    result = optimize.minimize(
        dual, np.zeros(width), jac=True, method="L-BFGS-B", callback=stop, options=options
    )
    theirs = time.perf_counter() - start
    record("45 labels, 200,000 own features", theirs / seconds)
    print(
        f"45 labels, 200,000 own features: {seconds:.1f} s ({at_default:.1f} s by default); "
        f"L-BFGS-B {theirs:.1f} s, {theirs / seconds:.1f}×, with a gap of "
        f"{result.fun / optimum - 1:.0e}"
    )


def dual_judge(dual, deviation):
    def assess(beta):
        value, gradient = dual(beta)
        return value, np.abs(gradient / deviation).max()

    return assess
