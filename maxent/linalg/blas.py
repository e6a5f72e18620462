"""Hold BLAS to one thread while a fit runs its own."""

import os
import threading
from functools import cache
from typing import Any, ClassVar

import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the limit covers it
from threadpoolctl import OpenBLASController, ThreadpoolController

Counts = list[tuple[Any, int]]

_CAPS = (
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
)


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


def _set_shared(counts: Counts) -> None:
    _set(counts)
    # threadpoolctl would let only this thread change OpenBLAS's limit, yet another may end last.
    OpenBLASController.clear_controlling_thread()


def _limit(per_thread: bool) -> Counts:
    before = [(library, library.num_threads) for library in _libraries(per_thread)]
    if before:
        restrict = _set if per_thread else _set_shared
        restrict([(library, 1) for library, _ in before])
    return before


def limit_this_thread() -> Counts:
    return _limit(per_thread=True)


def _allowed_by_environment() -> int:
    """The least of the usable cores and the caps that joblib, Dask or a scheduler has set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP takes a list, with a count for each level of nesting.
    texts = (os.environ.get(name, "").partition(",")[0].strip() for name in _CAPS)
    caps = [int(text) for text in texts if text.isdecimal() and int(text) > 0]
    return min([cores or 1, *caps])


class BlasLimit:
    """One fit's hold on the limits. The first fit sets the process's, and the last lifts it."""

    _lock = threading.RLock()
    _holders: ClassVar[list["BlasLimit"]] = []
    _shared: ClassVar[Counts] = []

    def __init__(self) -> None:
        self._own: Counts = []
        self._thread = threading.get_ident()

    def hold(self) -> int:
        """Return how many threads BLAS had, or 1 if another thread will not let it be limited."""
        self._own = limit_this_thread()
        with self._lock:
            is_first = not self._holders
            self._holders.append(self)
            if is_first:
                self._shared[:] = _limit(per_thread=False)
            if any(library.num_threads > 1 for library, _ in self._shared):
                return 1
            counts = [count for _, count in self._shared + self._own]
        # threadpoolctl sees no BLAS where that is Apple's Accelerate.
        return max(counts) if counts else _allowed_by_environment()

    def release(self) -> None:
        with self._lock:
            if self._holders == [self]:
                _set_shared(self._shared)
            if self in self._holders:
                self._holders.remove(self)
        if self._own:
            _set(self._own)

    @classmethod
    def _lift_in_child(cls) -> None:
        """The fits that hold the limits run on in the parent, and would never lift them here."""
        cls._lock.release()
        if cls._holders:
            _set_shared(cls._shared)
        # The newest first, so that the counts from before the outermost fit are the last set.
        for holder in reversed(cls._holders):
            if holder._thread == threading.get_ident():
                _set(holder._own)
        cls._holders.clear()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=BlasLimit._lock.acquire,
        after_in_parent=BlasLimit._lock.release,
        after_in_child=BlasLimit._lift_in_child,
    )
