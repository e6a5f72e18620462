"""The quick proof for large factors, on the Hessian that the steps and the errors share.

Let the rows a have the masses y and the curvatures c, and let δ be the Newton step, which solves
(Σ c·a·aᵀ)·δ = Σ y·a. Then y − c·(a·δ) balances the rows exactly, and is positive if every
|a·δ| < y/c. In a logit, y/c is never below 1.
"""

from typing import TYPE_CHECKING

import numpy as np

from maxent.core.cumulants import Bernoulli
from maxent.core.existence.exact import PROVING_CHANGE
from maxent.core.problem import Point, Problem
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.linalg import Array, View, largest, products
from maxent.linalg.crossed import CrossedGram
from maxent.linalg.elimination import DAMPING, Elimination

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# The step is solved to this share of the pull of the lightest row, which thus cannot hide in it.
_RESIDUAL = 1e-2
_MOST_STEPS = 1000
# A row with a smaller share of all the curvature could hide behind the damping.
_LIGHTEST = 100 * DAMPING
# A random direction is solved for to this share. If no columns are redundant, it comes back to
# within the next share, and a row that the others span is left at rest to within the last.
_PROBE_RESIDUAL = 1e-11
_NOTHING_LEFT = 1e-5
_AT_REST = 1e-7


def is_proved_by_blocks(dual: "Dual", problem: Problem, point: Point) -> bool:
    """Whether a minimiser surely exists, with no redundant column to name. False proves nothing."""
    is_plain = problem.penalty.is_smooth and problem.penalty.tilt is None
    if not (is_plain and isinstance(dual.cumulant, Bernoulli)) or dual.crossed is None:
        return False
    hessian = dual.crossed_hessian(point.beta)
    mass = hessian.weights.sum()
    lightest = hessian.weights.min()
    light = np.zeros(0, np.intp)
    if not lightest > _LIGHTEST * mass:
        # The other rows must take up the imbalance, and must span these.
        is_heavy = hessian.weights > _LIGHTEST * mass
        light = np.flatnonzero(~is_heavy)
        hessian = dual.crossed.gram(hessian.weights * is_heavy)
        lightest = _LIGHTEST * mass
    free = problem.far_penalty.movable
    elimination = Elimination(hessian, free, np.zeros(dual.size))
    enough = _RESIDUAL * lightest / mass**0.5
    step, is_solved = elimination.solve(point.gradient, lambda _: enough, _MOST_STEPS)
    matrix = dual.block.features.matrix
    changes = products(matrix, step[None])[0]
    if not dual.cumulant.is_exponential:
        changes *= hessian.weights / dual.slopes(point.beta)
    changes[light] = 0
    if not (is_solved and largest(changes) < PROVING_CHANGE):
        return False
    if dual.size <= DENSE_LIMIT:
        spread = dual.scales.spread
        return largest(spread * _left_of(free / spread, hessian, elimination)) < _NOTHING_LEFT
    if not len(light):
        return True
    resting = _left_of(free / dual.scales.typical, hessian, elimination)
    return largest(products(View(matrix, light), resting[None])) < _AT_REST


def _left_of(sizes: Array, hessian: CrossedGram, elimination: Elimination) -> Array:
    """The part of a random direction, of these sizes, that moves no row which has curvature."""
    probe = np.random.default_rng(0).standard_normal(len(sizes)) * sizes
    pull = hessian.matvec(probe)
    return probe - elimination.solve(pull, lambda size: _PROBE_RESIDUAL * size, _MOST_STEPS)[0]
