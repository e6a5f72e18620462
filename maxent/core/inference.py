"""The sums from which a fit's covariance is made, in the dual's units and per unit weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant
from maxent.core.dual import Dual, slopes_at
from maxent.core.features import Features
from maxent.core.objective import Objective
from maxent.linalg import Array, Codes, Rows, Stack, moments, row_blocks, total, wrap


def inverse_hessian(objective: Objective, beta: Array, free: Array) -> Array:
    """On the free coordinates, with zeros for the others."""
    root = objective.upper_root(beta, objective.hessian(beta), free)
    upper = np.triu(lapack.dpotri(root)[0])
    inverse = np.zeros((objective.size, objective.size))
    inverse[np.ix_(free, free)] = upper + np.triu(upper, 1).T
    return inverse


def _score_products(
    block: Block, features: Features, cumulant: Cumulant, beta: Array, power: int
) -> Array:
    matrix, factors = features.gradients(slopes_at(block, features, cumulant, beta))
    count = len(factors)
    # Each gradient holds its group's weight once already.
    pairs = factors[:, None] * (factors if power == 2 else factors / block.weights)
    grams = matrix.gram(pairs.reshape(count * count, -1))
    columns = grams.shape[1]
    grams = grams.reshape(count, count, columns, columns)
    return grams.transpose(0, 2, 1, 3).reshape(count * columns, -1)


def score_products(dual: Dual, beta: Array, power: int) -> Array:
    """Σ w·s·sᵀ or, with a power of 2, Σ w²·s·sᵀ, where s is a group's gradient per unit weight."""
    return dual.total(_score_products, dual.cumulant, beta, power, for_gram=True)


@dataclass(frozen=True)
class _Clustered:
    block: Block
    clusters: Array

    def __len__(self) -> int:
        return len(self.block)

    def totals(self, cumulant: Cumulant, beta: Array, count: int) -> tuple[Any, ...]:
        """Each cluster's gradient, as a (clusters, d) matrix for each row of β."""
        block = self.block
        matrix, factors = block.features.gradients(block.end_to_end(slopes_at, cumulant, beta))

        def sums(cut: slice) -> tuple[Any, ...]:
            rows = matrix.take(cut).load().stored()
            members = (Codes(self.clusters[cut], count, 0, own[cut]).stored() for own in factors)
            return tuple(own.T @ rows for own in members)

        return total(sums, row_blocks(matrix, sums=count))


def cluster_products(dual: Dual, beta: Array, clusters: Rows[Array], count: int) -> Array:
    """Σ t·tᵀ over the clusters, where t is a cluster's share of the gradient."""
    clustered = dual.rows.map(_Clustered, clusters)
    totals = clustered.reduce(_Clustered.totals, dual.cumulant, beta, count, is_bulky=True)
    return moments(Stack([wrap(part) for part in totals]), np.ones(count))[1]
