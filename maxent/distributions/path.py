"""Solve one problem at several scales of its targets' errors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypedDict, Unpack

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from maxent.core.display import Displayed
from maxent.core.solvers.extrapolation import next_start
from maxent.core.solvers.relay import Relay
from maxent.data.numbers import as_finite
from maxent.distributions.constraints import (
    Constraint,
    Targets,
    joined_targets,
    positions_of,
)
from maxent.distributions.distribution import Distribution
from maxent.distributions.moment import Moment
from maxent.distributions.solve import Result_co, Support, listed, solve
from maxent.errors import MaxEntError
from maxent.linalg import Array
from maxent.progress import Watch
from maxent.typing import Feature, Prior

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class SolutionPath(Displayed, Generic[Result_co]):
    """The result of `solve_path`.

    Attributes
    ----------
    distributions : list
        One for each scale, in the order of the scales. Its `report.chi2` is against the scaled
        errors. `table` has the misfit against those that were declared.
    """

    distributions: list[Result_co]
    _columns: dict[str, Array]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each scale.

        `chi2` is the misfit against the errors as they were declared, `kl` the divergence from the
        prior, and `effective_size` is Kish's. Either of those is NaN on a support that has none.
        With `cv`, `held_out` is the χ² of the targets that were held out, summed over the folds.
        """
        import pandas as pd

        return pd.DataFrame(self._columns)

    @property
    def best(self) -> Result_co:
        """The distribution whose scale predicts held-out targets best. It needs `cv`."""
        if "held_out" not in self._columns:
            raise AttributeError("best is chosen by held-out targets, so it needs cv=.")
        return self.distributions[int(self._columns["held_out"].argmin())]

    def _remarks(self) -> list[str]:
        if "held_out" not in self._columns:
            return []
        return [f"Best scale: {self._columns['scale'][self._columns['held_out'].argmin()]:g}"]


class SolveOptions(TypedDict, total=False):
    """The keywords of `solve`."""

    prior: Prior | None
    log_prior: Feature | None
    normalize: bool
    solver: str
    tol: float
    max_iter: int
    start: Distribution | None


def solve_path(
    support: Support[Result_co],
    constraints: Constraint | Iterable[Constraint],
    scales: Collection[float],
    *,
    cv: int | None = None,
    **options: Unpack[SolveOptions],
) -> SolutionPath[Result_co]:
    """Solve with every `sigma`², `cov` and `within` multiplied by each of some scales.

    The scale is the θ of ensemble refinement: large ones trust the prior, and small ones the
    targets. Each fit starts from its neighbour's.

    Parameters
    ----------
    support, constraints
        As in `solve`.
    scales : sequence of float
        Positive, in any order.
    cv : int, optional
        Hold out the noisy targets in this many folds: the first fold has the first target and every
        `cv`-th after it.
    **options
        As in `solve`, such as `prior` and `normalize`.

    Returns
    -------
    SolutionPath

    Examples
    --------
    >>> roll = me.Moment(lambda x: x, 4.5, sigma=0.5)
    >>> path = me.solve_path(me.Finite(range(1, 7)), roll, [100, 1, 0.01])
    >>> path.table.chi2.round(2).tolist()
    [3.21, 0.03, 0.0]

    References
    ----------
    Bottaro, Bengtsen and Lindorff-Larsen (2020). Integrating molecular simulation and experimental
    data: a Bayesian/maximum entropy reweighting approach. Methods in Molecular Biology 2112.
    """
    thetas = _read_scales(scales)
    if not (cv is None or (isinstance(cv, int | np.integer) and cv >= 2)):
        raise ValueError(f"cv must be a number of folds, 2 or more, not {cv!r}.")
    path = _Path(support, listed(constraints), thetas, options)
    with Watch():
        distributions = path.fits()
        columns = {
            "scale": thetas,
            "chi2": thetas * [fit.report.chi2 for fit in distributions],
            "kl": np.array([_divergence(fit) for fit in distributions]),
            "effective_size": np.array(
                [getattr(fit, "effective_size", np.nan) for fit in distributions]
            ),
        }
        if cv is not None:
            columns["held_out"] = path.held_out(cv, distributions)
    return SolutionPath(distributions, columns)


def _read_scales(given: Any) -> Array:
    scales = np.array(as_finite(given, "scales"), float)
    if scales.ndim != 1 or not len(scales) or scales.min() <= 0:
        raise ValueError(f"scales must be a list of positive numbers, not {given!r}.")
    return scales


def _divergence(fit: Any) -> float:
    try:
        return fit.kl_divergence()
    except ValueError:
        # With no prior, an infinite support has nothing to diverge from.
        return np.nan


@dataclass(frozen=True)
class _Loosening:
    """What a path does to one moment's targets."""

    scale: float
    is_held_out: Array | bool = False

    def __call__(self, targets: Targets) -> Targets:
        is_kept = ~np.broadcast_to(self.is_held_out, len(targets.names))
        # Bounds that were declared as such have no target, and stay.
        widening = np.nan_to_num(targets.target - targets.lower) * (self.scale - 1)
        correlation = targets.correlation
        if correlation is not None:
            kept = sparse.diags_array(1.0 * is_kept)
            correlation = sparse.csr_array(kept @ correlation @ kept)
        return replace(
            targets,
            lower=np.where(is_kept, targets.lower - widening, -np.inf),
            upper=np.where(is_kept, targets.upper + widening, np.inf),
            sigma=targets.sigma * is_kept * self.scale**0.5,
            correlation=correlation,
        )


class _Start(NamedTuple):
    beta: Array


@dataclass(frozen=True)
class _Path:
    support: Support[Any]
    constraints: list[Constraint]
    scales: Array
    options: SolveOptions

    def fits(self, held_out: Sequence[Array] | None = None) -> list[Any]:
        """A fit for each scale. `held_out` has a mask of targets for each constraint."""
        masks = [False] * len(self.constraints) if held_out is None else held_out
        order = np.argsort(-self.scales)
        scales = self.scales[order].tolist()
        fits: list[Any] = []
        relay = Relay()
        for scale in scales:
            start: _Start | Distribution | None = self.options.get("start")
            if fits:
                start = _Start(next_start(scales[: len(fits)], [fit.beta for fit in fits], scale))
            with relay.leg():
                fits.append(self._fit(scale, masks, start))
            if held_out is None:
                _require_loose(fits[0])
        return [fits[place] for place in np.argsort(order)]

    def _fit(self, scale: float, masks: Sequence[Any], start: Any) -> Any:
        constraints = [
            c.adjusted(_Loosening(scale, mask)) if isinstance(c, Moment) else c
            for c, mask in zip(self.constraints, masks, strict=True)
        ]
        try:
            return solve(self.support, constraints, **self.options | {"start": start})
        except MaxEntError as error:
            error.args = (f"At the scale {scale:g}: {error}",)
            raise

    def held_out(self, folds: int, whole: list[Any]) -> Array:
        """The χ² of each fold's targets under a fit to the others, summed, at each scale."""
        parts = [_Loosening(1 / self.scales[0])(targets) for _, targets in whole[0]._declared]
        targets = joined_targets(parts)
        noisy = np.flatnonzero(targets.sigma)
        if folds > len(noisy):
            raise ValueError(
                f"cv is {folds}, but there are only {len(noisy)} targets with sigma= or cov=."
            )
        totals = np.zeros(len(self.scales))
        for fold in range(folds):
            tested = noisy[fold::folds]
            root = targets.noise.take(tested).root()
            masks = [np.isin(own, tested) for own in positions_of(parts)]
            for place, fit in enumerate(self.fits(masks)):
                achieved = fit.report.achieved
                misses = (achieved - np.clip(achieved, targets.lower, targets.upper))[tested]
                totals[place] += np.square(solve_triangular(root, misses, "T")).sum()
        return totals


def _require_loose(fit: Any) -> None:
    if not any(t.sigma.any() or (t.lower < t.target).any() for _, t in fit._declared):
        raise ValueError("No target has sigma=, cov= or within=, so there is nothing to scale.")
