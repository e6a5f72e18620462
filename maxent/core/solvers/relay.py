"""Hand a Hessian on from one fit to the next, along a path on which only the penalty changes.

It serves only as a preconditioner, so one that is out of date costs steps and never digits.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from maxent.linalg import Array

if TYPE_CHECKING:
    from maxent.core.objective import Objective


class Relay:
    """The latest Hessian of each shape of problem, such as the whole one and its pilot."""

    def __init__(self) -> None:
        self.earlier: dict[Hashable, Array] = {}
        self.latest: dict[Hashable, Array] = {}

    @contextmanager
    def leg(self) -> Iterator[None]:
        """Run one fit. What it keeps is seen only by later ones, so its candidates stay fixed."""
        token = _RELAY.set(self)
        try:
            yield
        finally:
            _RELAY.reset(token)
            self.earlier = self.latest.copy()


_RELAY: ContextVar[Relay | None] = ContextVar("relay", default=None)


def hand_on(objective: "Objective", hessian: Array) -> None:
    if (relay := _RELAY.get()) is not None and objective.shape is not None:
        relay.latest[objective.shape] = hessian.copy()


def handed(objective: "Objective") -> Array | None:
    relay = _RELAY.get()
    return None if relay is None else relay.earlier.get(objective.shape)
