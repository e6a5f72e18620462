"""The fallbacks that fired during a fit, which its report names."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_EVENTS: ContextVar[list[str] | None] = ContextVar("history", default=None)


@contextmanager
def recording() -> Iterator[list[str]]:
    """Collect what is recorded. A recording inside another shares the outer one's list."""
    outer = _EVENTS.get()
    events = [] if outer is None else outer
    token = _EVENTS.set(events)
    try:
        yield events
    finally:
        _EVENTS.reset(token)


def record(event: str) -> None:
    """Note, once, that the fit has left its plain route."""
    events = _EVENTS.get()
    if events is not None and event not in events:
        events.append(event)
