"""What the library's guarantees cost, measured against its own plain fits."""

import contextlib
import tracemalloc
import warnings

import numpy as np
from sklearn import datasets

import maxent as me
from maxent.linalg import Dense, parallel, products
from tests.benchmarks.data import flights, normal
from tests.benchmarks.race import best_time
from tests.problems import solve_matrix, word_counts


def _seconds(function):
    def quietly():
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.suppress(me.SeparationError, me.InfeasibleError),
        ):
            function()

    return best_time(quietly)


def _fit(X, y, **options):
    return _seconds(lambda: me.LogisticRegression(**options).fit(X, y))


def _show(name, seconds, baseline=None, against="a ridge fit"):
    ratio = "" if baseline is None else f"{seconds / baseline:6.2f}× {against}"
    print(f"{name:58}{seconds * 1e3:9.1f} ms {ratio}", flush=True)


def growth():
    X, y = normal(500_000, 100)
    tracemalloc.start()
    me.LogisticRegression().fit(X, y)
    print(
        f"500,000 × 100: extra memory is {tracemalloc.get_traced_memory()[1] / X.nbytes:.1%} of X"
    )
    tracemalloc.stop()
    _show("500,000 × 100", _fit(X, y), _fit(*normal(50_000, 100)), "a tenth of the rows")
    _show("5,000,000 × 100", _fit(*normal(5_000_000, 100)), _fit(X, y), "a tenth of the rows")


def _bare_pass(X):
    """The least time to read X once: a product with a vector, by BLAS or on our own threads."""
    vector = np.ones(X.shape[1])

    def on_threads():
        with parallel():
            products(Dense(X), vector[None])

    return min(best_time(read, 0.4) for read in (lambda: X @ vector, on_threads))


def passes():
    for name, (X, y) in {
        "500,000 × 100": normal(500_000, 100),
        "500,000 × 100, correlated": normal(500_000, 100, correlation=0.9),
        "nycflights13": flights(),
        "2,000,000 × 8": normal(2_000_000, 8, correlation=0.3),
        "2,000,000 × 50": normal(2_000_000, 50),
    }.items():
        _show(f"default fit, {name}", _fit(X, y), _bare_pass(X), "a bare pass")


def proofs():
    shapes = (
        (1000, 10),
        (200_000, 50),
        (500_000, 100),
        (100_000, 50, 10),
        (20_000, 2000),
        (30_000, 400, 10),
    )
    for shape in shapes:
        X, y = normal(*shape)
        _show(f"default fit, {shape}", _fit(X, y), _fit(X, y, l2=0.5))
    X, y = flights()
    _show("default fit, nycflights13", _fit(X, y), _fit(X, y, l2=0.5))


def diagnoses():
    X, y = normal(200_000, 50)
    rare = X.copy()
    rare[:, 7] = (np.arange(len(y)) % 10_000 == 0) * y
    ordinary = _fit(X, y)
    for name, data in {"complete": (X, X.sum(axis=1) > 0), "a rare level": (rare, y)}.items():
        _show(f"separation found: {name}", _fit(*data, l2=0), ordinary, "an ordinary fit")
        _show(f"separation found and refitted: {name}", _fit(*data), ordinary, "an ordinary fit")
    ordinary, inside = _seconds(lambda: solve_matrix(X, np.full(50, 0.1))), np.full(50, 0.1)
    tied = np.column_stack([X[:, :49], X[:, 0] + X[:, 1]])
    for name, problem in {
        "one target out of range": (X, np.append(inside[1:], 9)),
        "three contradictory targets": (tied, inside),
        "all targets far out together": (X, np.full(50, 1.2)),
    }.items():
        _show(
            f"infeasible: {name}",
            _seconds(lambda p=problem: solve_matrix(*p)),
            ordinary,
            "an ordinary fit",
        )


def separated_defaults():
    _show("iris", _fit(*datasets.load_iris(return_X_y=True)))
    _show("digits", _fit(*datasets.load_digits(return_X_y=True)))
    for shape in (100_000, 100_000, 2), (20_000, 20_000, 10):
        X, y = word_counts(*shape, words=60)
        _show(f"default fit, word counts {shape}", _fit(X, y), _fit(X, y, l2=0.5))


ALL = [growth, passes, proofs, diagnoses, separated_defaults]
