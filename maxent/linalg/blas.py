"""Hold BLAS to one thread while a fit runs its own."""

import os
import threading
from functools import cache
from typing import Any, ClassVar

import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the limit covers it
from threadpoolctl import OpenBLASController, ThreadpoolController

Counts = list[tuple[Any, int]]


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """MKL and OpenMP builds keep a limit for each thread, and the others one for the process."""
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set(counts: Counts) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    # threadpoolctl would let only this thread change OpenBLAS's limit, yet another may end last.
    OpenBLASController.clear_controlling_thread()


def _limit(per_thread: bool) -> Counts:
    before = [(library, library.num_threads) for library in _libraries(per_thread)]
    if before:
        _set([(library, 1) for library, _ in before])
    return before


def limit_this_thread() -> Counts:
    return _limit(per_thread=True)


class BlasLimit:
    """One fit's hold on the limits. The first fit sets the process's, and the last lifts it."""

    _lock = threading.Lock()
    _holders: ClassVar[set["BlasLimit"]] = set()
    _shared: ClassVar[Counts] = []

    def __init__(self) -> None:
        self._own: Counts = []

    def hold(self) -> int:
        """Return how many threads BLAS had, or 1 if another thread will not let it be limited."""
        self._own = limit_this_thread()
        with self._lock:
            is_first = not self._holders
            self._holders.add(self)
            if is_first:
                self._shared[:] = _limit(per_thread=False)
            if any(library.num_threads > 1 for library, _ in self._shared):
                return 1
            return max(
                (count for _, count in self._shared + self._own), default=os.cpu_count() or 1
            )

    def release(self) -> None:
        with self._lock:
            if self._holders == {self}:
                _set(self._shared)
            self._holders.discard(self)
        if self._own:
            _set(self._own)
