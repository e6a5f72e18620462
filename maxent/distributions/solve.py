"""The entry point for distributions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

import numpy as np

from maxent.core.options import MAX_ITER, TOL, Options
from maxent.distributions.constraints import Constraint
from maxent.distributions.moment import lightened
from maxent.distributions.priors import either_prior
from maxent.linalg import parallel
from maxent.typing import Feature, Prior

if TYPE_CHECKING:
    from maxent.distributions.distribution import Distribution
    from maxent.distributions.finite import Finite
    from maxent.distributions.masses import Masses

Result_co = TypeVar("Result_co", covariant=True)


class Support(Protocol[Result_co]):
    """A set of values that knows how to fit a distribution on itself."""

    def fit(
        self, constraints: Sequence[Constraint], prior: Any, options: Options, start: Any
    ) -> Result_co: ...


@overload
def solve(
    support: Finite,
    constraints: Constraint | Iterable[Constraint] = ...,
    *,
    prior: Prior | None = ...,
    log_prior: Feature | None = ...,
    normalize: Literal[False],
    solver: str = ...,
    tol: float = ...,
    max_iter: int = ...,
    start: Distribution | None = ...,
) -> Masses: ...


@overload
def solve(
    support: Support[Result_co],
    constraints: Constraint | Iterable[Constraint] = ...,
    *,
    prior: Prior | None = ...,
    log_prior: Feature | None = ...,
    normalize: bool = ...,
    solver: str = ...,
    tol: float = ...,
    max_iter: int = ...,
    start: Distribution | None = ...,
) -> Result_co: ...


def solve(
    support: Support[Result_co],
    constraints: Constraint | Iterable[Constraint] = (),
    *,
    prior: Prior | None = None,
    log_prior: Feature | None = None,
    normalize: bool = True,
    solver: str = "newton",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    start: Distribution | None = None,
) -> Result_co:
    """Find the distribution of greatest entropy that meets the constraints.

    Parameters
    ----------
    support : Finite, Integers, Interval, Box or Product
        The values that the distribution may take.
    constraints : Moment, Marginal, or a list of them
    prior : array, function or frozen scipy.stats distribution, optional
        With a prior, the answer is the feasible distribution nearest it in KL divergence. On a
        finite support it is normalised first, and may also be a column name or a dict by label.
    log_prior : array or function, optional
        The prior as logarithms, for one that would underflow. It is spelled like `prior`.
    normalize : bool
        False, on a `Finite` support, for masses f with a free total. They minimise
        Σ f·log(f/m) − f + m, where m is the prior as it was given, or 1, and each constraint is on
        a sum Σ f·r.
    solver : {"newton", "scipy", "cvxpy"}
        All three end in the same check.
    tol : float
        The largest residual allowed, in standard deviations of its feature. On a support that
        is integrated, it bounds the integration error too.
    max_iter : int
    start : distribution, optional
        An earlier solution with the same features, to start from.

    Returns
    -------
    distribution
        By support: a `FiniteDistribution`, `IntegerDistribution`, `IntervalDistribution`,
        `BoxDistribution` or `FactoredDistribution`. With `normalize=False`, `Masses`.

    Raises
    ------
    InfeasibleError
        If no distribution meets the targets.
    NoMaximumError
        If some do, but none of them has greatest entropy.
    ConvergenceError
        If the answer fails the final check.

    Examples
    --------
    >>> die = me.solve(me.Finite(range(1, 7)), me.Moment(lambda x: x, 4.5))
    >>> die.probabilities.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])

    References
    ----------
    Jaynes (1957). Information theory and statistical mechanics. Physical Review 106.
    """
    options = Options(solver, tol, max_iter)
    if not hasattr(support, "fit"):
        raise TypeError(
            f"support must be a support such as Finite(points), not {type(support).__name__}."
        )
    declared = listed(constraints)
    if start is not None and not hasattr(start, "beta"):
        raise TypeError(f"start must be a distribution that solve returned, not {start!r}.")
    prior = either_prior(prior, log_prior)
    with parallel():
        return _fitter(support, normalize)(lightened(declared), prior, options, start)


def listed(constraints: Constraint | Iterable[Constraint]) -> list[Constraint]:
    declared = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in declared:
        if not hasattr(constraint, "values_at"):
            raise TypeError(f"A constraint must be a Moment or a Marginal, not {constraint!r}.")
    return declared


def _fitter(support: Support[Result_co], normalize: bool) -> Callable[..., Result_co]:
    if not isinstance(normalize, bool | np.bool_):
        raise ValueError(f"normalize must be True or False, not {normalize!r}.")
    if normalize:
        return support.fit
    if not hasattr(support, "fit_masses"):
        raise TypeError(f"normalize=False needs a Finite support, not {type(support).__name__}.")
    return support.fit_masses
