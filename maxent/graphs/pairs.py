"""The dual of a random graph: a group of two outcomes for each pair of degree classes."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle, Settled
from maxent.core.objective import Objective, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.core.solvers.preconditioners import Candidate, Diagonal, Preconditioner
from maxent.core.units import Units
from maxent.graphs.degrees import Classes, Forcing
from maxent.linalg import Array, add_diagonal, total

_BLOCK_PAIRS = 50_000
# Up to this many parameters Newton's method is quickest, and up to the next it is worth a try.
_NEWTON_SIZE = 150
_DENSE_SIZE = 3000


class _Block(NamedTuple):
    """Senders and receivers of one part."""

    rows: Array
    columns: Array
    own: tuple[Array, Array]
    """The entries that pair a class with itself."""


class Pairs(Objective):
    """Σ log(1 + exp(β_sender + β_receiver)) over the free pairs, less β·degrees, per edge.

    An undirected class has one parameter. A directed one has two, and all the senders come first.
    """

    def __init__(self, classes: Classes, forcing: Forcing) -> None:
        self.classes = classes
        self._counts = classes.counts.astype(float)
        self._blocks = _blocks(forcing.parts)
        size = len(classes)
        counts = self._counts
        self.coordinates = np.arange(size) + np.array([[0], [size * classes.is_directed]])
        """(2, classes): where each class's parameter as a sender, and as a receiver, lies in β."""
        senders, receivers = forcing.parts
        members = [np.bincount(side, counts, len(forcing.linked)) for side in forcing.parts]
        forced = [(forcing.linked @ members[1])[senders], (members[0] @ forcing.linked)[receivers]]
        self._left = classes.degrees - (np.array(forced) - forcing.linked[senders, receivers])
        self._room = np.array([members[1][senders], members[0][receivers]]) - (senders == receivers)
        self._total = max(float(self._left[0] @ counts), 1.0)
        self._target = self._per_edge(self._left)
        self._parts = forcing.parts
        self.per_node = self._per_edge(np.ones((2, size)))
        """What one more edge at each node of a class adds to the gradient."""
        spread = np.sqrt(np.maximum(self._target, self.per_node))
        self.scales = Scales(spread, self.per_node, spread, self._target)
        degrees = classes.degrees.ravel()[: self.size] * 1.0
        self.units = replace(Units.plain(self.size), anchor=degrees)

    def oracle(self, problem: Problem) -> Oracle:
        """A flow has shown which pairs the degrees force, and those are left out already."""
        status: Any = "boundary" if self.forces_a_pair else "interior"
        return Settled(problem, Face(status, idle=self.idle()))

    def on_face(self, face: Face) -> Self:
        return self

    def misses(self, gradient: Array) -> Array:
        """In edges at each node."""
        return (gradient / self.per_node)[None]

    def _per_edge(self, amounts: Array) -> Array:
        return np.bincount(self.coordinates.ravel(), (amounts * self._counts).ravel()) / self._total

    @property
    def forces_a_pair(self) -> bool:
        everyone = np.ones(len(self.classes), bool)
        return bool((self._room < self.classes.partners(everyone)).any())

    def idle(self) -> Array:
        """Raising a part's senders and lowering its receivers changes nothing: hold its heaviest.

        That is no such move where the two are the same parameters.
        """
        idle = self._target == 0
        senders, receivers = self._parts
        is_open = (senders != receivers) | self.classes.is_directed
        is_open &= ~idle[: len(senders)] & ((senders < receivers) | self.classes.is_directed)
        candidates = np.flatnonzero(is_open)
        candidates = candidates[np.argsort(-self._target[candidates], kind="stable")]
        idle[candidates[np.unique(senders[candidates], return_index=True)[1]]] = True
        return idle

    def start(self) -> Array:
        """Exact for a regular graph, and near the answer for a sparse one."""
        share = np.where(self._left > 0, self._left / np.maximum(self._room, 1), 0.5)
        count = self._parts.max() + 1
        edges, pairs = (
            np.bincount(self._parts[0], amounts[0] * self._counts, count)
            for amounts in (self._left, self._room)
        )
        density = np.where(edges > 0, edges / np.maximum(pairs, 1), 0.5)
        guess = logit(share) - logit(density)[self._parts] / 2
        # Each part's idle move puts its held parameter at 0.
        held = self.idle()[: len(self.classes)] & (self._left[0] > 0)
        shift = np.bincount(self._parts[0, held], guess[0, held], count)
        if self.classes.is_directed:
            return (guess + shift[self._parts] * [[-1], [1]]).ravel()
        return guess[0] - shift[self._parts[0]] + shift[self._parts[1]]

    def _chances(self, beta: Array, block: _Block) -> tuple[Array, Array]:
        """log(1 + odds) and the probability of an edge, for each pair of classes."""
        sending, receiving = beta[self.coordinates]
        sending = sending[block.rows]
        receiving = receiving[block.columns]
        if np.abs(sending).max() + np.abs(receiving).max() > 600:
            scores = sending[:, None] + receiving
            return np.logaddexp(0, scores), expit(scores)
        odds = np.exp(sending)[:, None] * np.exp(receiving)
        logs = np.log1p(odds)
        odds /= odds + 1
        return logs, odds

    def _by_class(self, block: _Block, table: Array) -> Array:
        """Sum a table over each node's partners, as a sender and as a receiver."""
        sums = np.zeros((2, len(self.classes)))
        own = table[block.own]
        sums[0, block.rows] = table @ self._counts[block.columns]
        sums[1, block.columns] = self._counts[block.rows] @ table
        sums[:, block.rows[block.own[0]]] -= own
        return sums

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        def terms(block: _Block) -> tuple[float, Array]:
            logs, chances = self._chances(beta, block)
            senders = self._counts[block.rows]
            value = senders @ logs @ self._counts[block.columns]
            return value - senders[block.own[0]] @ logs[block.own], self._by_class(block, chances)

        value, degrees = total(terms, self._blocks) if self._blocks else (0.0, 0 * self._left)
        return value / self._total - beta @ self._target, self._per_edge(degrees - self._left)

    def _variances(self, beta: Array, block: _Block) -> Array:
        chances = self._chances(beta, block)[1]
        return chances * (1 - chances)

    def hessian(self, beta: Array) -> Array:
        matrix = np.zeros((self.size, self.size))
        for block in self._blocks:
            pairs = np.outer(self._counts[block.rows], self._counts[block.columns])
            pairs[block.own] -= self._counts[block.rows[block.own[0]]]
            index = np.ix_(block.rows, self.coordinates[1, block.columns])
            matrix[index] = pairs * self._variances(beta, block) / self._total
        matrix += matrix.T.copy()
        return add_diagonal(matrix, matrix.sum(axis=1))

    def _diagonal(self, beta: Array) -> Preconditioner:
        variances = total(lambda b: self._by_class(b, self._variances(beta, b)), self._blocks)
        return Diagonal(self._per_edge(np.maximum(variances, 1e-12))[None])

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        exact = partial(self.exact, penalty, safeguard)
        if self.size <= _NEWTON_SIZE or not self._blocks:
            return [Candidate(1.0, exact, is_exact=True)]
        dense = [Candidate(6 + self.size / 100, exact, is_exact=True)]
        return [Candidate(0.7, self._diagonal), *dense * (self.size <= _DENSE_SIZE)]

    def entropy(self, value: float) -> float:
        """From the least value of the loss. An undirected pair is counted from both ends."""
        return value * self._total / (1 if self.classes.is_directed else 2)


def _blocks(parts: Array) -> list[_Block]:
    blocks = []
    for part in np.intersect1d(*parts):
        senders, receivers = (np.flatnonzero(side == part) for side in parts)
        step = max(_BLOCK_PAIRS // len(receivers), 1)
        for start in range(0, len(senders), step):
            rows = senders[start : start + step]
            own = np.flatnonzero(parts[1, rows] == part)
            blocks.append(_Block(rows, receivers, (own, np.searchsorted(receivers, rows[own]))))
    return blocks
