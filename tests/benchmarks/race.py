"""Time entrants side by side, each at its loosest sufficient tolerance and its best thread count."""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

TOLERANCES = [10 ** (-half / 2) for half in range(2, 29)]
OBJECTIVE_GAP = RESIDUAL = 1e-8


@dataclass
class Entrant:
    name: str
    fit: Callable
    """fit(tol, threads) returns an answer that `judge` reads. A tol of None is the default."""
    tolerances: Sequence = tuple(TOLERANCES)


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


def best_time(function, budget=1.5):
    """The least of at least three runs, or of as many as fit in the budget."""
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 300):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
        if times[-1] > 10:
            break
    return min(times)


def extra_megabytes(function):
    """The rise in peak resident memory during a call. It needs Linux."""

    def resident(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    function()
    return resident("VmHWM") - before


def _run(entrant, judge, optimum, is_ours, pipe):
    warnings.simplefilter("ignore")
    outcome = Outcome(entrant.name)

    def fit(tol, threads=2):
        pipe.send(outcome)  # also a sign of life
        return entrant.fit(tol, threads)

    def fastest(tol):
        times = []
        for threads in (2,) if is_ours else (2, 1):
            with threadpool_limits(threads):
                times.append(best_time(lambda threads=threads: entrant.fit(tol, threads), 0.8))
            pipe.send(outcome)
        return min(times)

    def accuracy(answer):
        objective, residual = judge(answer)
        return (objective - optimum) / abs(optimum), residual

    answers = []
    outcome.megabytes = extra_megabytes(lambda: answers.append(fit(None)))
    outcome.default_gap, outcome.default_residual = accuracy(answers[0])
    outcome.seconds["default"] = fastest(None)
    if is_ours:
        assert outcome.default_residual <= RESIDUAL
        outcome.seconds["residual"] = outcome.seconds["default"]
    for tol in entrant.tolerances:
        gap, residual = accuracy(fit(tol))
        for goal, is_met in (
            ("objective", abs(gap) <= OBJECTIVE_GAP),
            ("residual", residual <= RESIDUAL),
        ):
            if is_met and goal not in outcome.seconds:
                outcome.seconds[goal] = fastest(tol)
        if len(outcome.seconds) == 3:
            break
    pipe.send(outcome)


def _apart(entrant, judge, optimum, is_ours, patience):
    """Run in a process of its own, so that no entrant's idle threads slow the next one down."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(entrant, judge, optimum, is_ours, sender))
    process.start()
    sender.close()
    outcome = Outcome(entrant.name)
    try:
        while receiver.poll(patience):
            outcome = receiver.recv()
    except EOFError:
        pass
    process.kill()
    process.join()
    return outcome


def race(contest, ours_only=False):
    """Our outcome and the peers'. A peer far behind the leader is stopped where it stands."""
    optimum = contest.judge(contest.ours.fit(1e-11, 2))[0]
    ours = _apart(contest.ours, contest.judge, optimum, True, 600)
    peers = []
    for peer in [] if ours_only else contest.peers:
        leader = min(
            (p.seconds.get("residual", p.seconds.get("objective", 60)) for p in peers), default=60
        )
        peers.append(_apart(peer, contest.judge, optimum, False, 3 + 5 * min(leader, 20)))
    return ours, peers
