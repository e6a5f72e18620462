"""Problems whose outcome is known by construction."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import sparse, special

import maxent as me

SOLVERS = ["newton", "scipy", "cvxpy"]
DIE = me.Finite(range(1, 7))
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def identity(x):
    return x


def assert_solved_by(report, solver):
    """The named solver did the work, and left Newton's method only the last digits."""
    assert report.solver == solver
    assert report.iterations > 0
    if solver == "newton":
        assert report.handover_residual is None
    else:
        assert report.handover_residual < 1e-4
        assert report.finishing_steps <= 3


def labelled(n, d, classes=2, seed=0, signal=1.0):
    """Normal rows with labels drawn from a softmax model."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, draw_labels(rng, X @ rng.standard_normal((d, classes)) * signal / d**0.5)


def draw_labels(rng, scores):
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def word_counts(n, d, classes=2, words=20, seed=0):
    """Documents whose words follow Zipf's law, so that many words occur in one class only."""
    rng = np.random.default_rng(seed)
    frequency = 1 / np.arange(1, d + 1)
    columns = rng.choice(d, n * words, p=frequency / frequency.sum())
    X = sparse.csr_array((np.ones(n * words), (np.repeat(np.arange(n), words), columns)), (n, d))
    scores = X @ rng.standard_normal((d, classes))
    return X, draw_labels(rng, (scores - scores.mean(axis=0)) / scores.std(axis=0))


def tilted(rng, features, prior=None):
    """A random member of the exponential family of these features."""
    beta = rng.standard_normal(features.shape[1]) / (features.std(axis=0) + 1e-300) / 2
    return special.softmax(features @ beta + (0 if prior is None else np.log(prior)))


def disguise(rng, columns, extra=None):
    """Scale, shift and repeat columns. `extra` is a row, such as a target, treated alike."""
    stacked = columns if extra is None else np.vstack([columns, extra])
    width = stacked.shape[1]
    stacked = stacked[
        :, np.concatenate([np.arange(width), rng.integers(width, size=rng.integers(3))])
    ]
    shift = rng.standard_normal(stacked.shape[1]) * 10.0 ** rng.integers(-1, 4, stacked.shape[1])
    stacked = (stacked + shift) * 10.0 ** rng.uniform(-8, 8, stacked.shape[1])
    return stacked if extra is None else (stacked[:-1], stacked[-1])


def solve_matrix(features, targets=None, prior=None, solver="newton", **options):
    moment = me.Moment(features, targets, **options)
    return me.solve(me.Finite(range(features.shape[0])), moment, prior=prior, solver=solver)


def people(n=400, seed=0):
    """A table of numbers, text and booleans, with an outcome that depends on them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": rng.lognormal(10, 0.5, n),
            "kids": rng.integers(4, size=n),
            "smokes": rng.random(n) < 0.3,
            "town": rng.choice(["east", "north", "west"], n),
            "plan": rng.choice(["free", "paid"], n),
        }
    )
    odds = 0.03 * (frame.age - 50) + 0.8 * frame.smokes - 0.5 * (frame.town == "west")
    return frame.assign(y=(rng.random(n) < special.expit(odds)).astype(int))


def choices(sizes, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"trip": np.repeat(np.arange(len(sizes)), sizes)})
    frame["price"], frame["mode"] = (
        1e3 + rng.standard_normal(len(frame)),
        rng.choice(["bus", "car", "rail"], len(frame)),
    )
    utility = -frame.price + (frame["mode"] == "car") + rng.gumbel(size=len(frame))
    frame["chosen"] = utility == utility.groupby(frame.trip).transform("max")
    return frame.sample(frac=1, random_state=0)
