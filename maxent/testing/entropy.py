"""Assert that a distribution on a finite support has maximum entropy."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import linalg, optimize

from maxent.distributions.constraints import Constraint
from maxent.distributions.finite import Finite
from maxent.distributions.priors import either_prior
from maxent.linalg import Array
from maxent.testing.claim import Claim, read_claim
from maxent.testing.projection import Projection
from maxent.testing.tolerance import TOL, advice, require_tolerance
from maxent.typing import Amounts, Feature, HasPmf, Prior


def assert_maximum_entropy(
    p: Amounts | HasPmf,
    support: Finite,
    constraints: Constraint | Iterable[Constraint],
    prior: Prior | None = None,
    *,
    log_prior: Feature | None = None,
    tol: float = TOL,
) -> None:
    """Assert that a distribution meets the constraints, and has the greatest entropy that does.

    That is so if it has the form q·exp(β0 + β·r), or is a limit of such forms, and each β is as
    its constraint requires: 0 on a bound that does not bind, of the right sign on one that does,
    and Σβ = target − achieved for noisy targets of covariance Σ.

    Parameters
    ----------
    p : distribution, array, or table by point
        A result of `solve`, a discrete `scipy.stats` distribution, or a probability for each
        point, from any library.
    support : Finite
    constraints : Moment, Marginal, or a list of them
    prior : array, function, table or distribution, optional
        As in `solve`. It is never read from `p`.
    log_prior : array or function, optional
        The prior as logarithms, as in `solve`.
    tol : float
        Unit-free. It bounds each moment's miss, in deviations of its feature, and the gap between
        `p` and the exponential form in the probability of any event.

    Raises
    ------
    AssertionError
        Naming the constraint or the point at fault.

    Examples
    --------
    >>> die, mean = me.Finite(range(1, 7)), me.Moment(lambda x: x, 3.5)
    >>> me.testing.assert_maximum_entropy([1 / 6] * 6, die, mean)

    References
    ----------
    Csiszár (1975). I-divergence geometry of probability distributions and minimization problems.
    Annals of Probability 3.
    """
    require_tolerance(tol)
    claim = read_claim(p, support, constraints, either_prior(prior, log_prior), tol)
    _assert_constraints(claim, tol)
    goal = _goal(claim)
    may_rise = goal <= claim.lower + claim.allowance(tol)
    may_fall = goal >= claim.upper - claim.allowance(tol)
    best = _fit(claim, goal, claim.covariance, may_rise, may_fall)[1]
    distance = _distance(claim.p, best)
    if not distance <= tol:
        row = int(np.abs(claim.p - best).argmax())
        raise AssertionError(
            f"p does not have maximum entropy: it is {claim.p[row]:.10g} at {claim.describe(row)}, "
            f"where the maximum is {best[row]:.10g}, and the two differ by {distance:.2g} in total "
            f"variation (tol is {tol:g}). {_cause(claim, best, goal, may_rise, may_fall, tol)}"
            + advice(distance)
        )


def _distance(p: Array, q: Array) -> float:
    """The largest gap in the probability of any event."""
    return float(np.abs(p - q).sum() / 2)


def _assert_constraints(claim: Claim, tol: float) -> None:
    if not claim.masses.all():
        name = claim.names[claim.masses.argmin()]
        raise AssertionError(f"p gives no mass to the event of {name!r}, so it has no mean there.")
    wanted = np.clip(claim.achieved, claim.lower, claim.upper)
    misses = np.abs(claim.achieved - wanted)
    is_missed = (misses > claim.allowance(tol)) & ~claim.is_noisy
    if is_missed.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            misses = np.where(is_missed, misses / claim.deviations, 0)
        worst = misses.argmax()
        kind = "target" if claim.lower[worst] == claim.upper[worst] else "bound"
        raise AssertionError(
            f"p misses the {kind} of {claim.names[worst]!r}: its mean is "
            f"{claim.achieved[worst]:.10g} and the {kind} is {wanted[worst]:.10g}, a gap of "
            f"{misses[worst]:.2g} deviations (tol is {tol:g})." + advice(misses[worst])
        )


def _goal(claim: Claim) -> Array:
    """The value that each moment is drawn to.

    Without noise that is its own, which has been checked. With noise it is the target or, between
    bounds, the nearest point in the metric of the errors.
    """
    goal = np.where(claim.is_noisy, claim.lower, claim.achieved)
    is_banded = claim.is_noisy & (claim.lower < claim.upper)
    if is_banded.any():
        noisy = np.flatnonzero(claim.is_noisy)
        sigma = np.sqrt(claim.covariance.diagonal()[noisy])
        correlation = claim.covariance[np.ix_(noisy, noisy)] / sigma / sigma[:, None]
        whitening = np.linalg.inv(linalg.cholesky(correlation, lower=True))
        low = (claim.lower - claim.achieved)[noisy] / sigma
        high = (claim.upper - claim.achieved)[noisy] / sigma
        free = is_banded[noisy]
        found = optimize.lsq_linear(
            whitening[:, free],
            -whitening[:, ~free] @ low[~free],
            (low[free], high[free]),
            method="bvls",
        )
        goal[is_banded] = claim.achieved[is_banded] + found.x * sigma[free]
    return goal


def _fit(
    claim: Claim, goal: Array, covariance: Array, may_rise: Array, may_fall: Array
) -> tuple[Array, Array]:
    """β and the probabilities of the maximum, with β above or below 0 only where it may be."""
    used = may_rise | may_fall
    projection = Projection(
        claim.p,
        claim.log_prior,
        claim.features[:, used],
        (goal - claim.achieved)[used],
        covariance[np.ix_(used, used)],
        np.where(may_fall, -np.inf, 0)[used],
        np.where(may_rise, np.inf, 0)[used],
    )
    beta = np.zeros(len(used))
    beta[used] = projection.solve()
    return beta, projection.probabilities(beta[used])


def _cause(
    claim: Claim, best: Array, goal: Array, may_rise: Array, may_fall: Array, tol: float
) -> str:
    """Why p is not the maximum, from the exponential form nearest it with every β free."""
    if best[claim.p == 0].sum() > tol:
        row = int((best * (claim.p == 0)).argmax())
        return f"No constraint forces its zero at {claim.describe(row)}."
    free = np.ones(len(goal), bool)
    beta, nearest = _fit(claim, claim.achieved, 0 * claim.covariance, free, free)
    if _distance(claim.p, nearest) > tol:
        return "It does not have the form q·exp(β0 + β·r), for this prior q and these features."
    is_barred = np.where(beta > 0, ~may_rise, ~may_fall)
    wrong_sign = np.abs(beta) * claim.deviations * is_barred
    implied = claim.achieved + claim.covariance @ beta
    wrong_size = np.abs(implied - goal) / np.where(claim.deviations, claim.deviations, np.inf)
    worst = np.maximum(wrong_sign, wrong_size).argmax()
    found = f"It has the exponential form, with β = {beta[worst]:.3g} for {claim.names[worst]!r}"
    if wrong_size[worst] > wrong_sign[worst]:
        return f"{found}, which answers a noisy target of {implied[worst]:.6g}."
    if may_rise[worst] or may_fall[worst]:
        return f"{found}, which is the wrong sign for its bound."
    return f"{found}, whose bounds do not bind."
