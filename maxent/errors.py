"""The ways in which a well-formed problem can have no answer."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from maxent.core.existence.separation import Separation
    from maxent.typing import Array


class MaxEntError(Exception):
    """A well-formed problem has no answer that can be vouched for."""


class InfeasibleError(MaxEntError):
    """No distribution meets the targets.

    Parameters
    ----------
    message : str
    constraints, closest
        As in the attributes.

    Attributes
    ----------
    constraints : list of str
        A minimal conflicting set: without any one of them, the others can be met.
    closest : ndarray or None
        The nearest attainable targets, measured in standard deviations, in the order declared.
    cause : str
        The message, without any general advice on changing the targets.
    """

    def __init__(
        self, message: str, constraints: Iterable[str] = (), closest: Array | None = None
    ) -> None:
        super().__init__(message)
        self.constraints = list(constraints)
        self.closest = closest
        self.cause = message


class NoMaximumError(MaxEntError):
    """Distributions meet the targets, but none of them has greatest entropy."""


class SeparationError(MaxEntError):
    """Unpenalised terms separate the classes, so the likelihood has no finite maximiser.

    Parameters
    ----------
    message : str
    separation : Separation, optional

    Attributes
    ----------
    separation : Separation
        The terms at fault, and a direction along which the likelihood keeps rising.
    """

    def __init__(self, message: str, separation: Separation | None = None) -> None:
        super().__init__(message)
        self.separation = separation


class ConvergenceError(MaxEntError):
    """The final check failed, so there is no result to return."""


class SeparationWarning(UserWarning):
    """The classes are separated, and a ridge keeps the terms at fault finite."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into the library."""
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("maxent."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, cutting a long list short."""
    items = list(items)
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
