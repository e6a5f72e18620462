"""Logits with large factors and errors for the numeric terms, against R's fixest and pyfixest.

Run `python -m tests.benchmarks factors`. Every coefficient must be within GAP of its standard
error from the optimum, and every error within that share of itself. Each entrant is timed at the
loosest tolerance that does so, at its best thread count, from a frame in memory.
"""

import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import maxent as me
from tests.benchmarks.race import best_time, record

GAP = 1e-4
OUR_TOLERANCES = [1e-4, 1e-5, 1e-6, 1e-7, 1e-8]
THREADS = 2, 1

# For each pair of tolerances from the loosest, it fits until one is accurate enough. It prints the
# least time of that pair, and then of the defaults.
FIXEST = """
suppressMessages(library(fixest))
arguments <- commandArgs(TRUE)
columns <- strsplit(arguments[2], ",")[[1]]
formula <- as.formula(arguments[3])
read <- function(name) readBin(file.path(arguments[1], name), "double", 1e8)
data <- setNames(as.data.frame(matrix(read("data"), ncol = length(columns))), columns)
for (name in intersect(columns, c("f", "g", "h"))) data[[name]] <- as.integer(data[[name]])
best <- matrix(read("best"), ncol = 2)
run <- function(threads, ...) {
  seconds <- system.time({
    model <- feglm(formula, data, binomial(), nthreads = threads, notes = FALSE, ...)
    errors <- se(model, vcov = "iid", ssc = ssc(K.adj = FALSE))
  })[[3]]
  c(seconds, max(abs(cbind(coef(model), errors) - best) / best[, 2]))
}
for (tol in 10^-(4:10)) {
  inner <- max(min(100 * tol, 1e-3), 1e-6)
  loose <- function(threads) run(threads, glm.tol = tol, fixef.tol = inner)
  first <- loose(2)
  if (first[2] <= as.numeric(arguments[4])) break
}
seconds <- min(first[1], loose(2)[1], loose(1)[1])
cat(if (first[2] <= as.numeric(arguments[4])) seconds else Inf, run(2)[1])
"""


class AbsentError(Exception):
    """A peer is not installed."""


def panel(design, rows=1_000_000, levels=10_000, numbers=3):
    rng = np.random.default_rng(0)

    def draw(count):
        if design != "skewed":
            return rng.integers(count, size=rows)
        shares = rng.permutation(1 / np.arange(1, count + 1))
        return rng.choice(count, rows, p=shares / shares.sum())

    factors = {"f": draw(levels), "g": draw(levels // 10)}
    if design == "nested":
        regions = levels // 20
        has_moved = rng.random(rows) < 0.01
        factors["h"] = np.where(has_moved, draw(regions), factors["f"] % regions)
    effects = {name: rng.normal(0, 0.5, own.max() + 1)[own] for name, own in factors.items()}
    X = rng.normal(size=(rows, numbers))
    if design == "correlated":
        common = 2 * effects["f"] + rng.normal(size=levels)[factors["g"]] + rng.normal(size=rows)
        X = 0.3 * X + np.outer(common, rng.uniform(0.5, 1.5, numbers))
    scores = X @ np.resize([0.5, -0.3, 0.1], numbers) * (3 / numbers) ** 0.5 + sum(effects.values())
    if design == "skewed":
        scores += effects["f"] - 1
    frame = pd.DataFrame(X).add_prefix("x").assign(y=(rng.logistic(size=rows) < scores) * 1)
    return frame.assign(**{name: pd.Categorical(own) for name, own in factors.items()})


WORKLOADS = {
    "even levels": partial(panel, "even"),
    "skewed levels, some with one outcome": partial(panel, "skewed"),
    "a third factor, nearly nested": partial(panel, "nested"),
    "numbers of low rank, tied to the factors": partial(panel, "correlated"),
}
GROWN = {
    "ten times the levels": partial(panel, "even", levels=100_000),
    "ten times the numbers, on 250,000 rows": partial(panel, "even", 250_000, numbers=30),
}


def names(frame):
    return list(frame.filter(regex="^x")), list(frame.select_dtypes("category"))


def by_formula(frame, **options):
    numbers, factors = names(frame)
    model = me.logit("y ~ " + " + ".join(numbers + factors), frame, **options)
    return model.summary(terms=numbers).table[["coef", "se"]].to_numpy()


def by_estimator(frame):
    model = me.LogisticRegression().fit(frame, "y")
    return model.summary(terms=names(frame)[0]).table[["coef", "se"]].to_numpy()


def is_accurate(found, best):
    return (np.abs(found - best) <= GAP * best[:, 1:]).all()


def by_maxent(frame, best):
    tol = next(tol for tol in OUR_TOLERANCES if is_accurate(by_formula(frame, tol=tol), best))
    return min(best_time(partial(by_formula, frame, tol=tol, n_jobs=n), 0.4) for n in THREADS)


def peer_formula(frame):
    return "y ~ " + " | ".join(map(" + ".join, names(frame)))


def by_fixest(frame, best):
    """The time to that accuracy, and that with its default tolerances."""
    if (rscript := shutil.which("Rscript")) is None:
        raise AbsentError("Rscript is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"data": frame.astype(float).to_numpy(), "best": best}.items():
            np.ascontiguousarray(values.T).tofile(Path(folder, name))
        (script := Path(folder, "fit.R")).write_text(FIXEST)
        arguments = folder, ",".join(frame), peer_formula(frame), str(GAP)
        run = subprocess.run([rscript, script, *arguments], capture_output=True, text=True)
    if run.returncode:
        raise AbsentError(" ".join(run.stderr.split()))
    return tuple(map(float, run.stdout.split()))


def by_pyfixest(frame, best, patience):
    """The time to that accuracy or, once that is known to be past `patience`, a lower bound."""
    try:
        import pyfixest
    except ImportError as error:
        raise AbsentError(str(error)) from None

    def run(rows, tol):
        start = time.perf_counter()
        model = pyfixest.feglm(
            peer_formula(frame),
            rows,
            family="logit",
            vcov="iid",
            ssc=pyfixest.ssc(k_adj=False),
            separation_check=["fe"],
            demeaner=pyfixest.MapDemeaner(fixef_tol=max(min(100 * tol, 1e-3), 1e-6)),
            iwls_tol=tol,
            copy_data=False,
            store_data=False,
        )
        return time.perf_counter() - start, np.column_stack([model.coef(), model.se()])

    # A small fit pays for what is loaded on the first call.
    run(frame[:2000].assign(**dict.fromkeys(names(frame)[1], np.arange(2000) % 5)), 1e-2)
    for tol in 10.0 ** -np.arange(4, 11):
        seconds, found = run(frame, tol)
        if is_accurate(found, best) or seconds > patience:
            return seconds
    return np.inf


def race(name, frame, with_pyfixest=True):
    best = by_formula(frame, tol=1e-10)
    ours = by_maxent(frame, best)
    default = best_time(partial(by_formula, frame), 0.5)
    estimator = best_time(partial(by_estimator, frame), 0.5)
    print(
        f"{name}\n  maxent {ours:.2f} s; by default {default:.2f} s, on a frame {estimator:.2f} s"
    )
    peers = {}
    try:
        peers["fixest"], default = by_fixest(frame, best)
        print(f"  fixest {peers['fixest']:.2f} s; by default {default:.2f} s")
    except AbsentError as error:
        print(f"  fixest is absent: {error}")
    if with_pyfixest or not peers:
        try:
            peers["pyfixest"] = by_pyfixest(frame, best, peers.get("fixest", np.inf))
            print(f"  pyfixest at least {peers['pyfixest']:.2f} s")
        except AbsentError as error:
            print(f"  pyfixest is absent: {error}")
    if peers:
        ratio = record(f"large factors: {name}", min(peers.values()) / ours)
        print(f"  fastest peer / maxent {ratio:.2f}", flush=True)


def large_factors():
    with warnings.catch_warnings(action="ignore"):
        for name, make in WORKLOADS.items():
            race(name, make())


def grown_factors():
    """pyfixest would take minutes here, so it runs only where fixest is absent."""
    with warnings.catch_warnings(action="ignore"):
        for name, make in GROWN.items():
            race(name, make(), with_pyfixest=False)


ALL = [large_factors, grown_factors]
