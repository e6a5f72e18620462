"""Cumulants A: what turns a group's scores into its term of the dual. All are pure."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import erfcx, log_ndtr, ndtri

from maxent.core.block import Block
from maxent.core.existence.recession import GroupedRecession, Recession, SignedRecession
from maxent.core.features import Grouped, PerClass, Ragged
from maxent.core.scales import Scales
from maxent.linalg import Array

# The exponential of a greater score would overflow.
_MOST_EXPONENT = 700


class Primal(NamedTuple):
    """The other side of the duality, in cvxpy's terms."""

    means: Any
    """A variable for each score: its weighted mean, or probability."""
    entropy: Any
    """Minus the cumulant's convex conjugate, up to a constant."""
    constraints: tuple[Any, ...] = ()


class Cumulant(ABC):
    """All that a new model writes. No method may change its arguments."""

    is_exponential: ClassVar[bool] = True
    """Whether the gradient is a difference of moments, so that there is a primal problem."""

    @abstractmethod
    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        """Σ weight·(A(scores) − observed·scores), and its derivative in each score."""

    @abstractmethod
    def curvature(self, scores: Array, block: Block) -> Array:
        """The weighted curvature, in the form that `Features.gram` takes."""

    @abstractmethod
    def recession(
        self, slopes: Array, block: Block, scales: Scales, target: Array | None
    ) -> Recession:
        """The block's rows of the recession cone, with the masses that these slopes give them."""

    def conic(self, block: Block) -> Primal:
        """The primal, for `solver="cvxpy"`."""
        raise NotImplementedError

    def outcome_count(self, block: Block) -> int:
        """How many exponential cones `conic` makes."""
        return len(block)

    def observed(self, block: Block) -> Array:
        """The outcomes as weighted masses, laid out like the scores."""
        return block.outcome * block.weights

    def floor(self, block: Block) -> float:
        """A value that the unpenalised dual passes below only if it has no minimiser."""
        return -np.inf

    def intercepts(self, block: Block) -> Array | None:
        """The best fit by intercepts alone and with no offset, if it is known to be finite."""
        return None

    def first_stretch(self, decrement: float) -> float:
        """How far to stretch the first step from the intercepts."""
        return 1.0


class Scalar(Cumulant):
    """A cumulant of one score for each row."""

    @abstractmethod
    def escape(self, block: Block) -> Array:
        """The way that each score can run off with no rise in its term: 1, −1, or 0 for neither."""

    def recession(
        self, slopes: Array, block: Block, scales: Scales, target: Array | None
    ) -> Recession:
        matrix = block.features.matrix
        signs = self.escape(block)
        if signs.all():
            return SignedRecession(matrix, signs[None], np.abs(slopes)[None], scales, last=target)
        return SignedRecession(
            matrix, *_both_ways(signs, slopes, block.weights), scales, last=target
        )


def _both_ways(escapes: Array, slopes: Array, spare: Array) -> tuple[Array, Array]:
    """The signs and the masses of two rows of the recession cone for each score.

    A score that cannot run off has a row of each sign, whose masses differ by its slope.
    """
    is_bound = escapes == 0
    signs = np.where(is_bound, [[1.0], [-1.0]], escapes)
    return signs, np.where(is_bound, np.maximum(-signs * slopes, 0) + spare, abs(slopes) / 2)


def _separating_floor(block: Block) -> float:
    """A negative log-likelihood below log 2 times the least weight has every row right."""
    return 0.5 * float(block.weights.min())


def _class_shares(block: Block, classes: int) -> Array | None:
    shares = np.bincount(block.outcome, block.weights, classes)
    return shares if shares.all() else None


@dataclass(frozen=True)
class Bernoulli(Scalar):
    """A(s) = log(1 + exp s): two classes, the first of which scores 0."""

    # The logarithm of a product of so many factors costs a fraction of their logarithms. That
    # pays from this many rows on.
    _FACTORS = 16
    _MANY_ROWS = 2000
    # The most that the first step is stretched.
    _MOST_STRETCH = 2.5

    def misses(self, scores: Array, block: Block) -> tuple[Array, float]:
        """The probability of each row's other class, and the weighted loss."""
        against = scores * block.signs
        is_tame = len(against) > self._MANY_ROWS and block.is_evenly_weighted
        is_tame = is_tame and against.max() < _MOST_EXPONENT / self._FACTORS
        odds = np.exp(against, out=against) if is_tame else np.minimum(against, _MOST_EXPONENT)
        if not is_tame:
            np.exp(odds, out=odds)
        normaliser = odds + 1
        odds /= normaliser
        if is_tame:
            rest = len(odds) % self._FACTORS
            products = normaliser[rest:].reshape(self._FACTORS, -1).prod(axis=0)
            logs = np.log(products).sum() + np.log(normaliser[:rest].prod())
            return odds, logs * block.weights[0]
        # Past the greatest exponent, the loss is linear to the last bit.
        losses = np.maximum(np.log(normaliser, out=normaliser), against, out=against)
        return odds, np.dot(losses, block.weights)

    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        misses, value = self.misses(scores, block)
        misses *= block.signed_weights
        return float(value), misses

    def curvature(self, scores: Array, block: Block) -> Array:
        odds = np.exp(scores)
        odds += np.reciprocal(odds)
        odds += 2
        return np.divide(block.weights, odds, out=odds)

    def escape(self, block: Block) -> Array:
        return -block.signs

    def conic(self, block: Block) -> Primal:
        import cvxpy as cp

        masses = cp.Variable((2, len(block)))
        totals = masses[0] + masses[1]
        entropy = cp.sum(cp.entr(masses)) + np.log(block.weights) @ totals
        return Primal(masses[1], entropy, (totals == block.weights,))

    def outcome_count(self, block: Block) -> int:
        return 2 * len(block)

    def floor(self, block: Block) -> float:
        return _separating_floor(block)

    def intercepts(self, block: Block) -> Array | None:
        shares = _class_shares(block, 2)
        return None if shares is None else np.log(shares[1:]) - np.log(shares[0])

    def first_stretch(self, decrement: float) -> float:
        # From the intercept alone, a Newton step is least squares with R² = decrement², and
        # dividing by 1 − R² makes it the discriminant, which is nearer the answer.
        return 1 / max(1 - decrement**2, 1 / self._MOST_STRETCH)


def _hazard(z: Array) -> Array:
    """φ(z) / Φ(−z), with no cancellation in either tail."""
    return np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))


@dataclass(frozen=True)
class Probit(Bernoulli):
    """−log Φ(±s). It is no cumulant, but it has a minimiser exactly when the logit has."""

    is_expected: bool = False
    """Whether the curvature is the expected information, as standard errors use."""

    is_exponential = False
    # Past this score the curvature is 1, and its formula only cancels.
    _STRAIGHT = 1e3

    def misses(self, scores: Array, block: Block) -> tuple[Array, float]:
        against = scores * block.signs
        return _hazard(against), -np.dot(log_ndtr(-against), block.weights)

    def curvature(self, scores: Array, block: Block) -> Array:
        if self.is_expected:
            return block.weights * _hazard(scores) * _hazard(-scores)
        against = scores * block.signs
        hazard = _hazard(against)
        return block.weights * np.where(against < self._STRAIGHT, hazard * (hazard - against), 1)

    def observed(self, block: Block) -> Array:
        # It has no moment equation, so a report shows the score, whose target is 0.
        return np.zeros(len(block))

    def intercepts(self, block: Block) -> Array | None:
        shares = _class_shares(block, 2)
        if shares is None:
            return None
        rarer = ndtri(shares.min() / shares.sum())
        return np.array([rarer if shares[1] < shares[0] else -rarer])


@dataclass(frozen=True)
class Exp(Scalar):
    """A(s) = exp s: masses with a free total, or Poisson counts.

    Beyond bounds on exp s it follows its tangents, which clips the masses there. Whether such
    masses can meet their targets is no question about a cone, so `escape` ignores the bounds.
    """

    low: float = 0.0
    high: float = np.inf
    leak: float = 0.0
    """The share of its curvature that a clipped row keeps, for a preconditioner."""

    def ratios(self, scores: Array) -> Array:
        """Each row's mass over its weight."""
        return np.clip(np.exp(scores), self.low, self.high)

    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        clipped = np.clip(scores, np.log(self.low) if self.low else -np.inf, np.log(self.high))
        masses = block.weights * np.exp(clipped)
        value = masses @ (1 + (scores - clipped))
        if block.outcome is None:
            return value, masses
        observed = self.observed(block)
        return value - observed @ scores, masses - observed

    def curvature(self, scores: Array, block: Block) -> Array:
        ratios = self.ratios(scores)
        is_free = (self.low < ratios) & (ratios < self.high)
        return block.weights * ratios * np.where(is_free, 1, self.leak)

    def escape(self, block: Block) -> Array:
        if block.outcome is None:
            return np.full(len(block), -1.0)
        return np.where(block.outcome == 0, -1.0, 0.0)

    def conic(self, block: Block) -> Primal:
        import cvxpy as cp

        weights = block.weights
        masses = cp.Variable(len(block), bounds=[self.low * weights, self.high * weights])
        return Primal(masses, cp.sum(cp.entr(masses)) + (1 + np.log(weights)) @ masses)


def normalise(log_masses: Array) -> tuple[Array, float]:
    """Probabilities, and the log of the total that they were divided by."""
    top = log_masses.flat[log_masses.argmax()]
    masses = log_masses - top
    np.exp(masses, out=masses)
    mass = np.add.reduce(masses, None)
    masses /= mass
    return masses, top + np.log(mass)


@dataclass(frozen=True)
class LogSumExp(Cumulant):
    """A(s) = log Σ exp s over all the rows, which are one group: a distribution.

    The rows' weights play no part. `Pooled` joins the results of several blocks.
    """

    # What rounding may take off a value that lies on the floor.
    _SLACK = 1e-6

    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        probabilities, log_total = normalise(scores)
        return log_total, probabilities

    def curvature(self, scores: Array, block: Block) -> Array:
        return normalise(scores)[0]

    def recession(
        self, slopes: Array, block: Block, scales: Scales, target: Array | None
    ) -> Recession:
        matrix = block.features.matrix
        return SignedRecession(matrix, np.full((1, 1), -1.0), slopes[None], scales, origin=target)

    def conic(self, block: Block) -> Primal:
        import cvxpy as cp

        assert block.offset is not None
        masses = cp.Variable(len(block))
        total = cp.sum(masses)
        entropy = cp.sum(cp.entr(masses)) - block.offset.max() * total
        return Primal(masses, entropy, (total == block.weights.sum(),))

    def floor(self, block: Block) -> float:
        # No distribution is further from the prior than the one on its least likely point.
        assert block.offset is not None
        return float(block.offset.min()) - self._SLACK


def softmax(scores: Array) -> tuple[Array, Array]:
    """Turn (k, n) scores into probabilities in place, and also return the log normalisers."""
    top = scores.max(axis=0)
    scores -= top
    np.exp(scores, out=scores)
    sums = scores.sum(axis=0)
    scores /= sums
    return scores, np.log(sums) + top


@dataclass(frozen=True)
class Softmax(Cumulant):
    """A(s) = log Σ exp s over the k outcomes of each group: a classifier."""

    # An entropy is never negative, but for rounding.
    _LEAST_ENTROPY = -1e-9

    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        if block.outcome is None:
            slopes, losses = softmax(scores.copy())
        else:
            slopes, losses = softmax(scores - scores.ravel()[block.chosen_cells])
            slopes.ravel()[block.chosen_cells] -= 1
        slopes *= block.weights
        return float(losses @ block.weights), slopes

    def curvature(self, scores: Array, block: Block) -> Array:
        masses = softmax(scores.copy())[0]
        masses *= block.weights
        return masses

    def observed(self, block: Block) -> Array:
        assert isinstance(block.features, Grouped)
        masses = np.zeros((block.features.outcomes, len(block)))
        masses.ravel()[block.chosen_cells] = block.weights
        return masses

    def recession(
        self, slopes: Array, block: Block, scales: Scales, target: Array | None
    ) -> Recession:
        assert isinstance(block.features, Grouped)
        if target is None:
            return GroupedRecession(block.features, slopes, scales, block.outcome, None)
        likeliest = slopes.argmax(axis=0)
        rest = target - self.moments_of(block, likeliest)
        return GroupedRecession(block.features, slopes, scales, likeliest, rest)

    def moments_of(self, block: Block, outcome: Array) -> Array:
        """The α that these outcomes would give."""
        labelled = Block(block.features, block.weights, outcome)
        return labelled.total(lambda piece, features: features.rmatvec(self.observed(piece)))

    def conic(self, block: Block) -> Primal:
        import cvxpy as cp

        assert isinstance(block.features, Grouped)
        outcomes = block.features.outcomes
        masses = cp.Variable(len(block) * outcomes)
        totals = _group_totals(np.arange(len(block) + 1) * outcomes) @ masses
        # A constant, which keeps the prices of the totals near 0 however uneven the weights are.
        level = np.log(block.weights) - (0 if block.offset is None else block.offset.max(axis=0))
        return Primal(masses, cp.sum(cp.entr(masses)) + level @ totals, (totals == block.weights,))

    def outcome_count(self, block: Block) -> int:
        assert isinstance(block.features, Grouped)
        return len(block) * block.features.outcomes

    def floor(self, block: Block) -> float:
        if block.outcome is None:
            return self._LEAST_ENTROPY if block.offset is None else -np.inf
        return _separating_floor(block)

    def intercepts(self, block: Block) -> Array | None:
        features = block.features
        assert isinstance(features, PerClass)
        if (shares := _class_shares(block, features.outcomes)) is None:
            return None
        logs = np.log(shares)
        return (logs - logs[0]) @ features.contrast


def _group_totals(starts: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(starts[-1]), np.arange(starts[-1]), starts))


def ragged_softmax(scores: Array, starts: Array, unlisted: float = -np.inf) -> tuple[Array, Array]:
    """Probabilities within each run of scores, and its log normaliser.

    Each run also has an outcome with no entry, whose score is `unlisted`.
    """
    sizes = starts[1:] - starts[:-1]
    top = np.maximum(np.maximum.reduceat(scores, starts[:-1]), unlisted)
    masses = np.exp(scores - top.repeat(sizes))
    sums = np.add.reduceat(masses, starts[:-1]) + np.exp(unlisted - top)
    return masses / sums.repeat(sizes), np.log(sums) + top


@dataclass(frozen=True)
class Choice(Cumulant):
    """A(s) = log(1 + Σ exp s) over groups of unequal size, with a chosen outcome scoring 0.

    If others were chosen too, the block's outcome is each row's share of its group's choices.
    """

    def _expected(self, scores: Array, block: Block) -> tuple[float, Array]:
        features = block.features
        assert isinstance(features, Ragged)
        if scores.max(initial=0) < _MOST_EXPONENT / 2:
            # The chosen outcome's mass of 1 keeps each sum from underflow, so no shift is needed.
            masses = np.exp(scores)
            sums = np.add.reduceat(masses, features.starts[:-1]) + 1
            masses *= (block.weights / sums).repeat(features.sizes)
            return float(np.log(sums) @ block.weights), masses
        masses, losses = ragged_softmax(scores, features.starts, unlisted=0)
        masses *= block.weights.repeat(features.sizes)
        return float(losses @ block.weights), masses

    def value_and_slopes(self, scores: Array, block: Block) -> tuple[float, Array]:
        value, masses = self._expected(scores, block)
        if block.outcome is None:
            return value, masses
        observed = self.observed(block)
        return value - observed @ scores, masses - observed

    def curvature(self, scores: Array, block: Block) -> Array:
        return self._expected(scores, block)[1]

    def observed(self, block: Block) -> Array:
        assert isinstance(block.features, Ragged)
        if block.outcome is None:
            return np.zeros(block.features.matrix.shape[0])
        return block.outcome * block.weights.repeat(block.features.sizes)

    def recession(
        self, slopes: Array, block: Block, scales: Scales, target: Array | None
    ) -> Recession:
        matrix = block.features.matrix
        if block.outcome is None:
            return SignedRecession(matrix, np.full((1, 1), -1.0), slopes[None], scales)
        escapes = np.where(block.outcome == 0, -1.0, 0.0)
        spare = block.features.row_weights(block.weights)
        return SignedRecession(matrix, *_both_ways(escapes, slopes, spare), scales)

    def conic(self, block: Block) -> Primal:
        import cvxpy as cp

        assert isinstance(block.features, Ragged)
        others = cp.Variable(block.features.matrix.shape[0])
        chosen = cp.Variable(len(block))
        totals = chosen + _group_totals(block.features.starts) @ others
        entropy = cp.sum(cp.entr(others)) + cp.sum(cp.entr(chosen))
        return Primal(others, entropy + np.log(block.weights) @ totals, (totals == block.weights,))

    def outcome_count(self, block: Block) -> int:
        return len(block) + block.features.matrix.shape[0]

    def floor(self, block: Block) -> float:
        is_plain = block.outcome is None and block.offset is None
        return _separating_floor(block) if is_plain else -np.inf
