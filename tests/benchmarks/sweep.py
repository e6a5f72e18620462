"""Time each feature through each interface at three sizes, to find what is slow or grows badly."""

import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_likelihood
from tests.benchmarks.race import best_time
from tests.benchmarks.weighting import survey
from tests.problems import draw_labels

SIZES = 1000, 40_000, 400_000
WIDTH = 24


def raw_columns(rows, seed=7):
    """Skewed amounts, counts, dummies and a year, as tables have them."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((rows, 1))
    z = 0.5 * shared + rng.standard_normal((rows, WIDTH))
    X = np.column_stack(
        [np.exp(0.7 * z[:, :8]), np.floor(np.abs(z[:, 8:14])), z[:, 14:23] > 1, 2000 + 8 * z[:, 23]]
    )
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(0, 0.3, WIDTH)
    return X, draw_labels(rng, np.outer(scores, [0, 1]))


def _memory_map(X, folder):
    np.save(path := Path(folder, f"{len(X)}.npy"), X)
    return np.load(path, mmap_mode="r")


def _frame(X):
    return pd.DataFrame(X).add_prefix("x")


def interfaces(folder):
    return {
        "C order": lambda X: X,
        "Fortran order": np.asfortranarray,
        "float32": lambda X: X.astype(np.float32),
        "memory map": partial(_memory_map, folder=folder),
        "CSR": sparse.csr_array,
        "CSC": sparse.csc_array,
        "pandas": _frame,
        "pandas, mixed types": lambda X: _frame(X).astype({f"x{j}": int for j in range(8, 23)}),
        "polars": lambda X: pl.DataFrame(_frame(X).to_dict("list")),
        "Dask array, threads": lambda X: da.from_array(X, (len(X) // 4, -1)),
        "Dask frame, threads": lambda X: dd.from_pandas(_frame(X), npartitions=4),
    }


def _computed(result):
    return result.compute() if hasattr(result, "compute") else result


def _classifier_jobs(arrange, rows):
    """For each job, our call and scikit-learn's calls."""
    plain, y = raw_columns(rows)
    X, model = arrange(plain), me.LogisticRegression()
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    is_lazy = hasattr(X, "compute")
    training = X, y
    if isinstance(X, dd.DataFrame):  # which pairs only with its own columns
        training = dd.from_pandas(_frame(plain).assign(y=y), X.npartitions), "y"
    model.fit(*training), peer.fit(_computed(X), y)
    return {
        "fit": (lambda: model.fit(*training), None if is_lazy else lambda: peer.fit(X, y)),
        "predict_proba": (
            lambda: _computed(model.predict_proba(X)),
            None if is_lazy else lambda: peer.predict_proba(X),
        ),
        "fit and summary": (lambda: str(model.fit(*training).summary("HC0")), None),
    }


def _other_jobs(rows, folder):
    X, y = raw_columns(rows)
    frame, rng = _frame(X).assign(y=y, set=np.arange(rows) // 4), np.random.default_rng(0)
    frame["chosen"] = np.arange(rows) % 4 == np.repeat(rng.integers(0, 4, rows // 4), 4)
    terms = " + ".join(frame.columns[:WIDTH])
    fitted, path = me.logit(f"y ~ {terms}", frame), Path(folder, "model.json")
    answers, margins = survey(rows, "text")
    answers["spend"] = X[:, 0]
    raking = partial(me.reweight, margins=margins, means={"spend": X[:, 0].mean() * 1.05})
    tilt = [me.Moment(X, X.mean(axis=0) + 0.03 * X.std(axis=0))]
    tilted = me.solve(me.Finite(range(rows)), tilt)
    normal = me.solve(me.Interval(-np.inf, np.inf), [me.Moment(lambda x: x * x, 2.0)])
    graph, four = nx.barabasi_albert_graph(rows // 10, 3, seed=0), y + 2 * (X[:, 14] > 0) * 1
    ensemble, array_fit = me.graph_ensemble(graph), me.LogisticRegression().fit(X, y)
    polars_answers = pl.DataFrame(answers.to_dict("list"))
    return {
        "formula: fit": lambda: me.logit(f"y ~ {terms}", frame),
        "formula: fit, with transforms": lambda: me.logit(f"y ~ {terms} + np.log(x0)", frame),
        "formula: predict_proba": lambda: fitted.predict_proba(frame),
        "formula: clustered summary": lambda: fitted.summary(groups="set"),
        "formula: marginal effects": lambda: fitted.summary().marginal_effects,
        "save and load": lambda: (me.save(fitted, path), me.load(path)),
        "probit": lambda: me.ProbitRegression().fit(X, y),
        "Firth": lambda: me.LogisticRegression(firth=True).fit(X, y),
        "lasso": lambda: me.LogisticRegression(l1=rows / 500).fit(X, y),
        "four classes": lambda: me.LogisticRegression().fit(X[:, :14], four),
        "counts": lambda: me.LogisticRegression().fit_counts(X, np.column_stack([y + 1, 2 - y])),
        "cross-validation": lambda: me.LogisticRegressionCV().fit(X, y),
        "choice model": lambda: me.conditional_logit(f"chosen ~ {terms}", frame, group="set"),
        "own features": lambda: me.ConditionalMaxEnt(lambda X, j: X * j).fit(X, y),
        "assert_equation_4": lambda: assert_equation_4(array_fit, X, y),
        "assert_maximum_likelihood": lambda: assert_maximum_likelihood(array_fit, X, y),
        "Finite: solve": lambda: me.solve(me.Finite(range(rows)), tilt),
        "Finite: sample": lambda: tilted.sample(rows, rng=0),
        "Interval: sample": lambda: normal.sample(rows, rng=0),
        "Interval: cdf": lambda: normal.cdf(X[:, 0]),
        "reweight: pandas": lambda: raking(answers),
        "reweight: polars": lambda: raking(polars_answers),
        "reweight: Dask": lambda: raking(dd.from_pandas(answers, 4)).weights.compute(),
        "reweight and mean": lambda: raking(answers).mean(X[:, 1]),
        "balance and effect": lambda: me.balance(frame, "y", list(frame.columns[:14])).effect(
            "x20"
        ),
        "loglinear": lambda: me.loglinear(answers, [["sex", "age"], ["age", "region"]]),
        "ising": lambda: me.ising(X[:, 14:23]),
        "graph_ensemble": lambda: me.graph_ensemble(graph),
        "graph_ensemble: sample": lambda: ensemble.sample(rng=0),
    }


def _measure(function, peer=None):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    time.sleep(0.2)  # for the idle threads of the last BLAS call to stop spinning
    seconds = best_time(function, 0.1)
    return seconds, peak, np.nan if peer is None else best_time(peer, 0.1) / seconds


def _show(name, by_size):
    seconds, peaks, ratios = np.transpose(by_size)
    times = "".join(f"{s * 1e3:9.1f}" for s in seconds)
    growth = f"{seconds[2] / seconds[1]:7.1f}{peaks[2] / peaks[1]:7.1f}"
    against = "" if np.isnan(ratios).all() else "".join(f"{r:6.1f}" for r in ratios)
    print(f"{name:40}{times}{growth}{peaks[2] / 1e6:7.0f}{against}", flush=True)


def _header():
    sizes = "".join(f"{rows:9,}" for rows in SIZES)
    print(f"{'ms at rows:':40}{sizes}  ×time  ×peak     MB  against scikit-learn")


def classifier_interfaces():
    _header()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, arrange in interfaces(folder).items():
            jobs = [_classifier_jobs(arrange, rows) for rows in SIZES]
            for job in jobs[0]:
                _show(f"{name}: {job}", [_measure(*by_size[job]) for by_size in jobs])


def other_features():
    _header()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        jobs = [_other_jobs(rows, folder) for rows in SIZES]
        for job in jobs[0]:
            _show(job, [_measure(by_size[job]) for by_size in jobs])


ALL = [classifier_interfaces, other_features]
