"""Race `fit_table` and `solve_many`: python -m tests.benchmarks batches

Each entrant runs in a process of its own, from the same input to a whole result. It is timed at its
loosest tolerance that reaches the goal, and at its best number of threads.
"""

import multiprocessing
import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import maxent as me
from tests.benchmarks.race import best_time, record
from tests.memory import peak_memory

GOAL = 1e-8
"""The largest error: of a sum as a share of it, or of a moment in standard deviations."""
# A peer is stopped once a run takes this many times ours, or a little more than the leader's.
PATIENCE = 25
PROBLEMS = 10_000
LOOPED = 100


def _time(run, tolerances, miss, pipe):
    """Send None before each run, and each time that is the best so far."""
    warnings.simplefilter("ignore")
    for tol in tolerances:
        pipe.send(None)
        start = time.perf_counter()
        answer = run(tol)
        best = time.perf_counter() - start
        if miss(answer) <= GOAL:
            break
    else:
        return
    pipe.send(best)
    for threads in (1, 2) if best < 1 else (1,):
        with threadpool_limits(threads):
            best = min(best, best_time(partial(run, tol), 0.2, lambda: pipe.send(None)))
        pipe.send(best)


def _seconds(run, tolerances, miss, limit):
    """Infinite if the goal is missed, and NaN if a run passed the limit first."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_time, args=(run, tolerances, miss, sender))
    process.start()
    sender.close()
    best = np.nan
    try:
        while receiver.poll(limit):
            best = receiver.recv() or best
    except EOFError:
        best = np.inf if np.isnan(best) else best
    process.kill()
    process.join()
    return best


def _report(name, ours, times, remark=""):
    """A peer that was stopped counts as if it had finished then, which can only flatter it."""
    leader = min(times, key=lambda peer: times[peer][0])
    theirs, is_bound = times[leader]
    sign = "over " if is_bound else ""
    ratio = record(name, theirs / ours)
    print(f"{name:44}{ours * 1e3:9.1f} ms  {leader} {sign}{theirs * 1e3:.1f} ms", end="")
    print(f"  {sign}{ratio:.1f}×{remark}", flush=True)


def _margins(table, keys):
    return {key: table.sum(axis=tuple(set(range(table.ndim)) - set(key))) for key in keys}


def _race_tables(name, ours, peers, margins, memory):
    def miss(table):
        achieved = _margins(np.asarray(table), margins)
        return np.max([np.abs(achieved[key] / sums - 1).max() for key, sums in margins.items()])

    ours()
    seconds = _seconds(lambda _: ours().table, [None], miss, 60)
    assert np.isfinite(seconds)
    limit = PATIENCE * seconds
    times = {}
    for peer, (module, run, tolerances) in peers.items():
        if find_spec(module) is None:
            print(f"  {peer} is not installed")
            continue
        __import__(module)
        theirs = _seconds(run, tolerances, miss, limit + 0.2)
        times[peer] = (limit, True) if np.isnan(theirs) else (theirs, False)
        limit = min(limit, 1.2 * times[peer][0])
    if times:
        _report(name, seconds, times, f"  memory beyond the result {memory:.1f}× the seed")


def _tolerances(loosest):
    return loosest * 10.0 ** -np.arange(0, 4.5, 0.5)


def _ipfn(make_seed, margins):
    def run(tol):
        from ipfn.ipfn import ipfn

        options = {"convergence_rate": tol, "rate_tolerance": 0, "max_iteration": 10**6}
        return ipfn(make_seed(), [*margins.values()], [*map(list, margins)], **options).iteration()

    return "ipfn", run, _tolerances(GOAL)


def _transport(name, cost, epsilon):
    """Every entrant starts from the costs, so the division by ε is on our clock."""
    rng = np.random.default_rng(1)
    a, b = (rng.dirichlet(np.full(length, 10)) for length in cost.shape)
    margins = {(0,): a, (1,): b}
    by_column = np.asfortranarray(cost)

    def pot(method):
        def run(tol):
            import ot

            return ot.sinkhorn(a, b, cost, epsilon, method, numItermax=10**6, stopThr=tol)

        return "ot", run, _tolerances(GOAL / 10)

    def regot(method):
        def run(tol):
            import regot

            return getattr(regot, method)(by_column, a, b, epsilon, tol=tol, max_iter=10**6).plan

        return "regot", run, _tolerances(GOAL / 10)

    peers = {
        "POT": pot("sinkhorn"),
        "POT stabilised": pot("sinkhorn_stabilized"),
        "RegOT SPLR": regot("sinkhorn_splr"),
        "RegOT SSNS": regot("sinkhorn_ssns"),
        "RegOT BCD": regot("sinkhorn_bcd"),
        "ipfn": _ipfn(lambda: np.exp(cost / -epsilon), margins),
    }

    def ours():
        return me.fit_table(cost, margins, epsilon=epsilon)

    ours()
    memory = peak_memory(ours) / cost.nbytes - 1
    _race_tables(f"{name}, ε = {epsilon:g}", ours, peers, margins, memory)


def _costs(n, m, dimensions):
    rng = np.random.default_rng(0)
    cost = cdist(rng.random((n, dimensions)), rng.random((m, dimensions)), "sqeuclidean")
    return cost / cost.max()


def two_way():
    for epsilon in 0.05, 0.005, 0.001:
        _transport("table 1,000²", _costs(1000, 1000, 2), epsilon)
    _transport("table 1,500 × 2,500, in 10 dimensions", _costs(1500, 2500, 10), 0.01)
    rng = np.random.default_rng(0)
    cost = rng.random((2000, 3)) @ rng.random((3, 1200))
    _transport("table 2,000 × 1,200, costs of rank 3", cost / cost.max(), 0.005)
    _transport("table 1,500², independent costs", rng.random((1500, 1500)), 0.002)
    _transport("table 3,000²", _costs(3000, 3000, 2), 0.05)


def three_way():
    rng = np.random.default_rng(0)
    designs = {
        "table 100³, two-way margins": ((100, 100, 100), 1, [(0, 1), (0, 2), (1, 2)]),
        "table 200 × 50 × 20, with zeros": ((200, 50, 20), 0.7, [(0, 1), (0, 2), (1, 2)]),
        "table 100³, one-way margins": ((100, 100, 100), 1, [(0,), (1,), (2,)]),
    }
    for name, (shape, density, keys) in designs.items():
        seed = rng.lognormal(size=shape) * (rng.random(shape) < density)
        margins = _margins(seed * rng.lognormal(size=shape), keys)
        ours = partial(me.fit_table, seed, margins)
        memory = peak_memory(ours) / seed.nbytes - 1
        _race_tables(name, ours, {"ipfn": _ipfn(seed.copy, margins)}, margins, memory)


def _looped(features, targets, method, tol):
    """SciPy on each dual in turn, with whitened features and exact derivatives."""
    centre = features.mean(axis=0)
    whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(features.T)))).T
    white = (features - centre) @ whitening

    def masses(beta):
        scores = white @ beta
        peak = scores.max()
        p = np.exp(scores - peak)
        total = p.sum()
        return p / total, peak + np.log(total)

    def dual(beta, target):
        p, log_total = masses(beta)
        return log_total - beta @ target, p @ white - target

    def hessian(beta, target):
        p = masses(beta)[0]
        mean = p @ white
        return (white.T * p) @ white - np.outer(mean, mean)

    def solve(target):
        start = np.zeros(len(target))
        if method == "hybr":
            return optimize.root(lambda *x: dual(*x)[1], start, (target,), jac=hessian, tol=tol).x
        options = {"gtol": tol} | ({"ftol": 0} if method == "L-BFGS-B" else {})
        second = hessian if method == "trust-exact" else None
        return optimize.minimize(dual, start, (target,), method, True, second, options=options).x

    return np.array([masses(solve(target))[0] for target in (targets - centre) @ whitening])


def _race_problems(name, features, size):
    """The loops are timed on a hundredth of the problems, and a twentieth of those may miss."""
    rng = np.random.default_rng(1)
    deviation = features.std(axis=0)
    beta = rng.normal(0, size, (PROBLEMS, features.shape[1])) / deviation
    targets = special.softmax(beta @ features.T, axis=1) @ features

    def miss(probabilities):
        errors = np.abs(probabilities @ features - targets[: len(probabilities)]) / deviation
        return np.quantile(errors.max(axis=1), 1 if len(errors) == PROBLEMS else 0.95)

    def ours(_):
        return me.solve_many(me.Finite(range(len(features))), features, targets).probabilities

    ours(None)
    seconds = _seconds(ours, [None], miss, 60)
    assert np.isfinite(seconds)
    times = {}
    for method in "hybr", "BFGS", "L-BFGS-B", "trust-exact":
        run = partial(_looped, features, targets[:LOOPED], method)
        theirs = _seconds(run, GOAL * np.array([100, 10, 1, 0.1]), miss, 10)
        times[f"SciPy {method}"] = theirs * PROBLEMS / LOOPED, False
    _report(name, seconds, times)


def many_problems():
    rng = np.random.default_rng(0)
    _race_problems("10,000 dice", np.arange(1.0, 7)[:, None], 1)
    _race_problems("10,000 problems, 200 × 5", rng.normal(size=(200, 5)), 0.4)
    powers = np.linspace(-1, 1, 100)[:, None] ** np.arange(1, 5)
    _race_problems("10,000 problems, 4 powers of 100 points", powers, 0.5)
    _race_problems("10,000 problems, 1,000 × 20", rng.normal(size=(1000, 20)), 0.2)


ALL = [two_way, three_way, many_problems]
