"""A model of the Hessian of a pairwise model, from the covariance C of the samples.

With centred features, the fields and the couplings are nearly uncoupled. The Hessian of the fields
is C, and that of the couplings is about C ⊗ C, as it would be for a Gaussian.
"""

import numpy as np

from maxent.core.penalty import Penalty
from maxent.core.solvers.preconditioners import Full, Preconditioner, Solver
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.space import Binary
from maxent.linalg import Array

# This share of each variance is added to it, so that near-copies do not make the steps wild.
_LOADING = 0.02
# Among indicators only so many collective modes are damped: the small eigenvalues are noise.
_MODES = 24
_POWER_STEPS = 6
# With a smaller share of the pairs linked, the products are too few to act collectively.
_DENSE_SHARE = 0.25


def leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Roughly, the eigenvalues of greatest size, in rising order, and their vectors."""
    basis = np.random.default_rng(0).standard_normal((len(matrix), count), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values, basis @ vectors


class Kronecker(Preconditioner):
    """For the likelihood or, if `is_conditional`, the pseudo-likelihood.

    The free coordinates are all of β, or the fields. `most` caps each centred entry of a step,
    in log-odds.
    """

    def __init__(
        self, observed: Observed, penalty: Penalty, is_conditional: bool, most: float = np.inf
    ) -> None:
        super().__init__()
        space = observed.space
        self._space = space
        self._every = np.ones(space.width, bool)
        self._most_field = most / space.gap
        self._most_coupling = most / space.gap**2
        variances = observed.variances
        field_ridge = penalty.ridge[: space.width]
        # Each coupling is in two conditionals.
        repeats = 2 if is_conditional else 1
        pair_ridge = float(penalty.ridge[space.width :].max(initial=0)) / repeats
        self._means = observed.gauged_means.astype(np.float32)
        # A field with a stiff ridge stays put, and does not make up for a change of couplings.
        self._following = variances / (variances + field_ridge)
        self._scale = space.linked / np.sqrt(repeats * (observed.product_variances + pair_ridge))

        self._diagonal = variances + field_ridge
        self._fields = None
        if not is_conditional:
            matrix = observed.covariance.copy()
            np.fill_diagonal(matrix, self._diagonal + _LOADING * variances)
            self._fields = Full(matrix)

        padded = variances + pair_ridge**0.5
        stiffness = np.mean(field_ridge * self._following / padded)
        matrix = observed.covariance + stiffness * np.outer(self._means, self._means)
        matrix /= np.sqrt(np.outer(padded, padded))
        np.fill_diagonal(matrix, 1 + stiffness * self._means**2 / padded)
        self._find_modes(matrix.astype(np.float32), 1 / repeats)

    def _find_modes(self, correlation: Array, power: float) -> None:
        """The correlation to the power of −`power`, as `_left`·`_right` or the identity less it."""
        self._right = None
        if self._space.links.mean() < _DENSE_SHARE:
            power = 0
        if isinstance(self._space, Binary) and power:
            values, vectors = np.linalg.eigh(correlation)
            self._left = vectors * (np.maximum(values, 0) + _LOADING) ** -power @ vectors.T
            self._squares = Full(self._left.astype(float) ** 2)
        else:
            values, vectors = leading(correlation, _MODES)
            self._left = vectors * (1 - np.maximum(values, 1) ** -power)
            self._right = vectors.T

    def _decorrelated(self, matrix: Array) -> Array:
        if self._right is None:
            half = matrix @ self._left
            # A spin's square is no feature, so the step is held to a diagonal of 0.
            diagonal = np.einsum("ij,ji->i", self._left, half)
            forces = self._squares.solve(diagonal, self._every).astype(np.float32)
            return self._left @ (half - forces[:, None] * self._left)
        matrix = matrix - self._left @ (self._right @ matrix)
        return matrix - (matrix @ self._left) @ self._right

    def _factor(self, free: Array) -> Solver:
        return self._solve if free.all() else self._solve_without_couplings

    def _field_step(self, singles: Array) -> Array:
        if self._fields is None:
            step = singles / self._diagonal
        else:
            step = self._fields.solve(singles, self._every)
        return np.clip(step, -self._most_field, self._most_field)

    def _solve_without_couplings(self, gradient: Array) -> Array:
        space = self._space
        return space.filled(space.gauged(self._field_step(gradient[: space.width])), 0.0)

    def _solve(self, gradient: Array) -> Array:
        space = self._space
        singles = gradient[: space.width]
        pairs = space.unpack(gradient).couplings
        carried = (self._following * singles).astype(np.float32)
        pairs -= np.column_stack([carried, self._means]) @ np.vstack([self._means, carried])
        pairs *= self._scale
        pairs = self._decorrelated(pairs)
        pairs *= self._scale
        pairs = space.gauged(np.clip(pairs, -self._most_coupling, self._most_coupling, out=pairs))
        fields = self._field_step(singles) - self._following * (pairs @ self._means)
        return space.pack(space.gauged(fields), pairs)
