"""Time entrants side by side, each at its loosest sufficient tolerance and best thread count."""

import multiprocessing
import re
import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

TOLERANCES = [10 ** (-half / 2) for half in range(4, 25)]
OBJECTIVE_GAP = RESIDUAL = 1e-8

RATIOS = {}
"""The fastest peer's time over ours, for each workload raced so far."""


def record(workload, ratio):
    RATIOS[workload] = min(ratio, RATIOS.get(workload, np.inf))
    return ratio


@dataclass
class Entrant:
    name: str
    fit: Callable
    """fit(tol, threads) returns an answer that `judge` reads. A tol of None is the default."""
    tolerances: Sequence = tuple(TOLERANCES)
    prepare: Callable = lambda: None
    """Imports and compiles, before any clock starts."""


@dataclass
class Contest:
    ours: Entrant
    peers: list[Entrant]
    judge: Callable
    """judge(answer) returns the objective and the largest residual in standard deviations."""


@dataclass
class Outcome:
    name: str
    seconds: dict = field(default_factory=dict)
    """By goal: "objective", "residual" and "default"."""
    default_gap: float = np.nan
    default_residual: float = np.nan
    megabytes: float = np.nan


def best_time(function, budget=1.5, between=lambda: None):
    """The least time over as many runs as the budget allows."""
    times = []
    while not times or (sum(times) < budget and len(times) < 300):
        between()
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def extra_megabytes(function):
    """The rise in resident memory during a call, and its peak. It needs Linux."""

    def resident(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    function()
    return resident("VmHWM") - before, resident("VmHWM")


def _run(entrant, judge, optimum, is_ours, pipe):
    warnings.simplefilter("ignore")
    outcome, threads = Outcome(entrant.name), 2

    def fit(tol):
        pipe.send(outcome)  # also a sign of life
        with threadpool_limits(threads):
            start = time.perf_counter()
            return entrant.fit(tol, threads), time.perf_counter() - start

    def seconds(tol, first=0):
        """A fit of over two seconds varies too little to be worth repeating."""
        if first > 2:
            return first
        with threadpool_limits(threads):
            again = best_time(
                lambda: entrant.fit(tol, threads), 0.6 + is_ours, lambda: pipe.send(None)
            )
        return min(again, first or again)

    def accuracy(answer):
        objective, residual = judge(answer)
        return abs(objective - optimum) / abs(optimum), residual

    entrant.prepare()
    answers = []
    outcome.megabytes = extra_megabytes(lambda: answers.append(fit(None)))[0]
    outcome.default_gap, outcome.default_residual = accuracy(answers[0][0])
    outcome.seconds["default"] = seconds(None, answers[0][1])
    if is_ours:
        assert outcome.default_residual <= RESIDUAL
        outcome.seconds["residual"] = outcome.seconds["default"]
    else:
        threads = 1
        if (alone := seconds(None)) >= outcome.seconds["default"]:
            threads = 2
        outcome.seconds["default"] = min(alone, outcome.seconds["default"])
    position = 0
    while position < len(entrant.tolerances) and len(outcome.seconds) < 3:
        tol = entrant.tolerances[position]
        answer, first = fit(tol)
        gap, residual = accuracy(answer)
        misses = {"objective": (gap / OBJECTIVE_GAP) ** 0.5, "residual": residual / RESIDUAL}
        for goal, miss in misses.items():
            if miss <= 1 and goal not in outcome.seconds:
                outcome.seconds[goal] = seconds(tol, first)
        if "residual" in outcome.seconds and "objective" in outcome.seconds:
            outcome.seconds["objective"] = min(
                outcome.seconds["objective"], outcome.seconds["residual"]
            )
        # Skip half of the way to the tolerance that the miss suggests.
        least = min(
            (miss for goal, miss in misses.items() if goal not in outcome.seconds), default=1
        )
        position += max(1, int(np.log10(least)))
    pipe.send(outcome)


def _apart(entrant, judge, optimum, is_ours, patience):
    """Run in a process of its own, so that no entrant's idle threads slow the next one down."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(entrant, judge, optimum, is_ours, sender))
    process.start()
    sender.close()
    outcome, wait = Outcome(entrant.name), 120
    try:
        while receiver.poll(wait):
            outcome, wait = receiver.recv() or outcome, patience
    except EOFError:
        pass
    process.kill()
    process.join()
    return outcome


def race(contest, ours_only=False):
    """Yield our outcome, and then the peers'.

    A peer is stopped once a fit takes 1.2× the leader's time, or 40× ours.
    """
    optimum = contest.judge(contest.ours.fit(1e-11, 2))[0]
    yield (ours := _apart(contest.ours, contest.judge, optimum, True, 600))
    patience = 40 * ours.seconds["residual"]
    for peer in [] if ours_only else contest.peers:
        yield (outcome := _apart(peer, contest.judge, optimum, False, 0.5 + patience))
        times = outcome.seconds
        patience = min(patience, 1.2 * times.get("residual", 2 * times.get("objective", np.inf)))


def duel(name, ours, peers, memory_beside=None):
    """Time calls that return the same array, and print the ratio to the fastest peer."""

    def measure(function):
        with warnings.catch_warnings(action="ignore"):
            start, answer = time.perf_counter(), function()
            first = time.perf_counter() - start
            return first if first > 5 else best_time(function, 0.5), np.asarray(answer)

    seconds, answer = measure(ours)
    results = {peer: measure(function) for peer, function in peers.items()}
    peer = min(results, key=lambda peer: results[peer][0])
    theirs, gap = results[peer][0], np.abs(results[peer][1] - answer).max() / np.abs(answer).max()
    line = (
        f"{name:52}{seconds * 1e3:10.2f} ms  {peer} {theirs * 1e3:.2f} ms  {theirs / seconds:.1f}×"
    )
    record(name, theirs / seconds)
    if memory_beside:
        tracemalloc.start()
        ours()
        line += (
            f"  extra memory {tracemalloc.get_traced_memory()[1] / memory_beside:.1f}× the frame"
        )
        tracemalloc.stop()
    print(f"{line}  apart by {gap:.0e}", flush=True)
