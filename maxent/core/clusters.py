"""What a sandwich over clusters cannot see.

If a change in β moves the scores of one cluster alone, the fit sets that cluster's gradient along
it to 0, and every other's is 0 already. The sandwich then finds no error there, whatever the truth.
So it is with a cluster's own intercept, and with a treatment that only one cluster had.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from maxent.core.block import Block
from maxent.core.covariance import MOST_UNSEEN, Covariance
from maxent.core.dual import Dual
from maxent.core.partial import HessianOperator, Inverse
from maxent.linalg import Array, Rows
from maxent.linalg.factor import cholesky

# Along the axes a spread is about 1/n, and the square of the fit's tolerance where it sees nothing.
_NO_SPREAD = 1e-10
# A direction whose information is shared between clusters less than this belongs to one of them.
_UNSHARED = 1e-7
# Without the whole Hessian, solves go to these residuals: for a bound, for a product that must
# resolve that share, and for the projection. Too few steps can only overstate what is unseen.
_ROUGH_RESIDUAL = 1e-3
_FINE_RESIDUAL = 1e-11
_PROJECTION_RESIDUAL = 1e-9
_MOST_STEPS = 100


def with_unseen(
    sandwich: Covariance, information: Dual, beta: Array, clusters: Rows[Array], count: int
) -> Covariance:
    """Tell a sandwich which directions lie within single clusters.

    Along the axes, the clusters' Hessians H_g add up to I. Give each cluster a random angle θ_g.
    Then Σ exp(iθ_g)·H_g keeps the length of the directions that lie within clusters, and shortens
    those that they share. That takes two Hessians, however many clusters there are.
    """
    axes = sandwich.axes
    identity = np.eye(axes.shape[1])
    ones = np.ones(len(identity))
    if not axes.size or cholesky(sandwich.spread - _NO_SPREAD * identity, 0, ones) is not None:
        return sandwich
    lost = identity.copy()
    for dual in _waves(information, clusters, count):
        mixed = axes.T @ dual.hessian(beta) @ axes - 2 * identity
        lost -= mixed @ mixed
    # ε·(lost + ε)⁻¹ is all but the projection on the null space, at the cost of one factorisation.
    factor = cholesky(lost / _UNSHARED + identity, 0, ones)
    if factor is None:
        return sandwich
    unseen = solve_triangular(factor.root, identity)
    # The trace of a projection is its rank.
    return replace(sandwich, unseen=unseen) if round(np.square(unseen).sum()) else sandwich


def with_unseen_part(
    sandwich: Covariance,
    information: Dual,
    beta: Array,
    free: Array,
    clusters: Rows[Array],
    count: int,
) -> Covariance:
    """The same test for the axes of a few coordinates, by solves in place of the whole Hessian."""
    axes = sandwich.axes.T
    if not axes.size:
        return sandwich
    inverse = Inverse(information, beta, free)
    hessian = inverse.hessian
    waves = [HessianOperator(dual, beta) for dual in _waves(information, clusters, count)]
    spread = information.scales.spread

    def mixed(wave: HessianOperator, vector: Array) -> Array:
        return wave.matvec(vector) - 2 * hessian.matvec(vector)

    # What the waves keep of a length bounds the part within clusters, and is mostly tiny.
    kept = np.zeros((len(axes), len(axes)))
    for wave in waves:
        pulls = np.array([mixed(wave, axis) for axis in axes])
        kept += pulls @ np.array([inverse.solve(pull, _ROUGH_RESIDUAL) for pull in pulls]).T
    if np.linalg.eigvalsh(kept)[-1] < MOST_UNSEEN - _ROUGH_RESIDUAL:
        return sandwich

    def lost(scaled: Array, damping: float = _UNSHARED) -> Array:
        vector = scaled / spread
        product = (1 + damping) * hessian.matvec(vector)
        for wave in waves:
            product -= mixed(wave, inverse.solve(mixed(wave, vector), _FINE_RESIDUAL))
        return product * free / spread

    def divided(scaled: Array) -> Array:
        return inverse.solve(scaled * spread, _FINE_RESIDUAL) * spread

    def within(axis: Array) -> Array:
        """ε·(lost + ε)⁻¹ of an axis."""
        shape = len(axis), len(axis)
        shared, _ = cg(
            LinearOperator(shape, lost, dtype=float),
            lost(axis * spread, 0.0),
            rtol=0,
            atol=_PROJECTION_RESIDUAL,
            maxiter=_MOST_STEPS,
            M=LinearOperator(shape, divided, dtype=float),
        )
        return axis - shared / spread

    projection = axes @ np.array([hessian.matvec(within(axis)) for axis in axes]).T
    shares, vectors = np.linalg.eigh((projection + projection.T) / 2)
    if not shares[-1] > MOST_UNSEEN:
        return sandwich
    return replace(sandwich, unseen=vectors * np.sqrt(np.maximum(shares, 0)))


def _waves(information: Dual, clusters: Rows[Array], count: int) -> list[Dual]:
    """The duals whose Hessians are Σ (2 + cos θ_g)·H_g and Σ (2 + sin θ_g)·H_g.

    Weights must be positive, so their user takes 2·H away.
    """
    angles = np.random.default_rng(0).permutation(count) * (2 * np.pi / count)
    waves = (information.rows.map(_reweighted, clusters, 2 + f(angles)) for f in (np.cos, np.sin))
    return [information.on(rows) for rows in waves]


def _reweighted(block: Block, clusters: Array, factors: Array) -> Block:
    return replace(block, weights=block.weights * factors[clusters])
