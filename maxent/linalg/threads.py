"""Run a function over blocks on a team of threads, with BLAS held to one thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from maxent.linalg.blas import BlasLimit, limit_this_thread
from maxent.progress import Watch

Block = TypeVar("Block")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Team:
    size: int = 1
    stopping: bool = False
    pools: list[ThreadPoolExecutor] = field(default_factory=list)

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        self.pools.append(ThreadPoolExecutor(self.size - 1, "maxent", limit_this_thread))
        return self.pools[0]


_TEAM: ContextVar[_Team | None] = ContextVar("team", default=None)


def _reset_in_child() -> None:
    """A forked child has none of its parent's other threads, so it must not wait for them."""
    _TEAM.set(None)
    if sys.version_info < (3, 12):
        # There each cached property has one lock for all instances, held while it is computed.
        modules = [module for name, module in sys.modules.items() if name.startswith("maxent.")]
        classes = {v for module in modules for v in vars(module).values() if isinstance(v, type)}
        for member in (member for cls in classes for member in vars(cls).values()):
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_reset_in_child)


@contextmanager
def parallel(n_jobs: int | None = None) -> Iterator[None]:
    """Let `total` and `collect` use threads: by default as many as BLAS was allowed.

    Negative counts follow joblib: -1 is all of those, -2 all but one. NumPy's floating-point
    warnings are off inside, since trial steps overflow by design and results are checked.
    A fit that lasts shows its progress.
    """
    team = _Team()
    limit = BlasLimit()
    token = _TEAM.set(team)
    try:
        allowed = limit.hold()
        n_jobs = n_jobs or -1
        team.size = n_jobs if n_jobs > 0 else max(allowed + 1 + n_jobs, 1)
        with np.errstate(all="ignore"), Watch():
            yield
    finally:
        team.stopping = True
        _TEAM.reset(token)
        limit.release()
        for pool in team.pools:
            pool.shutdown()


def _in_shares(work: Callable[[Iterator[Block]], Result], blocks: Sequence[Block]) -> list[Result]:
    """Give each thread a fixed run of blocks, so that sums repeat to the last bit."""
    team = _TEAM.get()
    if team is None or (count := min(team.size, len(blocks))) < 2:
        return [work(iter(blocks))]

    def share(number: int) -> Iterator[Block]:
        for block in blocks[len(blocks) * number // count : len(blocks) * (number + 1) // count]:
            if team.stopping:
                raise InterruptedError
            yield block

    def run(number: int) -> Result:
        _TEAM.set(None)  # a pass inside a block must not wait for its own pool
        return work(share(number))

    others = [team.pool.submit(copy_context().run, run, number) for number in range(1, count)]
    return [copy_context().run(run, 0), *(other.result() for other in others)]


def add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(a + b for a, b in zip(left, right, strict=True))
    return left + right


def total(
    function: Callable[[Block], Result],
    blocks: Sequence[Block],
    combine: Callable[[Result, Result], Result] = add,
) -> Result:
    """Combine the function's results over the blocks: by default, add arrays or tuples of them."""
    if len(blocks) == 1:
        return function(blocks[0])
    return reduce(combine, _in_shares(lambda run: reduce(combine, map(function, run)), blocks))


def collect(function: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """The function's result for each block, in order."""
    if len(blocks) == 1:
        return [function(blocks[0])]
    shares = _in_shares(lambda run: [function(block) for block in run], blocks)
    return [result for share in shares for result in share]


def end_to_end(function: Callable[[slice], Any], cuts: Sequence[slice]) -> Any:
    """Join the function's arrays along their first axis, on the threads that make them."""
    if len(cuts) == 1:
        return function(cuts[0])
    first = function(slice(0, 1))
    whole = np.empty((cuts[-1].stop, *first.shape[1:]), first.dtype, order="F")
    collect(lambda cut: whole.__setitem__(cut, function(cut)), cuts)
    return whole
