"""What listed points and a junction tree both offer to the methods that they share."""

from typing import Protocol

from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraints
from maxent.linalg import Array


class DiscreteSupport(Protocol):
    """Where the constraints were evaluated. `logs` are log weights, laid out like the log prior."""

    def fit(
        self, constraints: Constraints, logs: Array, start: Array | None, explains: bool
    ) -> Fit:
        """One fit of the same features, with these log weights as the prior.

        Unless it `explains`, an `InfeasibleError` need not name the conflict.
        """

    def ranges(self) -> tuple[Array, Array] | None:
        """The least and the greatest value of each coordinate's feature, if they are at hand."""

    def scores(self, beta: Array, origin: Array) -> Array:
        """The log weights β·(r − origin)."""

    def masses(self, logs: Array, part: int) -> Array:
        """The probability of each row of one constraint's values."""

    def spread(self, values: Array, part: int) -> Array:
        """The log weights that give each such row this value."""

    def repeats(self, cells: Array) -> Array:
        """Which of these coordinates repeat earlier ones. A fit with a ridge does not look."""
