"""What reweighting achieved, and what it cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from maxent.distributions.constraints import Constraints
from maxent.linalg import Array, View, Weighted, describe, parallel
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE, MAIN, OTHER
from maxent.weighting.balancing import Balanced
from maxent.weighting.calibration import Calibration
from maxent.weighting.diagnostics import effective_size, extent
from maxent.weighting.reweighted import Reweighted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WANTED = "a result of reweight or balance"


def balance(fitted: Balanced | Reweighted, *, ax: Axes | None = None) -> Axes:
    """Draw each term's imbalance before and after weighting, in standard deviations.

    For `balance` that is the standardised difference between the arms. For `reweight` it is the
    distance from the target, or from the nearer bound, over the deviation under the base weights.
    Past 40 terms, it draws those that are furthest off.

    Parameters
    ----------
    fitted : Balanced or Reweighted
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> study = pd.DataFrame({"treated": [1, 1, 0, 0, 0], "age": [30, 40, 20, 35, 60]})
    >>> axes = me.plots.balance(me.balance(study, "treated", ["age"]))
    """
    if not isinstance(fitted, Balanced | Reweighted):
        raise canvas.wrong_kind("balance", _WANTED, fitted)
    if not len(table := fitted.table):
        raise ValueError("There are no targets, so there is no balance to draw.")
    if isinstance(fitted, Balanced):
        gaps = table[["smd_before", "smd_after"]].to_numpy().T
        gap = "treated less control" if len(fitted._by_arm) == 2 else "largest gap between arms"
        measure = f"{gap}, in standard deviations"
    else:
        means = table[["before", "after"]].to_numpy().T
        calibrations = [fit.calibration for fit in fitted._fits]
        ends = np.cumsum([len(own.report.names) for own in calibrations])
        gaps = np.hstack(list(map(_gaps, calibrations, np.split(means, ends[:-1], axis=1))))
        measure = "distance from the target, in standard deviations"
    shown = canvas.greatest(np.abs(gaps).max(axis=0))
    ax = canvas.axes(ax, len(shown))
    rows = np.arange(len(shown))
    (before, after) = gaps[:, shown]
    ax.axvline(0, color=GUIDE, linewidth=1)
    ax.hlines(rows, before, after, color="0.85")
    handles = ax.plot(before, rows, "o", color=OTHER, markerfacecolor="none", label="before")
    handles += ax.plot(after, rows, "o", color=MAIN, label="after")
    # Without a least width, rounding would look like imbalance.
    ax.update_datalim([(-0.05, 0), (0.05, 0)])
    canvas.name_rows(ax, [canvas.label(name) for name in table.index[shown]])
    canvas.legend(ax, handles, ["before", "after"])
    ax.set_xlabel(measure)
    if len(shown) < len(table):
        ax.set_title(f"The {len(shown)} furthest off of {len(table):,} terms")
    return ax


def _gaps(calibration: Calibration, means: Array) -> Array:
    """How far the means before and after are from the targets, in standard deviations."""
    targets = calibration.constraints.targets
    deviations = _deviations(calibration, means[0])
    misses = means - np.clip(means, targets.lower, targets.upper)
    return np.divide(misses, deviations, out=np.zeros_like(misses), where=deviations > 0)


def _weighted(live: Array, base: Array, constraints: Constraints) -> Weighted:
    return Weighted(View(constraints.matrix(len(base)), live), base[live])


def _powers(base: Array, event: Array, values: Array, origin: float) -> tuple[float, float]:
    """The event's weight, and its sum of squares about the origin."""
    inside = event & (base > 0)
    return base[inside].sum(), float(base[inside] @ (values[inside] - origin) ** 2)


def _deviations(calibration: Calibration, means: Array) -> Array:
    """The standard deviation of each moment under the base weights, within its event if any."""
    constraints = calibration.constraints
    base = calibration.base
    deviations = np.zeros(len(means))
    with parallel():
        live = base.map(np.flatnonzero, is_filter=True)
        rows = live.map(_weighted, base, constraints.by_part(base))
        deviations[constraints.owner] = describe(rows, exact=True).deviation
        for moment, (event, values) in constraints.events.items():
            mass, squares = base.reduce(_powers, event, values, means[moment])
            deviations[moment] = np.sqrt(squares / mass)
    return deviations


def _counts(weights: Array, mean: float, edges: Array) -> Array:
    return np.histogram(weights / mean, edges)[0]


def weights(fitted: Balanced | Reweighted, *, ax: Axes | None = None) -> Axes:
    """Draw the spread of the weights, as multiples of their mean, with the effective sample size.

    Rows are counted on a log scale, so that a few large weights show. For `balance`, each arm that
    was weighted has its own histogram.

    Parameters
    ----------
    fitted : Balanced or Reweighted
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> study = pd.DataFrame({"treated": [1, 1, 0, 0, 0], "age": [30, 40, 20, 35, 60]})
    >>> axes = me.plots.weights(me.reweight(study, means={"age": 40}))
    """
    if isinstance(fitted, Balanced):
        groups = {f"{arm}: ": fitted._by_arm[arm] for arm in fitted.reports}
    elif isinstance(fitted, Reweighted):
        groups = {"": fitted._eligible}
    else:
        raise canvas.wrong_kind("weights", _WANTED, fitted)
    ax = canvas.axes(ax)
    extents = {name: extent(own) for name, own in groups.items()}
    edges = np.linspace(0, max(2, *(own.greatest / own.mean for own in extents.values())), 42)
    colours = [MAIN, OTHER] if len(groups) <= 2 else [f"C{j}" for j in range(len(groups))]
    for colour, (name, own) in zip(colours, groups.items(), strict=False):
        counts = own.reduce(_counts, extents[name].mean, edges)
        name += f"{extents[name].rows:,} rows, effective size {effective_size(own):,.0f}"
        ax.stairs(counts, edges, fill=True, color=colour, alpha=1 / len(groups), label=name)
    ax.axvline(1, color=GUIDE, linewidth=1)
    ax.set(xlabel="weight, as a multiple of the mean", ylabel="rows", yscale="log")
    ax.set_ylim(0.5, 4 * max(own.rows for own in extents.values()))
    ax.legend(fontsize="small")
    return ax
