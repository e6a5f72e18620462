"""Find out whether a function reads a fitted model by some way other than its argument.

The delta method moves only the argument, so whatever else the function takes from the fit would
count as exact. It may reach the fit through any name or container, so the fit itself must tell.
For one call it gets a subclass that reports what this thread reads. No other thread is affected.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import RLock
from typing import Any

_reader: ContextVar[tuple[object, Callable[[str], Any]] | None] = ContextVar("reader", default=None)
_swapping = RLock()


@cache
def _diverting(kind: type) -> type:
    def read(model: object, name: str) -> Any:
        watched = _reader.get()
        if watched is None or watched[0] is not model or name.startswith("__"):
            return object.__getattribute__(model, name)
        token = _reader.set(None)
        try:
            return watched[1](name)
        finally:
            _reader.reset(token)

    def reduce(model: object, protocol: int) -> Any:
        """A copy or a pickle is of the model's own class."""
        return object.__new__, (kind,), kind.__reduce_ex__(model, protocol)[2]  # type: ignore

    members = {"__getattribute__": read, "__reduce_ex__": reduce, "_is_diverting": True}
    return type(kind.__name__, (kind,), members | {"__module__": kind.__module__})


@contextmanager
def _diverted(model: object, read: Callable[[str], Any]) -> Iterator[None]:
    with _swapping:
        kind: type = type(model)
        token = _reader.set((model, read))
        if not hasattr(kind, "_is_diverting"):
            object.__setattr__(model, "__class__", _diverting(kind))
        try:
            yield
        finally:
            object.__setattr__(model, "__class__", kind)
            _reader.reset(token)


def with_stand_in(fitted: object, stand_in: Callable[[], object], call: Callable[[], Any]) -> Any:
    """The result of a call in which another model answers for the fit, or None if none had to.

    The stand-in is made only if the fit is read. What it lacks, the fit still supplies.
    """
    made: list[object] = []

    def read(name: str) -> Any:
        if not made:
            made.append(stand_in())
        return getattr(made[0] if hasattr(made[0], name) else fitted, name)

    with _diverted(fitted, read):
        result = call()
    return result if made else None
