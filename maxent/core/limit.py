"""The limit of a separated likelihood, as the fit goes out along a separating ray.

The outcomes that vanish there get an offset which leaves them no probability. Every row keeps its
place, and the coordinates that have a finite limit come out at it.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from maxent.core.block import Block
from maxent.core.dual import Dual
from maxent.core.existence.face import Face
from maxent.core.existence.generation import Claim
from maxent.core.existence.oracle import Settled
from maxent.core.features import Features
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.linalg import Array

# No finite score undoes this one, and its square is still far from overflow.
_FAR_OUT = 1e12


class Limit(NamedTuple):
    dual: Dual
    solution: Solution
    """With the face's idle coordinates at 0."""
    beta: Array
    """It has the same probabilities on the face, and the ridge's values on the idle coordinates."""


def _along(block: Block, features: Features, ray: Array) -> Array:
    return features.matvec(ray)


def _far_out(block: Block, ray: Array, least_rise: float) -> Block:
    if not len(block):
        return block
    rises = block.end_to_end(_along, ray)
    if rises.ndim > 1:
        rises = rises - rises.max(axis=0)
    offset = _FAR_OUT * np.sign(rises) * (np.abs(rises) > least_rise)
    return replace(block, offset=offset if block.offset is None else block.offset + offset)


def _least_rise(face: Face, problem: Problem) -> float:
    if face.least_rise is not None:
        return face.least_rise
    claim = Claim.of(face, cast(Dual, problem.objective), problem.penalty)
    assert claim is not None
    assert claim.ray is not None
    return claim.ray.limit


def fit_limit(dual: Dual, face: Face, ridged: Problem, beta: Array) -> Limit:
    """`face` is from an exact search, and `beta` solves the problem that got a ridge for it.

    The final check covers the idle coordinates, so it fails if a vanishing outcome was missed.
    """
    far = dual.on(dual.rows.map(_far_out, face.direction, _least_rise(face, ridged)))
    problem = Problem(far, Penalty.none(dual.size).holding(ridged.penalty.held))
    start = face.without_idle(beta)
    settled = Face(idle=face.idle, is_delicate=face.is_delicate)
    solution = fit(problem, Options(tol=ridged.tol), start, oracle=lambda p: Settled(p, settled))
    return Limit(far, solution, solution.point.beta + beta - start)
