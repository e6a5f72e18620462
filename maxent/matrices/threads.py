"""Run a function over blocks on a team of threads, with BLAS held to one thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the limit covers it
from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """The limit is process-wide, so the first fit sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._before: list[int] = []

    def hold(self, holder: object) -> int:
        """Return how many threads BLAS was allowed before."""
        with self._lock:
            if not self._holders:
                self._before = [library.num_threads for library in _blas()]
            self._holders.add(holder)
            for library in _blas():
                library.set_num_threads(1)
            return max(self._before, default=1)

    def release(self, holder: object) -> None:
        with self._lock:
            if self._holders == {holder}:
                for library, count in zip(_blas(), self._before, strict=True):
                    library.set_num_threads(count)
            self._holders.discard(holder)


@dataclass(eq=False)
class _Team:
    size: int = 1
    stopping: bool = False
    pools: list[ThreadPoolExecutor] = field(default_factory=list)

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        self.pools.append(ThreadPoolExecutor(self.size - 1, "maxent"))
        return self.pools[0]


_LIMIT = _BlasLimit()
_TEAM: ContextVar[_Team | None] = ContextVar("team", default=None)


@contextmanager
def parallel(n_jobs: int | None = None) -> Iterator[None]:
    """Let `total` and `collect` use threads: by default as many as BLAS was allowed.

    Negative counts follow joblib: -1 is all of those, -2 all but one. NumPy's floating-point
    warnings are off inside, since trial steps overflow by design and results are checked.
    """
    team = _Team()
    token = _TEAM.set(team)
    try:
        allowed = _LIMIT.hold(team)
        n_jobs = n_jobs or -1
        team.size = n_jobs if n_jobs > 0 else max(allowed + 1 + n_jobs, 1)
        with np.errstate(all="ignore"):
            yield
    finally:
        team.stopping = True
        _TEAM.reset(token)
        _LIMIT.release(team)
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


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(a + b for a, b in zip(left, right, strict=True))
    return left + right


def total(
    function: Callable[[Block], Result],
    blocks: Sequence[Block],
    combine: Callable[[Result, Result], Result] = _add,
) -> Result:
    """Combine the function's results over the blocks: by default, add arrays or tuples of them."""
    if len(blocks) == 1:
        return function(blocks[0])
    return reduce(combine, _in_shares(lambda run: reduce(combine, map(function, run)), blocks))


def collect(function: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """The function's result for each block, in order."""
    shares = _in_shares(lambda run: [function(block) for block in run], blocks)
    return [result for share in shares for result in share]
