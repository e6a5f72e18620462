"""What `fit` asks in order to learn whether a minimiser exists."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from maxent.core.existence.face import Face
from maxent.core.problem import Problem
from maxent.core.solvers.newton import State, head_start
from maxent.linalg import Array


class Finding(NamedTuple):
    """The face that holds the answer or, while that is undecided, what to step on next."""

    problem: Problem
    start: Array
    face: Face | None = None
    state: State | None = None
    """The last iterate of this problem. It is `converged` only if it is the answer."""
    patience: float = 1.0
    """The steps to allow, as a multiple of those of an ordinary fit: more if a proof is dear."""


class Oracle(ABC):
    """It takes no steps. `fit` takes those that it asks for, and shows it where they ended."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def presolve(self, start: Array | None) -> Finding:
        """What can be said before any step. `start` is an earlier solution, if there is one."""

    def certify(self, state: State) -> Finding:
        """What the steps on the last undecided finding show."""
        raise NotImplementedError


class Settled(Oracle):
    """For a problem whose face follows from its structure, with no step needed."""

    def __init__(self, problem: Problem, face: Face) -> None:
        super().__init__(problem)
        self._face = face

    def presolve(self, start: Array | None) -> Finding:
        start = head_start(self.problem) if start is None else start
        return Finding(self.problem, start, self._face)
