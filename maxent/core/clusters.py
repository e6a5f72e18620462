"""What a sandwich over clusters cannot see.

If a change in β moves the scores of one cluster alone, the fit sets that cluster's gradient along
it to 0, and every other's is 0 already. The sandwich then finds no error there, whatever the truth.
So it is with a cluster's own intercept, and with a treatment that only one cluster had.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from maxent.core.block import Block
from maxent.core.covariance import Covariance
from maxent.core.dual import Dual
from maxent.linalg import Array, Rows
from maxent.linalg.factor import cholesky

# Along the axes a spread is about 1/n, and the square of the fit's tolerance where it sees nothing.
_NO_SPREAD = 1e-10
# A direction whose information is shared between clusters less than this belongs to one of them.
_UNSHARED = 1e-7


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
    angles = np.random.default_rng(0).permutation(count) * (2 * np.pi / count)
    lost = identity.copy()
    for wave in np.cos(angles), np.sin(angles):
        # Weights must be positive, so 2·I is added and taken away.
        rows = information.rows.map(_reweighted, clusters, 2 + wave)
        dual = Dual(rows, information.cumulant, information.scales, information.units)
        mixed = axes.T @ dual.hessian(beta) @ axes - 2 * identity
        lost -= mixed @ mixed
    # ε·(lost + ε)⁻¹ is all but the projection on the null space, at the cost of one factorisation.
    factor = cholesky(lost / _UNSHARED + identity, 0, ones)
    if factor is None:
        return sandwich
    unseen = solve_triangular(factor.root, identity)
    # The trace of a projection is its rank.
    return replace(sandwich, unseen=unseen) if round(np.square(unseen).sum()) else sandwich


def _reweighted(block: Block, clusters: Array, factors: Array) -> Block:
    return replace(block, weights=block.weights * factors[clusters])
