"""Lasso paths of 100 strengths, against R's glmnet, glmstar and adelie.

Run `python -m tests.benchmarks lasso_paths`. Each entrant must bring every objective within GAP of
its optimum, as a share. It is timed by the wall clock at the loosest tolerance that does so, on the
better of one and two threads. The strengths run down to a hundredth of the strongest, or on tall
data a thousandth.
"""

import logging
import shutil
import subprocess
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import maxent as me
from tests.benchmarks.race import record
from tests.memory import peak_memory
from tests.problems import draw_labels, word_counts

GAP = 1e-6
OUR_TOLERANCES = [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6]
PEER_TOLERANCES = [10.0**-power for power in range(2, 16)]
# A search for a tolerance starts at this place in either list, and goes both ways.
FIRST_TRIED = 4
# A peer is given up once it is still short after so many times our time, which is then its score.
PATIENCE = 10
# A run of more seconds than this varies too little to be worth repeating.
LONG_RUN = 0.6

# For each tolerance that it reads, it saves each strength's table, and prints its time.
GLMNET = """
suppressMessages(library(glmnet))
folder <- commandArgs(TRUE)[1]
read <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
X <- if (file.exists(file.path(folder, "i"))) {
  sparseMatrix(read("i"), read("j"), x = read("x"), dims = read("shape"), index1 = FALSE)
} else matrix(read("x"), length(y))
lambda <- read("lambda")
glmnet.control(fdev = 0, devmax = 1)
family <- if (max(y) > 1) "multinomial" else "binomial"
for (i in 1:3) glmnet(X[, 1:2], y, family, lambda = lambda, standardize = FALSE)
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  start <- Sys.time()
  model <- glmnet(X, y, family, lambda = lambda, standardize = FALSE,
                  thresh = as.numeric(line), maxit = 1e7)
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  tables <- if (max(y) > 1) do.call(rbind, coef(model)) else coef(model)
  writeBin(as.vector(as.matrix(tables)), file.path(folder, "answer"))
  cat(seconds, "\\n")
  flush(stdout())
}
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
    used = np.flatnonzero(tables[:, :, 1:].any(axis=(0, 1)))
    X = X[:, used]

    def objective(strength, table):
        coefs = table[:, 1 + used]
        scores = (X @ coefs.T + table[:, 0]).T
        if len(table) == 1:
            loss = np.logaddexp(0, scores[0]).sum() - scores[0] @ y
        else:
            loss = np.logaddexp.reduce(scores).sum() - scores[y, np.arange(len(y))].sum()
        return loss + strength * np.abs(coefs).sum()

    return np.array([objective(*pair) for pair in zip(strengths, tables, strict=False)])


def timed(function, threads):
    with threadpool_limits(threads):
        start = time.perf_counter()
        answer = function()
        return time.perf_counter() - start, answer


def joined(intercepts, coefs, columns):
    coefs = coefs.reshape(len(coefs), -1, columns)
    return np.concatenate([np.reshape(intercepts, (len(coefs), -1, 1)), coefs], axis=2)


# Each entrant gives a function of the tolerance and the threads. That returns its time, and a
# function that gives a (classes, 1 + columns) table for each strength.


@contextmanager
def by_maxent(X, y, strengths):
    def run(tol, threads):
        seconds, path = timed(lambda: me.logistic_path(X, y, strengths, tol=tol), threads)
        return seconds, lambda: joined(path.intercepts, path.coefs, X.shape[1])

    yield run


@contextmanager
def by_glmnet(X, y, strengths):
    if (rscript := shutil.which("Rscript")) is None:
        raise AbsentError("Rscript is not on PATH")
    arrays = {"y": y, "lambda": strengths / len(y), "shape": X.shape, "x": X.T}
    if sparse.issparse(X):
        entries = X.tocoo()
        arrays |= {"i": entries.row, "j": entries.col, "x": entries.data}
    shape = -1, 1 if y.max() == 1 else y.max() + 1, X.shape[1] + 1
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, values in arrays.items():
            np.ascontiguousarray(values, float).tofile(folder / name)
        (folder / "path.R").write_text(GLMNET)
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        pipes["stderr"] = stack.enter_context((folder / "errors").open("w"))
        r = stack.enter_context(subprocess.Popen([rscript, folder / "path.R", folder], **pipes))

        def run(tol, threads):
            """It has no threads."""
            r.stdin.write(f"{tol}\n".encode())
            r.stdin.flush()
            if not (line := r.stdout.readline()):
                raise AbsentError(" ".join((folder / "errors").read_text().split()))
            return float(line), lambda: np.fromfile(folder / "answer").reshape(shape)

        yield run


def by_columns(X):
    """As the peers store it, before their clocks start."""
    if not sparse.issparse(X):
        return np.asfortranarray(X)
    X = sparse.csc_matrix(X)
    return sparse.csc_matrix((X.data, X.indices.astype("i"), X.indptr.astype("i")), X.shape)


@contextmanager
def by_glmstar(X, y, strengths):
    import glmnet

    X = by_columns(X)

    def run(tol, threads):
        model = (glmnet.LogNet if y.max() == 1 else glmnet.MultiClassNet)(
            lambda_values=strengths / len(y), standardize=False
        )
        model.control.thresh = tol
        model.control.fdev = 0
        model.control.devmax = 1
        model.control.maxit = 10**7
        seconds, _ = timed(lambda: model.fit(X, y), threads)
        coefs = model.coefs_ if y.max() == 1 else model.coefs_.swapaxes(1, 2)
        return seconds, lambda: joined(model.intercepts_, coefs, X.shape[1])

    yield run


@contextmanager
def by_adelie(X, y, strengths):
    import adelie

    if y.max() > 1:
        raise AbsentError("it penalises the classes of a column as a group")
    adelie.logger.logger.setLevel(logging.CRITICAL)
    family = adelie.glm.binomial(y * 1.0)
    X = by_columns(X)

    def run(tol, threads):
        options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
        options |= {"lmda_path": strengths / len(y), "n_threads": threads}
        matrix = adelie.matrix.sparse(X, n_threads=threads) if sparse.issparse(X) else X
        seconds, state = timed(lambda: adelie.grpnet(matrix, family, **options), threads)
        return seconds, lambda: joined(state.intercepts, state.betas.toarray(), X.shape[1])

    yield run


PEERS = {"glmstar": by_glmstar, "glmnet": by_glmnet, "adelie": by_adelie}


def loosest(run, tolerances, miss, place=FIRST_TRIED, patience=np.inf):
    """A time, the place of the loosest sufficient tolerance, and whether it was found.

    The search ends early at one that is too loose and yet takes longer than `patience`.
    """
    short = -1
    enough = len(tolerances)
    times = {}
    while enough > short + 1:
        times[place], tables = run(tolerances[place], 1)
        # No entrant is put out by a hiccup, or by the costs of its first call.
        if patience < times[place] < LONG_RUN * (4 if len(times) == 1 else 1):
            times[place] = min(times[place], run(tolerances[place], 1)[0])
        if (excess := miss(tables())) <= 1:
            enough = place
            place -= 1
            continue
        short = place
        if times[place] > patience:
            break
        # A step gains about a digit. If a jump goes too far, the search comes back.
        is_hopeless = excess > 20 and times[place] < patience / 3
        place = min(place + 1 + is_hopeless, enough - 1)
    place = enough if enough == short + 1 and enough in times else short
    return times[place], place, place == enough


def least_time(run, tol, first):
    """The time on the better of two threads and one, which took `first`, and those threads."""
    times = {1: [first], 2: []}
    while not times[2] or sum(times[1] + times[2]) < LONG_RUN:
        for threads in (2, 1) if first < LONG_RUN else (2,):
            times[threads].append(run(tol, threads)[0])
    return min((min(seconds), threads) for threads, seconds in times.items())


def race(name, peers=PEERS):
    X, y = WORKLOADS[name]()
    problem = X, y, strengths_for(X, y)
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    with threadpool_limits(2):
        peak = peak_memory(lambda: me.logistic_path(*problem))

    def miss(tables):
        values = objectives(*problem, tables)
        return (values / optima - 1).max() / GAP if len(values) == len(optima) else np.inf

    with by_maxent(*problem) as run:
        default, tables = run(1e-8, 2)
        optima = objectives(*problem, tables())
        memory = (peak - tables().nbytes) / size
        ours, place, is_enough = loosest(run, OUR_TOLERANCES, miss)
        tol = OUR_TOLERANCES[place]
        assert is_enough
        ours, threads = least_time(run, tol, ours)
    print(f"{name}: {ours:.4f} s at {tol:g} on {threads}; {default:.4f} s by default", end="; ")
    print(f"memory {memory:.1f}× the input")
    fastest = np.inf
    start = FIRST_TRIED
    for peer, entrant in peers.items():
        # Only adelie has threads, and two at most halve its time.
        lead = fastest * (2 if peer == "adelie" else 1.2)
        try:
            with entrant(*problem) as run:
                patience = min(lead, PATIENCE * ours)
                seconds, place, is_enough = loosest(run, PEER_TOLERANCES, miss, start, patience)
                tol = PEER_TOLERANCES[place]
                threads = 1
                is_near = is_enough and seconds < max(patience, LONG_RUN)
                if seconds < lead and (is_near or peer == "adelie"):
                    seconds, threads = least_time(run, tol, seconds)
        except (AbsentError, ImportError) as reason:
            print(f"  {peer} is absent: {reason}", flush=True)
            continue
        accuracy = f"at {tol:g} on {threads}" + ("" if is_enough else ", still short of the optima")
        print(f"  {peer} {seconds:.4f} s {accuracy}: {seconds / ours:.1f}×", flush=True)
        fastest = min(fastest, seconds)
        start = max(place - is_enough, 0)
    if fastest < np.inf:
        record(f"lasso path, {name}", fastest / ours)


def lasso_paths():
    me.logistic_path(*dense(100, 20, "independent"))  # Imports, before any clock starts.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in WORKLOADS:
            race(name)
