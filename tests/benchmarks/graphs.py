"""Factored models and graph ensembles against dit, R's loglin and NEMtropy.

Run `python -m tests.benchmarks graphs`. Every entrant must meet each margin, or each degree, to
RESIDUAL, and is timed at the loosest tolerance that does so.
"""

import contextlib
import io
import itertools
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import special

import maxent as me
from tests.benchmarks.race import RESIDUAL, best_time, record

R_LOGLIN = """
args <- commandArgs(TRUE); n <- as.integer(args[2])
counts <- array(scan(args[1], quiet = TRUE), rep(2, n)); margins <- combn(n, 2, simplify = FALSE)
seconds <- system.time(fit <- loglin(counts, margins, fit = TRUE, print = FALSE,
  eps = as.numeric(args[3]) * sum(counts), iter = 10000)$fit)[["elapsed"]]
cat(seconds, sprintf("%.17g", fit / sum(fit)), sep = "\\n")
"""


def seconds_to_meet(fit, miss, tolerances):
    """The time at the first tolerance that meets RESIDUAL, or infinity. A slow fit runs once."""
    for tol in tolerances:
        start = time.perf_counter()
        answer = fit(tol)
        seconds = time.perf_counter() - start
        if miss(answer) <= RESIDUAL:
            return seconds if seconds > 3 else best_time(partial(fit, tol), 0.3)
    return np.inf


def all_pairs(n, strength=1.0):
    """Counts of a million draws from a pairwise model, and the worst error in a fit's margins."""
    rng = np.random.default_rng(n)
    cells = np.array(list(itertools.product([0, 1], repeat=n)))
    spins, couplings = 2 * cells - 1, np.triu(rng.normal(0, strength / n**0.5, (n, n)), 1)
    p = special.softmax((spins @ couplings * spins).sum(axis=1) + spins @ rng.normal(0, 0.2, n))
    counts = rng.multinomial(1_000_000, p)
    indicators = np.hstack([cells, 1 - cells]).astype(float)

    def miss(fitted):
        return np.abs(indicators.T * (fitted - counts / counts.sum()) @ indicators).max()

    frame = pd.DataFrame(cells).assign(count=counts)
    pairs = list(itertools.combinations(range(n), 2))
    ours = seconds_to_meet(
        lambda _: me.loglinear(frame, pairs, counts="count"), lambda m: miss(m.pmf(frame)), [None]
    )
    return cells, counts, pairs, miss, ours


def against_dit(n, strength=1.0):
    import dit
    from dit.algorithms import maxent_dist
    from dit.algorithms.ipf import ipf_dist

    cells, counts, pairs, miss, ours = all_pairs(n, strength)
    outcomes = ["".join(map(str, cell)) for cell in cells]
    data = dit.Distribution(outcomes, counts / counts.sum())

    def judge(fitted):
        return miss(np.array([fitted[outcome] for outcome in outcomes]))

    # maxent_dist takes no tolerance, so the routine behind it is raced as well.
    tuned = partial(ipf_dist, data, pairs, sparse=False)
    return ours, {
        "dit maxent_dist": seconds_to_meet(
            lambda _: maxent_dist(data, pairs, sparse=False), judge, [None]
        ),
        "dit ipf_dist": seconds_to_meet(lambda tol: tuned(tol=tol), judge, [1e-8, 1e-9]),
    }


def against_r(n):
    _, counts, _, miss, ours = all_pairs(n)
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "fit.R"), Path(folder, "counts")
        script.write_text(R_LOGLIN)
        np.savetxt(table, counts, "%d")
        for tol in 3e-8, 1e-8, 1e-9:
            command = ["Rscript", script, table, str(n), str(tol)]
            printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout
            seconds, *fitted = map(float, printed.split())  # R's own clock, without its start-up
            if miss(np.array(fitted)) <= RESIDUAL:
                return ours, {"R loglin": seconds}
    return ours, {"R loglin": np.inf}


def against_nemtropy(n, methods=("newton", "quasinewton", "fixed-point")):
    import NEMtropy

    graph = nx.barabasi_albert_graph(n, 3, seed=0)
    degrees = np.array([degree for _, degree in graph.degree])
    distinct, first, counts = np.unique(degrees, return_index=True, return_counts=True)

    def miss(chances):
        return np.abs(chances @ counts - chances.diagonal() - distinct).max()

    def our_miss(ensemble):
        odds = np.exp(np.add.outer(ensemble.report.beta, ensemble.report.beta))
        return miss(odds / (1 + odds))

    def peer(model, method, tol, degrees=degrees):
        fitted = NEMtropy.UndirectedGraph(degree_sequence=degrees)
        with contextlib.redirect_stdout(io.StringIO()):
            fitted.solve_tool(model, method, "chung_lu", max_steps=2000, tol=tol, eps=1e-16)
        return fitted.x

    def peer_miss(x):
        odds = np.outer(x[first], x[first])
        return miss(odds / (1 + odds))

    peers = {}
    for model, method in itertools.product(("cm_exp", "cm")[: 1 + (len(methods) > 1)], methods):
        peer(model, method, 1e-4, np.array([1, 2, 2, 3, 2, 2]))  # compiles
        fit = partial(peer, model, method)
        peers[f"NEMtropy {model} {method}"] = seconds_to_meet(fit, peer_miss, [1e-8, 1e-10])
    return seconds_to_meet(lambda _: me.graph_ensemble(graph), our_miss, [None]), peers


def ising_on(graph, rows=5000):
    """Samples come from a few Gibbs sweeps, which is enough to correlate the neighbours."""
    rng, graph = np.random.default_rng(0), nx.convert_node_labels_to_integers(graph)
    spins = rng.choice([-1, 1], (len(graph), rows))
    for _, node in itertools.product(range(10), graph):
        pull = 0.8 * spins[list(graph[node])].sum(axis=0)
        spins[node] = np.where(rng.logistic(size=rows) < pull, 1, -1)
    return best_time(lambda: me.ising(spins.T, graph=graph), 1), {}


def sticky_chain(n, rows=5000, flips=0.01):
    """Neighbours seldom differ, so a few pairs never show one of their states."""
    spins = (np.random.default_rng(0).random((rows, n)) < flips).cumsum(axis=1) % 2
    return best_time(lambda: me.ising(spins, graph=nx.path_graph(n)), 1), {}


CONTESTS = {
    "chain of 1,000": (lambda: ising_on(nx.path_graph(1000)), True),
    "chain of 1,000, strongly linked": (partial(sticky_chain, 1000), True),
    "8 x 8 grid": (lambda: ising_on(nx.grid_2d_graph(8, 8)), True),
    "dit: all pairs of 8": (partial(against_dit, 8), find_spec("dit")),
    "dit: all pairs of 8, weakly linked": (partial(against_dit, 8, 0.3), find_spec("dit")),
    "loglin: all pairs of 16": (partial(against_r, 16), shutil.which("Rscript")),
    "NEMtropy: 2,000 nodes": (partial(against_nemtropy, 2000), find_spec("NEMtropy")),
    # Its time at this size is nearly all in a check of every pair of nodes, whatever the method.
    "NEMtropy: 100,000 nodes": (
        partial(against_nemtropy, 100_000, ["fixed-point"]),
        find_spec("NEMtropy"),
    ),
}


def main():
    warnings.simplefilter("ignore")
    for name, (contest, is_installed) in CONTESTS.items():
        if not is_installed:
            print(f"{name}: the peer is not installed")
            continue
        ours, peers = contest()
        print(f"{name}: maxent {ours:.4f} s", flush=True)
        for peer, seconds in peers.items():
            result = f"{seconds:.4f} s, {seconds / ours:.1f}x" if seconds < np.inf else "missed"
            print(f"    {peer}: {result}", flush=True)
            if seconds < np.inf:
                record(name, seconds / ours)
