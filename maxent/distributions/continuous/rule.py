"""What the adaptive driver asks of a quadrature rule."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, Self

from maxent.distributions.continuous.divergence import Rays
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.errors import MaxEntError
from maxent.linalg import Array

Outcome = Literal["met", "beyond", "stuck", "crawling", "crowded"]
"""How a run of Newton steps ends: the targets are met, they lie beyond what the nodes can attain,
no step helps, steps hardly do, or the rule should be laid anew."""


class Outside(NamedTuple):
    """What a β implies for the part of the support that a rule leaves out."""

    is_negligible: bool
    runaway: int | None
    """The coordinate of β that is most to blame, if the mass out there grows without bound."""


class Rule(ABC):
    """Weighted nodes that stand for a support, and that change in place to suit a β."""

    features: Features
    nodes: Nodes
    accuracy: float = 0.0
    """How far the integrals may be out before `confirm`, beyond what `improve` was asked for."""
    is_discrete: ClassVar[bool] = False
    loosest_solve: ClassVar[float] = 1.0
    """The loosest tolerance to which β is solved, however loose that of the integrals is."""
    hold_within: ClassVar[float] = float("inf")
    """How near the targets a crawling fit must be for its tails to be believed."""
    goes_on_from_trial: ClassVar[bool] = False
    """Whether a trial that held the wrong coordinate leaves a better start than it was given."""

    # Refinement, between Newton steps

    def prepare(self, beta: Array, tol: float) -> None:  # noqa: B027
        """Get ready for steps that start from a β."""

    @abstractmethod
    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        """Add nodes where the error is above the goal. False if none were added."""

    def refine(self, beta: Array, goal: float) -> Weighed:
        """Add nodes until this β is resolved."""
        at = self.nodes.weigh(beta)
        while self.improve(at, goal, seek_peaks=True):
            at = self.nodes.weigh(beta)
        return at

    @abstractmethod
    def blur(self, at: Weighed) -> float:
        """The relative error that the rounding of the points and the features leaves in a mass."""

    @property
    def is_crowded(self) -> bool:
        """Whether there are so many nodes that `recentre` is worth a try."""
        return False

    def recentre(self, at: Weighed, outcome: Outcome, is_trial: bool) -> bool:
        """Lay the nodes anew, if their coordinates do not suit the mass."""
        return False

    # Reach

    @abstractmethod
    def far_table(self) -> Array:
        """The features at points far past the nodes."""

    def runaway_of_start(self, beta: Array, tol: float) -> int | None:
        """The coordinate to blame, if a start that is right in the middle rises again far out."""
        return None

    @abstractmethod
    def outside(self, at: Weighed, outcome: Outcome, tol: float) -> Outside: ...

    @abstractmethod
    def widen(self, at: Weighed, outcome: Outcome, tol: float) -> None:
        """Reach further for a fit, or raise the error that says why no reach is enough."""

    def require_followable(self, at: Weighed, tol: float) -> None:  # noqa: B027
        """Raise if a fit crawls because its mass lies past the range of floats."""

    @abstractmethod
    def restarted(self, beta: Array, held: Array) -> tuple[Self, Array]:
        """Another rule and a first β, for a trial with some coordinates held at zero."""

    def constant_rows(self) -> list[int]:
        """The rows that were searched for any change, and showed none."""
        return []

    @abstractmethod
    def describe(self) -> str:
        """The range that was searched, for an error's message."""

    # Infeasibility

    @abstractmethod
    def peak(self, beta: Array) -> float:
        """The greatest β·(r − α) where the prior has mass, or some value above −1."""

    def finds_beyond(self, ray: Array) -> bool:
        """Add nodes at which ray·(r − α) is positive, if the rule has a way to look for them."""
        return False

    @abstractmethod
    def rules_out(self, at: Weighed) -> bool:
        """Whether a β that shows the nodes to miss the targets shows that all the support does."""

    @abstractmethod
    def conflict(self, held: Array) -> MaxEntError | None:
        """The error for targets that lie outside the hull of the nodes."""

    # Checks that do not share the nodes' blind spots

    @abstractmethod
    def uncover(self, at: Weighed, tol: float) -> bool:
        """Look between the nodes, and add nodes where something counts. False if nothing does."""

    @abstractmethod
    def confirm(self, at: Weighed, tol: float) -> float | None:
        """The integration error, if that is within `tol`. If not, become finer and give None."""

    # Means under a fitted β

    @abstractmethod
    def rays(self, at: Weighed) -> Rays:
        """Paths from the mass to the ends of the support, along which a mean might diverge."""

    @abstractmethod
    def means(self, at: Weighed, rows: slice, tol: float) -> Array | None:
        """The mean of each row, if those wanted are within `tol`. If not, change and give None."""

    @abstractmethod
    def points(self, index: Array) -> Array:
        """Some of the nodes, as the features take them."""
