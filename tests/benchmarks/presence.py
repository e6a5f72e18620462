"""The species model against R's maxnet, and the memory of predicting a large map."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import maxent as me
from tests.benchmarks.race import best_time, record
from tests.memory import peak_memory

# It prints its time, and its objective: log Σ exp(β·f) − β·(mean f at presences) + Σ λ·|β|.
# The presences equal no background row, so the sum is over every row.
MAXNET = """
library(maxnet)
invisible(loadNamespace("glmnet"))
rows <- read.csv(commandArgs(TRUE)[1])
y <- rows$y
X <- rows[names(rows) != "y"]
seconds <- system.time(model <- maxnet(y, X))[["elapsed"]]
scores <- predict(model, X, clamp = FALSE, type = "link")
penalty <- sum(model$penalty.factor[names(model$betas)] * abs(model$betas))
cat(seconds, sprintf("%.12f", log(sum(exp(scores))) - mean(scores[y == 1]) + penalty))
"""


def climate(cells, variables, rng):
    """Correlated variables, every third of them skewed as rainfall is."""
    mixing = np.random.default_rng(0).standard_normal((4, variables)) / 2
    X = rng.standard_normal((cells, 4)) @ mixing + 0.7 * rng.standard_normal((cells, variables))
    X[:, 2::3] = np.exp(X[:, 2::3] / 2)
    return X


def survey(background=10_000, presences=500, variables=15, seed=0):
    rng = np.random.default_rng(seed)
    land = climate(20 * background, variables, rng)
    scores = -((land[:, 0] - 0.5) ** 2) + np.minimum(land[:, 1], 0) + np.log(land[:, 2])
    scores += 0.5 * land[:, 3] * np.tanh(land[:, 4])
    found = rng.choice(len(land), presences, replace=False, p=special.softmax(scores))
    X = np.vstack([land[found], climate(background, variables, rng)])
    return pd.DataFrame(X).add_prefix("v"), (np.arange(len(X)) < presences).astype(int)


def objective(model, X, y):
    scores = model.predict(X, "link")
    table = model.report_.table
    penalty = (table.upper - table.target) @ table.beta.abs()
    return special.logsumexp(scores) - scores[y == 1].mean() + penalty


def maxnet(X, y):
    """Its seconds and its objective, or the reason that it did not run."""
    if (rscript := shutil.which("Rscript")) is None:
        return "Rscript is not on PATH"
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_csv(data := Path(folder, "rows.csv"), index=False)
        (script := Path(folder, "fit.R")).write_text(MAXNET)
        run = subprocess.run([rscript, script, data], capture_output=True, text=True)
    if run.returncode:
        return " ".join(run.stderr.split())
    return tuple(map(float, run.stdout.split()))


def species_fit():
    for presences in 100, 1000:
        X, y = survey(presences=presences)
        model = me.PresenceMaxEnt()
        seconds = best_time(lambda model=model, X=X, y=y: model.fit(X, y))
        name = f"species, 10,000 × 15, {presences:,} presences"
        print(f"{name:44}{seconds * 1e3:8.0f} ms, objective {objective(model, X, y):.8f}")
        if isinstance(peer := maxnet(X, y), str):
            print(f"  maxnet is absent: {peer}", flush=True)
            continue
        ratio = record(name, peer[0] / seconds)
        line = f"{'  maxnet':44}{peer[0] * 1e3:8.0f} ms, objective {peer[1]:.8f}"
        print(f"{line}  {ratio:.1f}×", flush=True)


def species_map(cells=10_000_000):
    X, y = survey()
    rng = np.random.default_rng(1)
    land = np.tile(climate(cells // 100, X.shape[1], rng).astype(np.float32), (100, 1))
    for features in "l", "lqph", "lqpht":
        model = me.PresenceMaxEnt(features).fit(X, y)
        start = time.perf_counter()
        megabytes = peak_memory(lambda model=model: model.predict(land)) / 1e6
        print(
            f"species, {cells:,} cells, {len(model.report_.names):5,} features: "
            f"{time.perf_counter() - start:.1f} s, {megabytes:.0f} MB with the result's "
            f"{8 * cells / 1e6:.0f}",
            flush=True,
        )


ALL = [species_fit, species_map]
