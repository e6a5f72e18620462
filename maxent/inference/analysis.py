"""What a kind of model supplies to its summary."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NoReturn

from maxent.core.covariance import Covariance
from maxent.inference.wald import ChiSquared
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd


class Analysis(ABC):
    """A fit with its errors. Only `at` is required: the rest is refused unless a model has it."""

    beta: Array
    """Every coefficient, flat and in the user's units."""
    covariance: Covariance | None
    """Of `beta`, or None if no error would be valid."""
    why_blank: str = "It depends on a term that has no valid error."
    """Why an error is missing: every error if there is no covariance, and otherwise some."""
    shown: Array | slice = slice(None)
    """The coefficients that the table has rows for."""

    def original(self) -> object | None:
        """The model that the user holds, unless it has been fitted again."""
        return None

    @abstractmethod
    def at(self, beta: Array) -> Any:
        """A new model with these coefficients, on which every public member follows them."""

    def surrogates(self) -> Callable[[int, float], Any] | None:
        """Quicker models a step along each axis of the covariance. `at` checks them."""
        return None

    def rows_named(self, name: Hashable) -> Array | None:
        """The table's rows for a name that is not in its index, such as a formula's term."""
        return None

    def predict(self, level: float, new: Any, **given: Any) -> "pd.DataFrame":
        _refuse("predict", "Use estimate, as in estimate(lambda d: d.pdf(x)).")

    def anova(self) -> "pd.DataFrame":
        _refuse("anova", "Use test.")

    def diagnostics(self) -> "pd.DataFrame":
        _refuse("diagnostics", "")

    def marginal_effects(self, level: float) -> "pd.DataFrame":
        _refuse("marginal_effects", "Use estimate.")


class Nested(ABC):
    """A fit that is no classifier, and that `compare` takes all the same."""

    @abstractmethod
    def _against(self, large: Any, weights: str | None) -> ChiSquared:
        """The likelihood-ratio test against a model that contains this one."""


def _refuse(member: str, remedy: str) -> NoReturn:
    raise TypeError(f"The summary of this kind of model has no {member}. {remedy}".strip())
