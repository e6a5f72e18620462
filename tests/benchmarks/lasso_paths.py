"""Lasso paths of 100 strengths, against R's glmnet, glmstar and adelie.

Run `python -m tests.benchmarks lasso_paths`. Each entrant must bring every objective within GAP of
its optimum, as a share, and is timed at the loosest tolerance that does so. Times are CPU times on
one thread. The strengths run down to a hundredth of the strongest, or on tall data a thousandth.
"""

import logging
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse, special
from threadpoolctl import threadpool_limits

import maxent as me
from tests.benchmarks.race import record
from tests.memory import peak_memory
from tests.problems import draw_labels, word_counts

GAP = 1e-6
OUR_TOLERANCES = [3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6]
PEER_TOLERANCES = [10.0**-power for power in range(4, 15)]

# It writes its least time, and then each strength's (classes, 1 + columns) table.
GLMNET = """
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
read <- function(name) readBin(file.path(arguments[1], name), "double", 1e8)
y <- read("y")
X <- if (file.exists(file.path(arguments[1], "i"))) {
  sparseMatrix(read("i"), read("j"), x = read("x"), dims = read("shape"), index1 = FALSE)
} else matrix(read("x"), length(y))
lambda <- read("lambda")
glmnet.control(fdev = 0, devmax = 1)
family <- if (max(y) > 1) "multinomial" else "binomial"
run <- function() glmnet(X, y, family, lambda = lambda, standardize = FALSE,
                         thresh = as.numeric(arguments[2]), maxit = 1e7)
clock <- function(times) sum(system.time(for (i in 1:times) model <<- run())[1:2]) / times
seconds <- clock(1)
if (seconds < 1) seconds <- min(seconds, clock(ceiling(0.2 / max(seconds, 0.01))))
tables <- if (max(y) > 1) do.call(rbind, coef(model)) else coef(model)
writeBin(c(seconds, as.vector(as.matrix(tables))), file.path(arguments[1], "answer"))
"""


class AbsentError(Exception):
    """A peer is not installed, or cannot fit this kind of problem."""


def dense(n, d, design, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    if design == "chained":
        for column in range(1, d):
            X[:, column] = 0.7 * X[:, column - 1] + 0.51**0.5 * X[:, column]
    elif design == "low rank":
        X = 0.5 * X + rng.normal(size=(n, 5)) @ rng.normal(0, 0.4, (5, d))
    scores = X[:, rng.choice(d, 20, replace=False)] @ rng.normal(size=(20, classes))
    return X, draw_labels(rng, 1.5 * scores / scores.std(axis=0))


def topics(n, d, classes=2, words=60):
    """Documents whose words come from one of ten topics, each with its own order of frequency."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, d + 1)
    ranks = rng.choice(d, (n, words), p=frequency / frequency.sum())
    orders = np.argsort(np.log(np.arange(1, d + 1)) + rng.normal(0, 1.5, (10, d)), axis=1)
    columns = orders[rng.integers(10, size=(n, 1)), ranks]
    X = sparse.csr_array(
        (np.ones(n * words), (np.arange(n).repeat(words), columns.ravel())), (n, d)
    )
    X.data = np.log1p(X.data)
    scores = X @ rng.normal(size=(d, classes))
    return X, draw_labels(rng, 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0))


SHAPES = [(1000, 10_000, 2), (200, 20_000, 2), (50_000, 100, 2), (500, 50, 2)]
SHAPES += [(5000, 100, 5), (300, 3000, 5)]
WORKLOADS = {
    f"{n:,} × {d:,}, {classes} classes, {design}": partial(dense, n, d, design, classes)
    for n, d, classes in SHAPES
    for design in ("independent", "chained", "low rank")
} | {
    "text 10,000 × 20,000, 2 classes, independent": partial(word_counts, 10_000, 20_000, 2, 60),
    "text 10,000 × 20,000, 2 classes, topics": partial(topics, 10_000, 20_000),
    "text 5,000 × 10,000, 5 classes, topics": partial(topics, 5000, 10_000, 5),
}


def strengths_for(X, y):
    labels = np.eye(y.max() + 1)[y]
    strongest = np.abs(X.T @ (labels - labels.mean(axis=0))).max()
    return strongest * np.geomspace(1, 1e-2 if X.shape[1] > len(y) else 1e-3, 100)


def objectives(X, y, strengths, tables):
    def objective(strength, table):
        scores = X @ table[:, 1:].T + table[:, 0]
        if len(table) == 1:
            scores = np.column_stack([np.zeros(len(y)), scores])
        loss = special.logsumexp(scores, axis=1).sum() - scores[np.arange(len(y)), y].sum()
        return loss + strength * np.abs(table[:, 1:]).sum()

    return np.array([objective(*pair) for pair in zip(strengths, tables, strict=False)])


def timed(function):
    """The least CPU time of a few calls, and the answer."""
    times = []
    while sum(times) < 0.4:
        start = time.process_time()
        answer = function()
        times.append(time.process_time() - start)
    return min(times), answer


def joined(intercepts, coefs, columns):
    coefs = coefs.reshape(len(coefs), -1, columns)
    return np.concatenate([np.reshape(intercepts, (len(coefs), -1, 1)), coefs], axis=2)


def by_maxent(X, y, strengths, tol):
    seconds, path = timed(lambda: me.logistic_path(X, y, strengths, tol=tol))
    return seconds, joined(path.intercepts, path.coefs, X.shape[1])


def by_glmnet(X, y, strengths, tol):
    if (rscript := shutil.which("Rscript")) is None:
        raise AbsentError("Rscript is not on PATH")
    arrays = {"y": y, "lambda": strengths / len(y), "shape": X.shape, "x": X.T}
    if sparse.issparse(X):
        entries = X.tocoo()
        arrays |= {"i": entries.row, "j": entries.col, "x": entries.data}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        (script := Path(folder, "path.R")).write_text(GLMNET)
        run = subprocess.run([rscript, script, folder, str(tol)], capture_output=True, text=True)
        if run.returncode:
            raise AbsentError(" ".join(run.stderr.split()))
        answer = np.fromfile(Path(folder, "answer"))
    return answer[0], answer[1:].reshape(-1, 1 if y.max() == 1 else y.max() + 1, X.shape[1] + 1)


def by_columns(X):
    """As the peers store it, before their clocks start."""
    if not sparse.issparse(X):
        return np.asfortranarray(X)
    X = sparse.csc_matrix(X)
    return sparse.csc_matrix((X.data, X.indices.astype("i"), X.indptr.astype("i")), X.shape)


def by_glmstar(X, y, strengths, tol):
    import glmnet

    model = (glmnet.LogNet if y.max() == 1 else glmnet.MultiClassNet)(
        lambda_values=strengths / len(y), standardize=False
    )
    model.control.thresh = tol
    model.control.fdev = 0
    model.control.devmax = 1
    model.control.maxit = 10**7
    X = by_columns(X)
    seconds, _ = timed(lambda: model.fit(X, y))
    coefs = model.coefs_ if y.max() == 1 else model.coefs_.swapaxes(1, 2)
    return seconds, joined(model.intercepts_, coefs, X.shape[1])


def by_adelie(X, y, strengths, tol):
    import adelie

    adelie.logger.logger.setLevel(logging.CRITICAL)
    classes = y.max() + 1
    family = adelie.glm.binomial(y * 1.0) if classes == 2 else None
    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    options["lmda_path"] = strengths / len(y)
    if family is None:
        raise AbsentError("it penalises the classes of a column as a group")
    X = by_columns(X)
    matrix = adelie.matrix.sparse(X) if sparse.issparse(X) else X
    seconds, state = timed(lambda: adelie.grpnet(matrix, family, **options))
    return seconds, joined(state.intercepts, state.betas.toarray(), X.shape[1])


PEERS = {"glmstar": by_glmstar, "adelie": by_adelie, "glmnet": by_glmnet}


def seconds_to_meet(entrant, tolerances, problem, optima, patience=np.inf):
    """The time and the tolerance, which is None if it was still short when it lost the race."""
    for tol in tolerances:
        seconds, tables = entrant(*problem, tol)
        values = objectives(*problem, tables)
        if len(values) == len(optima) and (values <= optima * (1 + GAP)).all():
            return seconds, tol
        if seconds > patience:
            break
    return seconds, None


def race(name, peers=PEERS):
    me.logistic_path(*dense(100, 20, "independent"))  # Imports, before any clock starts.
    X, y = WORKLOADS[name]()
    problem = X, y, strengths_for(X, y)
    default, tables = by_maxent(*problem, 1e-8)
    optima = objectives(*problem, tables)
    ours, tol = seconds_to_meet(by_maxent, OUR_TOLERANCES, problem, optima)
    assert tol is not None
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    memory = (peak_memory(lambda: me.logistic_path(*problem)) - tables.nbytes) / size
    print(f"{name}: {ours:.4f} s at {tol:g}; {default:.4f} s by default; {memory:.1f}× the input")
    fastest = np.inf
    for peer, entrant in peers.items():
        try:
            patience = min(fastest, 10 * ours)
            seconds, tol = seconds_to_meet(entrant, PEER_TOLERANCES, problem, optima, patience)
        except (AbsentError, ImportError) as reason:
            print(f"  {peer} is absent: {reason}", flush=True)
            continue
        accuracy = "and still short of the optima" if tol is None else f"at {tol:g}"
        print(f"  {peer} {seconds:.4f} s {accuracy}: {seconds / ours:.1f}×", flush=True)
        fastest = min(fastest, seconds)
    if fastest < np.inf:
        record(f"lasso path, {name}", fastest / ours)


def lasso_paths():
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in WORKLOADS:
            race(name)
