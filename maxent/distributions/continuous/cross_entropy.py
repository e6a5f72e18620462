"""The cross entropy of two fits on supports that are integrated."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.density import HasDensity, Integrated
from maxent.distributions.continuous.divergence import FAINT
from maxent.errors import ConvergenceError
from maxent.linalg import Array

# So many draws stand for where a fit has its mass, and so many points for where it has none.
_DRAWS = 64
_MOST_EMPTY = 1024
# A segment is halved until floats cannot tell its ends apart.
_HALVINGS = 60
# How far past the end of a support mass is looked for, in spreads of the draws.
_OVERSTEPS = 1e-6, 1e-3, 1
# Below this share of `tol`, a probability adds nothing, even times the nats of an underflow.
_NEGLIGIBLE = 1e-5
# Only the order of that probability matters, and a curved edge would defeat a tighter `tol`.
_ROUGH = 0.9


def cross_entropy(p: Integrated, q: Integrated) -> float:
    """The mean under p of −log q, in nats."""
    if len(p._bounds) != len(q._bounds):
        raise ValueError("p and q must be on supports with the same number of coordinates.")
    if _oversteps(p, q):
        return np.inf
    empty: list[Array] = []

    def is_empty(x: Array) -> Array:
        found = _log_density(q, x) == -np.inf
        empty.append(x[found])
        return found

    if (missed := p.expect(is_empty, tol=_ROUGH)) > 0:
        if not _only_underflows(p, q, np.concatenate(empty)):
            return np.inf
        if missed > _NEGLIGIBLE * p._tol:
            raise ConvergenceError(
                f"p has probability {missed:.1e} where the prior of q underflows to zero. Fit q "
                "with log_prior=, or with a prior that has an exact logpdf."
            )
    return -p.expect(lambda x: np.nan_to_num(_log_density(q, x), neginf=0, posinf=np.inf))


def _as_taken(fitted: Integrated, x: Array) -> Array:
    """A line's points are a column on a `Box`, and flat on an `Interval`."""
    return x.reshape(len(x), *fitted._features.example.shape[1:])


def _log_density(fitted: Integrated, x: Array) -> Array:
    return fitted._log_density(_as_taken(fitted, x))


def _draws(fitted: Integrated) -> Array:
    return fitted.sample(_DRAWS, rng=0).astype(float).reshape(_DRAWS, -1)


def _oversteps(p: Integrated, q: Integrated) -> bool:
    """Whether p has mass just past an end of q's support, though it be too faint for floats."""
    outwards = np.array([-1, 1])
    sides = np.argwhere(p._bounds * outwards > q._bounds * outwards)
    if not len(sides):
        return False
    draws = _draws(p)
    for axis, side in sides:
        for step in (1, *np.multiply(_OVERSTEPS, draws[:, axis].std())):
            moved = draws.copy()
            moved[:, axis] = q._bounds[axis, side] + outwards[side] * step
            if ((_log_density(p, moved) > -np.inf) & (_log_density(q, moved) == -np.inf)).any():
                return True
    return False


def _only_underflows(p: Integrated, q: Integrated, empty: Array) -> bool:
    """Whether q lacks mass at the likeliest of these points only because its prior fades away."""
    if q._features.prior is None or q._features.in_logs is not None:
        return False
    logs = _log_density(p, empty)
    likeliest = np.argsort(-logs)[:_MOST_EMPTY]
    outside = _as_taken(q, empty[likeliest[logs[likeliest] > -np.inf]])
    points, is_on_support, _ = q._queries(outside)
    with np.errstate(all="ignore"):
        is_excluded = replace(q._features, prior=None)(points)[-1] == -np.inf
        if is_excluded.any() or not is_on_support.all():
            return False
        return bool((q._features.log_prior(_edges(q, outside)) < FAINT).all())


def _edges(q: Integrated, outside: Array) -> Array:
    """The last point that has mass on the way from the bulk of q to each of these."""
    draws = _draws(q)
    is_whole = not isinstance(q, HasDensity)
    outer = outside.reshape(len(outside), -1)
    inner = np.broadcast_to(draws[0], outer.shape)
    for _ in range(_HALVINGS):
        middle = inner / 2 + outer / 2
        middle = np.round(middle) if is_whole else middle
        has_mass = _log_density(q, middle)[:, None] > -np.inf
        inner = np.where(has_mass, middle, inner)
        outer = np.where(has_mass, outer, middle)
    return _as_taken(q, inner)
