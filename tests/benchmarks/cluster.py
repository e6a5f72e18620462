"""Fits on a local Dask cluster of two one-thread workers."""

import tempfile
import time
import warnings
from contextlib import contextmanager
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.distributed import Client, LocalCluster, wait
from scipy import special

import maxent as me
from maxent.chunks import rows as back_end
from tests.benchmarks.data import flights, normal
from tests.benchmarks.race import OBJECTIVE_GAP, best_time, extra_megabytes, record


@contextmanager
def cluster(memory_limit="6GB"):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **options
        ) as own,
        Client(own) as client,
        warnings.catch_warnings(action="ignore"),
    ):
        yield client


def _persisted(X, y, chunks):
    rows = -(-len(y) // chunks)
    arrays = [da.from_array(X, (rows, -1)).persist(), da.from_array(y * 1.0, rows).persist()]
    wait(arrays)
    return arrays


def _race(name, X, y, chunks):
    """Without a penalty, since dask-glm penalises standardised columns, or not at all."""
    from dask_ml.linear_model import LogisticRegression

    def objective(model):
        scores = X @ np.ravel(model.coef_) + model.intercept_
        return -special.log_expit(np.where(y, scores, -scores)).mean()

    arrays, exact = _persisted(X, y, chunks), me.LogisticRegression(tol=1e-12).fit(X, y)
    optimum = objective(exact)
    fitted = me.LogisticRegression().fit(*arrays)
    apart = np.abs((fitted.coef_ - exact.coef_) * X.std(axis=0)).max()
    models = (me.LogisticRegression(tol=10 ** (-half / 2)) for half in range(6, 17))
    loose = next(m for m in models if objective(m.fit(*arrays)) / optimum - 1 <= OBJECTIVE_GAP)
    seconds, default = (best_time(partial(m.fit, *arrays), 2) for m in (loose, fitted))
    print(f"{name}: maxent {seconds:.2f} s; by default {default:.2f} s, {apart:.0e} from exact")
    best = np.inf
    for solver in "newton", "lbfgs", "admm", "proximal_grad":
        # The fewest iterations that reach the objective, unless the solver is already behind.
        for steps in (*range(2, 10), 12, 16, 24, 32, 48, 64, 96):
            peer = LogisticRegression(C=1e12, solver=solver, tol=1e-14, max_iter=steps)
            start = time.perf_counter()
            try:
                gap = objective(peer.fit(*arrays)) / optimum - 1
            except (ValueError, np.linalg.LinAlgError):
                gap = np.nan
            taken = time.perf_counter() - start
            if gap <= OBJECTIVE_GAP:
                best = min(best, taken := best_time(partial(peer.fit, *arrays), 2))
            if not gap > OBJECTIVE_GAP or taken > min(best, 30 * seconds):
                break
        print(f"  dask-glm {solver}: {taken:.2f} s, {steps} steps, gap {gap:.0e}", flush=True)
    print(
        f"  fastest peer / maxent: {record(f'Dask, {name}', best / seconds):.1f}×; at the default "
        f"tol {best / default:.1f}×"
    )


def against_dask_glm():
    with cluster():
        _race("100,000 × 20, 4 chunks", *normal(100_000, 20, correlation=0.5), 4)
        _race("2,000,000 × 50, 8 chunks", *normal(2_000_000, 50), 8)
        _race("nycflights13, 4 chunks", *flights(), 4)


@contextmanager
def _counting_passes():
    plain, passes = back_end.reduced, []
    back_end.reduced = lambda *arguments: passes.append(1) or plain(*arguments)
    try:
        yield passes
    finally:
        back_end.reduced = plain


def _generated(rows, columns, chunk):
    X = da.random.default_rng(0).standard_normal((rows, columns), chunks=(chunk, columns))
    noise = da.random.default_rng(1).logistic(size=rows, chunks=chunk)
    return X, X @ np.linspace(-0.2, 0.2, columns) + noise > 0


def pass_costs(columns=50):
    """What the estimate for a large cluster rests on."""
    with cluster():
        for rows, chunk in (4_000_000, 250_000), (100_000, 500):
            arrays = [array.persist() for array in _generated(rows, columns, chunk)]
            wait(arrays)
            with _counting_passes() as passes:
                me.LogisticRegression().fit(*arrays)
            seconds = best_time(lambda a=arrays: me.LogisticRegression().fit(*a), 2)
            print(
                f"{rows:,} × {columns} in {rows // chunk} chunks: {seconds:.2f} s, "
                f"{len(passes)} passes"
            )


def larger_than_memory(rows=14_000_000, columns=50, limit=700_000_000):
    """Parquet files that hold four times the workers' memory."""
    with cluster(limit), tempfile.TemporaryDirectory() as folder:
        X, y = _generated(rows, columns, 50_000)
        names = [f"x{j}" for j in range(columns)]
        dd.from_dask_array(X, names).assign(y=y).to_parquet(folder, write_index=False)
        frame, model, start = dd.read_parquet(folder), me.LogisticRegression(), time.perf_counter()
        with _counting_passes() as passes:
            rise, peak = extra_megabytes(lambda: model.fit(frame[names], frame["y"]))
        seconds, truth = time.perf_counter() - start, np.linspace(-0.2, 0.2, columns)
        print(
            f"{X.nbytes / 1e9:.1f} GB of Parquet on {2 * limit / 1e9:.1f} GB of workers: "
            f"{seconds:.0f} s, {len(passes)} passes, {np.abs(model.coef_ - truth).max():.4f} from "
            f"the true coefficients; the client's memory rose {rise:.0f} MB, to {peak:.0f} MB"
        )


ALL = [larger_than_memory, against_dask_glm, pass_costs]
