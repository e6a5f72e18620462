"""Besag's pseudo-likelihood: the product of each site's probability given all the others."""

from typing import Any

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle, Settled
from maxent.core.objective import Objective, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.preconditioners import Candidate
from maxent.core.units import Units
from maxent.graphs.pairwise.chains import in_batches
from maxent.graphs.pairwise.curvature import Kronecker
from maxent.graphs.pairwise.observed import Observed, batch_size
from maxent.linalg import Array


class Pairwise(Objective):
    """What the objectives of a pairwise model share. β is in the user's units."""

    has_declared_targets = False

    def __init__(self, observed: Observed) -> None:
        self.observed = observed
        self.space = observed.space
        self.scales = observed.scales
        self.units = Units.plain(self.space.size)

    def hessian(self, beta: Array) -> Array:
        raise NotImplementedError("The steps use only the covariance of the samples.")

    def oracle(self, problem: Problem) -> Oracle:
        return Settled(problem, Face())

    def start(self) -> Array:
        return self.space.filled(self.observed.independent_fields, 0.0)

    def targets(self) -> Array:
        return self.observed.targets[None]

    def misses(self, gradient: Array) -> Array:
        return self.space.by_cell(gradient)[None]


class PseudoLikelihood(Pairwise):
    """−Σ_i log P(s_i | the rest), averaged over the rows, in the precision of `dtype`."""

    def __init__(self, observed: Observed, dtype: Any) -> None:
        super().__init__(observed)
        self._dtype = dtype
        self.value_error = float(np.finfo(dtype).eps) * self.space.sites

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        space = self.space
        observed = self.observed
        energy = space.unpack(beta, self._dtype)
        means = observed.means.astype(self._dtype)

        def sums(rows: slice) -> tuple[float, Array, Array]:
            states = space.states(observed.codes[:, rows], self._dtype)
            shares = observed.shares[rows]
            local = space.local_fields(energy, states)
            losses = space.log_normalisers(local).sum(axis=0)
            losses -= np.einsum("fn,fn->n", local, states)
            errors = space.expected(local)
            errors -= states
            errors *= shares.astype(self._dtype)
            pairs = space.crossed(states, means, errors)
            return shares @ losses, errors.sum(axis=1).astype(float), pairs

        value, singles, pairs = in_batches(space, sums, len(observed.shares), batch_size(space))
        pairs = pairs + np.outer(singles, observed.gauged_means)
        return float(value), space.pack(singles, pairs + pairs.T)

    def misses(self, gradient: Array) -> Array:
        # Each product is predicted twice, from the conditional of either site.
        return super().misses(gradient * self.space.filled(1.0, 0.5))

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        return [Candidate(0.0, lambda _: Kronecker(self.observed, penalty, True), is_lasting=True)]
